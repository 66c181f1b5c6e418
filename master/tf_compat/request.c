#include "master/tf_compat/request.h"

#include "proto/worker.pb-c.h"
#include "proto/worker_service.h"

tr_stock_request_t tr_stock_request(const char *method, const void *message) {
  tr_stock_request_t request = {.method = method};
  tr_message_pack(message, &request.body.own);
  return request;
}

static tr_status_t read_device(tr_stock_request_t *request, tr_reader_t response, bool checks_name) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__GetStatusResponse *message;
  TR_TRY(tr_message_read(&tensorflow__get_status_response__descriptor, response, &arena, &message));
  const tr_task_t *task = request->task;
  for (size_t i = 0; i < message->n_device_attributes; i++) {
    const Tensorflow__DeviceAttributes *device = message->device_attributes[i];
    const char *local_name = strrchr(device->name, '/');
    if (!local_name || strcmp(local_name, "/device:CPU:0") != 0) continue;
    if (checks_name && strcmp(device->name, task->device) != 0) {
      return tr_error(TR_FAILED_PRECONDITION, "the process at %s was started as %.*s", task->address,
                      (int)TR_MIN(local_name - device->name, 200), device->name);
    }
    request->incarnation = device->incarnation;
    request->memory_limit = (uint64_t)device->memory_limit;
    return TR_OK;
  }
  return tr_error(TR_FAILED_PRECONDITION, "the process at %s has no CPU device", task->address);
}

static tr_status_t read_named_device(tr_stock_request_t *request, tr_reader_t response) {
  return read_device(request, response, true);
}

static tr_status_t read_any_device(tr_stock_request_t *request, tr_reader_t response) {
  return read_device(request, response, false);
}

tr_stock_request_t tr_stock_get_status(bool checks_name) {
  return (tr_stock_request_t){TR_WORKER_PATH("GetStatus"), .read = checks_name ? read_named_device : read_any_device};
}

tr_stock_request_t tr_stock_cleanup_all(char **containers, size_t count) {
  Tensorflow__CleanupAllRequest message = TENSORFLOW__CLEANUP_ALL_REQUEST__INIT;
  message.container = containers;
  message.n_container = count;
  return tr_stock_request(TR_WORKER_PATH("CleanupAll"), &message);
}

static void on_response(tr_unary_t *call, tr_status_t status, tr_reader_t response) {
  tr_stock_request_t *request = TR_CONTAINER_OF(call, tr_stock_request_t, call);
  request->done(request, status || !request->read ? status : request->read(request, response));
}

void tr_stock_request_start(tr_stock_request_t *request, tr_async_client_t *client, const tr_task_t *task,
                            void (*done)(tr_stock_request_t *request, tr_status_t status)) {
  request->task = task;
  request->done = done;
  request->call = (tr_unary_t){task->address, task->name, request->method, .done = on_response};
  tr_rope_t body = request->body;
  request->body = (tr_rope_t){0};
  tr_unary_start(client, &request->call, &body);
}

void tr_stock_request_deinit(tr_stock_request_t *request) { tr_rope_deinit(&request->body); }
