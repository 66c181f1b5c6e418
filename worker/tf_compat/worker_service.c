#include <inttypes.h>
#include <stdio.h>

#include "graph/device_attributes.h"
#include "worker/state.h"
#include "worker/tf_compat/service.h"

static tr_status_t get_status(void *owner, tr_request_t *request) {
  const tr_worker_t *worker = owner;
  Tensorflow__DeviceAttributes device =
      tr_device_attributes(worker->options.task, worker->incarnation, tr_memory_limit(worker->options.device->memory));
  Tensorflow__GetStatusResponse response = TENSORFLOW__GET_STATUS_RESPONSE__INIT;
  response.device_attributes = (Tensorflow__DeviceAttributes *[]){&device};
  response.n_device_attributes = 1;
  return tr_request_succeed(request, &response);
}

static tr_status_t create_session(void *worker, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__CreateWorkerSessionRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__create_worker_session_request__descriptor, &arena, &message));
  TR_REQUIRE(*message->session_handle, "a worker session needs a handle");
  TR_TRY(tr_stock_session_create(worker, message));
  return tr_request_succeed(request, NULL);
}

static tr_status_t delete_session(void *worker, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__DeleteWorkerSessionRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__delete_worker_session_request__descriptor, &arena, &message));
  if (*message->session_handle) tr_stock_session_delete(worker, message->session_handle);
  return tr_request_succeed(request, NULL);
}

static tr_status_t register_graph(void *owner, tr_request_t *request) {
  tr_worker_t *worker = owner;
  TR_AUTO_ARENA arena = {0};
  Tensorflow__RegisterGraphRequest *message;
  uint64_t id = 0;
  TR_TRY(tr_request_unpack(request, &tensorflow__register_graph_request__descriptor, &arena, &message));
  TR_TRY(
      tr_status_annotate(tr_stock_graph_register(worker, message, &arena, &id), "on %s", worker->options.task->name));
  char handle[sizeof id * 2 + 1];
  snprintf(handle, sizeof handle, "%016" PRIx64, id);
  Tensorflow__RegisterGraphResponse response = TENSORFLOW__REGISTER_GRAPH_RESPONSE__INIT;
  response.graph_handle = handle;
  return tr_request_succeed(request, &response);
}

static tr_status_t deregister_graph(void *worker, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_PARTITION *partition = NULL;
  Tensorflow__DeregisterGraphRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__deregister_graph_request__descriptor, &arena, &message));
  TR_TRY(tr_stock_graph_find(worker, message->create_worker_session_called, message->session_handle,
                             message->graph_handle, &partition));
  tr_worker_release_partition(worker, partition->entry.hash);
  return tr_request_succeed(request, NULL);
}

static tr_status_t clean_up_graph(void *worker, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__CleanupGraphRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__cleanup_graph_request__descriptor, &arena, &message));
  tr_worker_clean_up_step(worker, (uint64_t)message->step_id);
  return tr_request_succeed(request, NULL);
}

static tr_status_t clean_up_all(void *worker, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__CleanupAllRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__cleanup_all_request__descriptor, &arena, &message));
  tr_worker_clear_containers(worker, message->container, message->n_container);
  return tr_request_succeed(request, NULL);
}

// Appends a LoggingResponse, since messages join by concatenation.
static void write_log(tr_worker_t *worker, int64_t step_id, tr_buf_t *response) {
  tr_lock(&worker->mutex);
  TR_AUTO_PULL_TABLE *depot = tr_pull_table_find_locked(worker, (uint64_t)step_id);
  if (depot && depot->log.events.count) {
    Tensorflow__DeviceStepStats device = tr_trace_stats(&depot->log, worker->options.task->device);
    Tensorflow__StepStats stats = TENSORFLOW__STEP_STATS__INIT;
    stats.dev_stats = (Tensorflow__DeviceStepStats *[]){&device};
    stats.n_dev_stats = 1;
    Tensorflow__LabeledStepStats labeled = TENSORFLOW__LABELED_STEP_STATS__INIT;
    labeled.step_id = step_id;
    labeled.step_stats = &stats;
    Tensorflow__LoggingResponse part = TENSORFLOW__LOGGING_RESPONSE__INIT;
    part.step = (Tensorflow__LabeledStepStats *[]){&labeled};
    part.n_step = 1;
    tr_message_pack(&part, response);
    depot->log.events.count = 0;
  }
  tr_unlock(&worker->mutex);
}

