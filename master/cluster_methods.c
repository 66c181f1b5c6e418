// The methods of MasterService that fan one request out to several tasks: ListDevices and Reset.
#include "base/alloc.h"
#include "graph/device_attributes.h"
#include "master/early_reply.h"
#include "master/service.h"

// A call that waits for its fan-out.
typedef struct {
  const tr_master_modules_t *master;
  tr_early_reply_t early_reply;
  tr_session_t *session;   // Optional.
  tr_cluster_view_t view;  // The session's, or else the master's own.
  tr_fan_out_t *fan_out;
  bool lists_devices;
} call_t;

// Within a session every device counts as local.
static void write_device(const call_t *call, const tr_task_reply_t *reply, tr_buf_t *response) {
  Tensorflow__DeviceAttributes device =
      tr_device_attributes(tr_cluster_view_task(&call->view, reply->task), reply->incarnation, reply->memory_limit);
  Tensorflow__ListDevicesResponse part = TENSORFLOW__LIST_DEVICES_RESPONSE__INIT;
  part.local_device = part.remote_device = (Tensorflow__DeviceAttributes *[]){&device};
  bool is_local = call->session || reply->task == call->view.own_task;
  part.n_local_device = is_local;
  part.n_remote_device = !is_local;
  tr_message_pack(&part, response);  // Encoded messages merge when they are concatenated.
}

static void on_replies(void *context, tr_status_t status, const tr_task_reply_t *replies, int32_t count) {
  TR_AUTO_FREE call_t *call = context;
  tr_request_t *request = tr_early_reply_disarm(&call->early_reply);
  if (request) {
    tr_rope_t response = {0};
    for (int32_t i = 0; call->lists_devices && i < count; i++) write_device(call, &replies[i], &response.own);
    tr_request_respond(request, status, &response);
  } else {
    tr_status_free(status);
  }
  tr_session_release(&call->session);
}

// Returns NULL if there is no memory.
static call_t *create_call(const tr_master_modules_t *master, tr_session_t *session) {
  call_t *call = TR_NEW(call_t);
  if (!call) return NULL;
  call->master = master;
  call->view = session ? *tr_session_view(session) : tr_cluster_view_of_master(master->options);
  call->fan_out = tr_fan_out_create(master->fan_outs, &call->view, on_replies, call);
  if (!call->fan_out) {
    tr_free(call);
    return NULL;
  }
  call->session = tr_session_retain(session);
  return call;
}

static void describe_wait(tr_early_reply_t *reply, tr_buf_t *text) {
  const call_t *call = TR_CONTAINER_OF(reply, call_t, early_reply);
  tr_fan_outs_describe_wait(call->master->fan_outs, call, text);
}

static tr_status_t await_replies(call_t *call, tr_request_t *request) {
  tr_early_reply_arm(&call->early_reply, call->master->options->env->timers, request, describe_wait);
  tr_fan_out_close(call->fan_out);
  return TR_OK;
}

static tr_status_t list_devices(void *owner, tr_request_t *request) {
  const tr_master_modules_t *master = owner;
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_SESSION *session = NULL;
  Tensorflow__ListDevicesRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__list_devices_request__descriptor, &arena, &message));
  if (*message->session_handle) TR_TRY(tr_session_manager_find(master->sessions, message->session_handle, &session));
  call_t *call = create_call(master, session);
  if (!call) return tr_out_of_memory();
  call->lists_devices = true;
  for (int32_t task = 0; task < tr_cluster_view_count(&call->view); task++) {
    if (!session || tr_session_placement(session)->is_visible[task]) tr_fan_out_get_status(call->fan_out, task);
  }
  return await_replies(call, request);
}

static void clear_containers(tr_fan_out_t *fan_out, int32_t task, const Tensorflow__ResetRequest *reset) {
  Tryst__V1__ClearContainers clear = TRYST__V1__CLEAR_CONTAINERS__INIT;
  clear.container = reset->container;
  clear.n_container = reset->n_container;
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_CLEAR_CONTAINERS;
  request.clear_containers = &clear;
  tr_stock_request_t stock_request = tr_stock_cleanup_all(reset->container, reset->n_container);
  tr_fan_out_send(fan_out, task, &request, &stock_request);
}

static tr_status_t reset(void *owner, tr_request_t *request) {
  const tr_master_modules_t *master = owner;
  TR_AUTO_ARENA arena = {0};
  Tensorflow__ResetRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__reset_request__descriptor, &arena, &message));
  tr_cluster_view_t view = tr_cluster_view_of_master(master->options);
  bool *is_chosen = TR_ARENA_NEW(&arena, bool, tr_cluster_view_count(&view));
  if (!is_chosen) return tr_out_of_memory();
  TR_TRY(tr_cluster_view_filter(&view, message->device_filters, message->n_device_filters, is_chosen));
  tr_session_manager_close_clients(master->sessions, tr_error(TR_CANCELLED, "the session has been reset"));
  call_t *call = create_call(master, NULL);
  if (!call) return tr_out_of_memory();
  for (int32_t task = 0; task < tr_cluster_view_count(&view); task++) {
    if (is_chosen[task]) clear_containers(call->fan_out, task, message);
  }
  return await_replies(call, request);
}

tr_status_t tr_master_add_cluster_methods(tr_service_t *service, tr_listener_t *listener) {
  static const tr_method_t methods[] = {
      {TR_MASTER_SERVICE_PATH("ListDevices"), .serve = list_devices},
      {TR_MASTER_SERVICE_PATH("Reset"), .serve = reset},
      {0},
  };
  return tr_service_add_methods(service, listener, methods);
}
