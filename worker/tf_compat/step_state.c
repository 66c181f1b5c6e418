#include "worker/tf_compat/step_state.h"

#include "base/alloc.h"
#include "proto/worker.pb-c.h"

typedef struct {
  tr_object_t object;
  tr_mutex_t mutex;  // Guards `partial_run` and `log`.
  tr_worker_run_t *partial_run;
  tr_trace_t log;
} state_t;

static void destroy(tr_object_t *object) {
  state_t *state = (state_t *)object;
  tr_worker_run_release(&state->partial_run);
  tr_arena_deinit(&state->log.arena);
  tr_free(state);
}

static void release(state_t **state) { tr_release((tr_object_t *)*state); }
#define AUTO_STATE TR_CLEANUP(release) state_t

// Returns a new reference, or NULL if the step has no state.
static state_t *find(tr_pull_table_t *table) { return (state_t *)tr_pull_table_attach(table, NULL); }

// Returns a new reference, or NULL if there is no memory.
static state_t *find_or_add(tr_pull_table_t *table) {
  static const tr_class_t type = {"stock step", destroy};
  state_t *found = find(table);
  if (found) return found;
  AUTO_STATE *fresh = TR_NEW(state_t);
  if (fresh) tr_object_init(&fresh->object, &type);
  return (state_t *)tr_pull_table_attach(table, (tr_object_t *)fresh);
}

tr_status_t tr_stock_step_join_partial_run(tr_worker_run_t *fresh, bool is_last, tr_worker_run_t **out_run) {
  AUTO_STATE *state = find_or_add(fresh->pull_table);
  if (!state) return tr_out_of_memory();
  tr_lock(&state->mutex);
  *out_run = state->partial_run ? state->partial_run : (tr_worker_run_t *)tr_retain(&fresh->object);
  state->partial_run = is_last ? NULL : (tr_worker_run_t *)tr_retain(&(*out_run)->object);
  tr_unlock(&state->mutex);
  return TR_OK;
}

void tr_stock_step_log_pull(tr_pull_table_t *table, const tr_trace_event_t *event) {
  AUTO_STATE *state = find_or_add(table);
  if (!state) return;
  tr_lock(&state->mutex);
  tr_status_free(tr_trace_add(&state->log, event));
  tr_unlock(&state->mutex);
}

void tr_stock_step_take_log(tr_pull_table_t *table, int64_t step_id, const char *device, tr_buf_t *response) {
  AUTO_STATE *state = find(table);
  if (!state) return;
  tr_lock(&state->mutex);
  if (state->log.events.count) {
    Tensorflow__DeviceStepStats device_stats = tr_trace_stats(&state->log, device);
    Tensorflow__StepStats stats = TENSORFLOW__STEP_STATS__INIT;
    stats.dev_stats = (Tensorflow__DeviceStepStats *[]){&device_stats};
    stats.n_dev_stats = 1;
    Tensorflow__LabeledStepStats labeled = TENSORFLOW__LABELED_STEP_STATS__INIT;
    labeled.step_id = step_id;
    labeled.step_stats = &stats;
    Tensorflow__LoggingResponse part = TENSORFLOW__LOGGING_RESPONSE__INIT;
    part.step = (Tensorflow__LabeledStepStats *[]){&labeled};
    part.n_step = 1;
    tr_message_pack(&part, response);
    state->log.events.count = 0;
  }
  tr_unlock(&state->mutex);
}
