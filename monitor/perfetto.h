// A traced step in the JSON trace event format, which ui.perfetto.dev and chrome://tracing open.
#pragma once

#include "base/buf.h"
#include "proto/config.pb-c.h"

// Appends the whole file. A task is a process and a lane of its timeline a thread. NULL stats are empty ones.
tr_status_t tr_perfetto_write(const Tensorflow__StepStats *stats, tr_buf_t *out_text);
