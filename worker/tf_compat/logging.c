#include "worker/tf_compat/logging.h"

#include "proto/worker.pb-c.h"
#include "worker/tf_compat/step_state.h"

static void log_pull(tr_pull_observer_t *observer, uint64_t step_id, const char *sender, int64_t start_time,
                     const tr_tensor_t *value) {
  const tr_pull_logging_t *logging = TR_CONTAINER_OF(observer, tr_pull_logging_t, observer);
  TR_AUTO_PULL_TABLE *table = tr_pull_table_find(logging->env->pull_tables, step_id);
  if (!table) return;
  tr_stock_step_log_pull(table, &(tr_trace_event_t){.name = "RecvTensor",
                                                    .op_name = "RecvTensor",
                                                    .input_names = &sender,
                                                    .input_count = 1,
                                                    .outputs = value,
                                                    .output_count = 1,
                                                    .timing = {start_time, start_time, tr_now(), tr_thread_id()}});
}

void tr_pull_logging_init(tr_pull_logging_t *logging, const tr_worker_env_t *env) {
  *logging = (tr_pull_logging_t){.observer.observe = log_pull, .env = env};
  tr_puller_set_observer(env->puller, &logging->observer);
}

// Masters turn logging on and off around each traced step, and steps overlap, so the requests are counted. A step's
// log ends with its clean-up, so a request to clear the logs has nothing to do.
tr_status_t tr_pull_logging_serve(tr_pull_logging_t *logging, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__LoggingRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__logging_request__descriptor, &arena, &message));
  tr_lock(&logging->mutex);
  logging->enabled_count =
      TR_MAX(logging->enabled_count + message->enable_rpc_logging - message->disable_rpc_logging, 0);
  logging->observer.is_on = logging->enabled_count > 0;
  tr_unlock(&logging->mutex);
  tr_rope_t response = {0};  // Each step appends a LoggingResponse, and messages merge by concatenation.
  for (size_t i = 0; i < message->n_fetch_step_id; i++) {
    int64_t step_id = message->fetch_step_id[i];
    TR_AUTO_PULL_TABLE *table = tr_pull_table_find(logging->env->pull_tables, (uint64_t)step_id);
    if (table) tr_stock_step_take_log(table, step_id, logging->env->options.task->device, &response.own);
  }
  tr_request_respond(request, TR_OK, &response);
  return TR_OK;
}
