// Writes a traced step in the JSON trace event format, which ui.perfetto.dev and chrome://tracing can open.
#pragma once

#include "base/buf.h"
#include "proto/config.pb-c.h"

// Appends the whole file. Each task is shown as a process, and each lane of its timeline (monitor/timeline.h) as a
// thread. `stats` may be NULL, which counts as empty.
tr_status_t tr_perfetto_write(const Tensorflow__StepStats *stats, tr_buf_t *out_text);
