// The calls that keep a session and its partitions on a stock task.
#include "base/alloc.h"
#include "master/stock.h"
#include "proto/worker.pb-c.h"

// A stock task drops the sessions of an earlier master of the same name. In a propagated cluster that name may not be
// unique, so the master then gives none.
void tr_stock_ask_to_join(tr_fan_out_t *inquiry, const tr_session_t *session, int32_t task) {
  tr_handle_text_t handle = tr_handle_format(session->entry.hash);
  Tensorflow__ServerDef server = TENSORFLOW__SERVER_DEF__INIT;
  server.cluster = session->config->cluster_def;
  server.job_name = (char *)tr_cluster_view_task(&session->roster, task)->job;
  server.task_index = tr_cluster_view_task(&session->roster, task)->index;
  server.protocol = "grpc";
  Tensorflow__CreateWorkerSessionRequest request = TENSORFLOW__CREATE_WORKER_SESSION_REQUEST__INIT;
  request.session_handle = handle.text;
  request.isolate_session_state = session->config->isolate_session_state;
  if (session->roster.is_propagated) {
    request.server_def = &server;
  } else if (session->roster.own_task >= 0) {
    request.master_task = (char *)tr_cluster_view_task(&session->roster, session->roster.own_task)->name;
    request.master_incarnation = (int64_t)session->master->options.incarnation;
  }
  tr_fan_out_ask(inquiry, task, NULL,
                 &(tr_stock_question_t){TR_WORKER_PATH("CreateWorkerSession"), .request_message = &request});
}

static tr_status_t keep_graph_handle(tr_question_t *question, tr_reader_t response) {
  tr_stock_share_t *share = question->stock.context;
  TR_AUTO_ARENA arena = {0};
  Tensorflow__RegisterGraphResponse *message;
  TR_TRY(tr_message_read(&tensorflow__register_graph_response__descriptor, response, &arena, &message));
  share->graph_handle = tr_strdup(message->graph_handle);
  return share->graph_handle ? TR_OK : tr_out_of_memory();
}

void tr_stock_ask_to_register(tr_fan_out_t *inquiry, const tr_session_t *session, const tr_share_t *share,
                              Tensorflow__GraphDef *def) {
  tr_handle_text_t handle = tr_handle_format(session->entry.hash);
  Tensorflow__RegisterGraphRequest request = TENSORFLOW__REGISTER_GRAPH_REQUEST__INIT;
  request.session_handle = handle.text;
  request.create_worker_session_called = true;
  request.graph_def = def;
  request.graph_options = session->config->graph_options;
  request.config_proto = (Tensorflow__ConfigProto *)session->config;
  tr_fan_out_ask(inquiry, share->task, NULL,
                 &(tr_stock_question_t){TR_WORKER_PATH("RegisterGraph"), &request, keep_graph_handle, share->stock});
}

static void tell(const tr_session_t *session, int32_t task, const char *method, const void *request_message) {
  tr_unary_notify(tr_links_async_client(session->master->options.links),
                  tr_cluster_view_task(&session->roster, task)->address, method, request_message);
}

void tr_stock_release_share(const tr_session_t *session, const tr_share_t *share, bool tells_task) {
  tr_handle_text_t handle = tr_handle_format(session->entry.hash);
  Tensorflow__DeregisterGraphRequest request = TENSORFLOW__DEREGISTER_GRAPH_REQUEST__INIT;
  request.session_handle = handle.text;
  request.create_worker_session_called = true;
  request.graph_handle = share->stock->graph_handle;
  if (tells_task && request.graph_handle) tell(session, share->task, TR_WORKER_PATH("DeregisterGraph"), &request);
  tr_free(share->stock->graph_handle);
}

void tr_stock_tell_to_leave(const tr_session_t *session, int32_t task) {
  tr_handle_text_t handle = tr_handle_format(session->entry.hash);
  Tensorflow__DeleteWorkerSessionRequest request = TENSORFLOW__DELETE_WORKER_SESSION_REQUEST__INIT;
  request.session_handle = handle.text;
  tell(session, task, TR_WORKER_PATH("DeleteWorkerSession"), &request);
}
