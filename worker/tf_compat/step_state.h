// What is kept for a stock master between the calls of one step: its partial run, and the log of its pulls. This is
// attached to the step's pull table when it is first needed, and ends when the step is cleaned up. Thread-safe.
#pragma once

#include "worker/run.h"

// Gives a new reference to the partial run of the step that `fresh` belongs to. If the step has none yet, that is
// `fresh`, which the caller must then start. The step keeps the run for further calls, unless this call `is_last`.
tr_status_t tr_stock_step_join_partial_run(tr_worker_run_t *fresh, bool is_last, tr_worker_run_t **out_run);

// Adds a pull to the step's log. It is dropped if there is no memory.
void tr_stock_step_log_pull(tr_pull_table_t *table, const tr_trace_event_t *event);

// Empties the step's log. Unless it was empty, appends it to `response` as a LoggingResponse.
void tr_stock_step_take_log(tr_pull_table_t *table, int64_t step_id, const char *device, tr_buf_t *response);
