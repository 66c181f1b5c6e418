#include "worker/direct_run.h"

#include "worker/run.h"

typedef struct {
  tr_worker_run_t run;
  tr_partition_call_t *call;
  tr_watch_t watch;  // On the call's token.
} direct_run_t;

static void on_call_cancel(tr_watch_t *watch) {
  direct_run_t *direct = TR_CONTAINER_OF(watch, direct_run_t, watch);
  tr_worker_run_fail(&direct->run, tr_cancel_reason(direct->call->cancel));
}

static void on_end(tr_worker_run_t *run, tr_status_t status) {
  direct_run_t *direct = (direct_run_t *)run;
  if (direct->call->cancel) tr_cancel_unwatch(direct->call->cancel, &direct->watch);
  direct->call->done(direct->call, status);
}

void tr_partition_run(tr_worker_partition_t *partition, tr_partition_call_t *call) {
  static const tr_run_driver_t driver = {sizeof(direct_run_t), .on_end = on_end};
  TR_AUTO_WORKER_RUN *run = NULL;
  tr_pull_table_t *table = NULL;
  tr_status_t status = tr_routes_have_pulled(&partition->routes)
                           ? tr_worker_session_open_pull_table(partition->session, call->step_id, &table)
                           : TR_OK;
  if (!status) status = tr_worker_run_create_pulled(partition, call->step_id, table, &driver, &run);
  tr_pull_table_release(&table);
  if (status) {
    call->done(call, status);
    return;
  }
  direct_run_t *direct = (direct_run_t *)run;
  direct->call = call;
  if (call->cancel && !tr_cancel_watch(call->cancel, &direct->watch, on_call_cancel)) on_call_cancel(&direct->watch);
  tr_worker_run_start(run, &(tr_worker_run_options_t){.args = call->args,
                                                      .arg_count = call->arg_count,
                                                      .results = call->results,
                                                      .result_count = call->result_count});
}

tr_status_t tr_worker_session_send(tr_worker_session_t *session, uint64_t step_id, const tr_named_edge_t *edge,
                                   tr_tensor_t *value) {
  TR_AUTO_BUF name = {0};
  TR_AUTO_PULL_TABLE *table = NULL;
  tr_edge_name_write(edge, &name);
  tr_tensor_message_t message = {.key.edge = tr_edge_number(tr_buf_str(&name))};
  tr_tensor_move(value, &message.value);
  tr_status_t status = tr_buf_status(&name);
  if (!status) status = tr_worker_session_open_pull_table(session, step_id, &table);
  if (!status) return tr_rendezvous_send(&table->rendezvous, TR_LOCAL_ROUTE, &message);
  tr_tensor_release(&message.value);
  return status;
}

void tr_worker_session_recv(tr_worker_session_t *session, uint64_t step_id, const tr_named_edge_t *edge,
                            tr_recv_t *recv) {
  TR_AUTO_BUF name = {0};
  tr_edge_name_write(edge, &name);
  tr_pull_source_t source = {.incarnation = edge->incarnation, .edge_name = tr_buf_str(&name)};
  recv->key = (tr_key_t){.edge = tr_edge_number(source.edge_name)};
  recv->value = (tr_tensor_t){0};
  tr_status_t status = tr_buf_status(&name);
  if (!status) status = tr_edge_find_sender(edge, &session->cluster, session->task, &source.task);
  if (status) {
    recv->done(recv, status);
  } else {
    tr_pull(tr_worker_session_env(session)->puller, &source, step_id, recv);
  }
}