// Masters turn logging on and off around each traced step, and steps overlap. A step's log ends with its clean-up, so
// there is never anything to clear.
static tr_status_t logging(void *owner, tr_request_t *request) {
  tr_worker_t *worker = owner;
  TR_AUTO_ARENA arena = {0};
  Tensorflow__LoggingRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__logging_request__descriptor, &arena, &message));
  tr_lock(&worker->mutex);
  worker->logs_pulls = TR_MAX(worker->logs_pulls + message->enable_rpc_logging - message->disable_rpc_logging, 0);
  tr_unlock(&worker->mutex);
  tr_rope_t response = {0};
  for (size_t i = 0; i < message->n_fetch_step_id; i++) write_log(worker, message->fetch_step_id[i], &response.own);
  tr_request_respond(request, TR_OK, &response);
  return TR_OK;
}

// Tracing's answer has no fields, since a trace comes back with its RunGraph. And no tensor is kept after it has gone
// out, so its receiver's word that it has arrived changes nothing.
static tr_status_t acknowledge(TR_UNUSED void *worker, tr_request_t *request) {
  return tr_request_succeed(request, NULL);
}

static tr_status_t refuse_collective(void *owner, TR_UNUSED tr_request_t *request) {
  return tr_error(TR_UNIMPLEMENTED, "%s is a Tryst task, and a collective cannot have both Tryst and stock members",
                  ((const tr_worker_t *)owner)->options.task->name);
}

tr_status_t tr_worker_add_service(tr_worker_t *worker, tr_listener_t *listener) {
  static const tr_method_t methods[] = {
      {TR_WORKER_PATH("GetStatus"), .serve = get_status},
      {TR_WORKER_PATH("CreateWorkerSession"), .serve = create_session, .may_take_long = true},
      {TR_WORKER_PATH("DeleteWorkerSession"), .serve = delete_session, .may_take_long = true},
      {TR_WORKER_PATH("RegisterGraph"), .serve = register_graph, .may_take_long = true},
      {TR_WORKER_PATH("DeregisterGraph"), .serve = deregister_graph, .may_take_long = true},
      {TR_WORKER_PATH("RunGraph"), .serve = tr_serve_run_graph},
      {TR_WORKER_PATH("RecvTensor"), .serve = tr_serve_recv_tensor},
      {TR_WORKER_PATH("CleanupGraph"), .serve = clean_up_graph},
      {TR_WORKER_PATH("CleanupAll"), .serve = clean_up_all, .may_take_long = true},
      {TR_WORKER_PATH("Logging"), .serve = logging},
      {TR_WORKER_PATH("Tracing"), .serve = acknowledge},
      {TR_WORKER_PATH("MarkRecvFinished"), .serve = acknowledge},
      {TR_WORKER_PATH("CompleteGroup"), .serve = refuse_collective},
      {TR_WORKER_PATH("CompleteInstance"), .serve = refuse_collective},
      {TR_WORKER_PATH("GetStepSequence"), .serve = refuse_collective},
      {TR_WORKER_PATH("RecvBuf"), .serve = refuse_collective},
      {0},
  };
  TR_TRY(tr_global_rendezvous_add_service(worker->global_rendezvous, listener, worker->options.max_request_size));
  worker->service =
      (tr_service_t){worker, worker->options.device->env->blocking_streams, worker->options.max_request_size};
  return tr_service_add_methods(&worker->service, listener, methods);
}
