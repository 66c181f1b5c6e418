#include "master/tf_compat/session.h"

#include "proto/worker.pb-c.h"
#include "proto/worker_service.h"

// A stock task drops the sessions of an earlier master of the same name. In a propagated cluster that name may not be
// unique, so the master then gives none.
tr_stock_request_t tr_stock_create_session(const tr_stock_session_t *session, int32_t task) {
  Tensorflow__ServerDef server = TENSORFLOW__SERVER_DEF__INIT;
  server.cluster = session->config->cluster_def;
  server.job_name = (char *)session->cluster->tasks.items[task].job;
  server.task_index = session->cluster->tasks.items[task].index;
  server.protocol = "grpc";
  Tensorflow__CreateWorkerSessionRequest request = TENSORFLOW__CREATE_WORKER_SESSION_REQUEST__INIT;
  request.session_handle = (char *)session->handle;
  request.isolate_session_state = session->config->isolate_session_state;
  if (session->is_propagated) {
    request.server_def = &server;
  } else if (session->master_task) {
    request.master_task = (char *)session->master_task->name;
    request.master_incarnation = (int64_t)session->master_incarnation;
  }
  return tr_stock_request(TR_WORKER_PATH("CreateWorkerSession"), &request);
}

void tr_stock_delete_session(const tr_stock_session_t *session, int32_t task) {
  Tensorflow__DeleteWorkerSessionRequest request = TENSORFLOW__DELETE_WORKER_SESSION_REQUEST__INIT;
  request.session_handle = (char *)session->handle;
  tr_unary_notify(tr_links_async_client(session->links), session->cluster->tasks.items[task].address,
                  TR_WORKER_PATH("DeleteWorkerSession"), &request);
}
