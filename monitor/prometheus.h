// Writes metrics in Prometheus's text format.
#pragma once

#include "base/buf.h"
#include "proto/status.pb-c.h"

// Appends the metrics of all `tasks`. Each sample gets the label "task".
tr_status_t tr_prometheus_write(Tryst__V1__TaskStatus *const *tasks, size_t count, tr_buf_t *out_text);
