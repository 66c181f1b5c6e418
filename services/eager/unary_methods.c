// The unary methods of EagerService.
#include "services/eager/batch.h"

#define UNPACK(request, type, arena, out_message) \
  tr_request_unpack(request, &tensorflow__eager__##type##_request__descriptor, arena, out_message)

// Answers with this task's device, which `response` has room for in `devices`.
static void reply_with_device(tr_request_t *request, tr_eager_context_t *context, const void *response,
                              Tensorflow__DeviceAttributes **devices) {
  tr_view_t *view = tr_eager_context_view(context);
  Tensorflow__DeviceAttributes device = TENSORFLOW__DEVICE_ATTRIBUTES__INIT;
  device.name = (char *)tr_worker_session_task(view->session)->device;
  device.device_type = "CPU";
  device.memory_limit = (int64_t)tr_memory_limit(context->eager->options.device->memory);
  device.incarnation = view->incarnations[view->session->task];
  *devices = &device;
  tr_request_reply(request, TR_OK, response);
  *devices = NULL;
  tr_release(&view->object);
}

static tr_status_t create_context(void *eager, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_EAGER_CONTEXT *context = NULL;
  Tensorflow__Eager__CreateContextRequest *message;
  TR_TRY(UNPACK(request, create_context, &arena, &message));
  TR_TRY(tr_eager_context_create(eager, message, &context));
  Tensorflow__Eager__CreateContextResponse response = TENSORFLOW__EAGER__CREATE_CONTEXT_RESPONSE__INIT;
  response.device_attributes = (Tensorflow__DeviceAttributes *[]){NULL};
  response.n_device_attributes = 1;
  reply_with_device(request, context, &response, response.device_attributes);
  return TR_OK;
}

static tr_status_t update_context(void *eager, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_EAGER_CONTEXT *context = NULL;
  Tensorflow__Eager__UpdateContextRequest *message;
  TR_TRY(UNPACK(request, update_context, &arena, &message));
  TR_TRY(tr_eager_context_find(eager, message->context_id, &context));
  TR_TRY(tr_eager_context_update(context, message));
  Tensorflow__Eager__UpdateContextResponse response = TENSORFLOW__EAGER__UPDATE_CONTEXT_RESPONSE__INIT;
  response.device_attributes = (Tensorflow__DeviceAttributes *[]){NULL};
  response.n_device_attributes = message->n_cluster_device_attributes > 0;
  reply_with_device(request, context, &response, response.device_attributes);
  return TR_OK;
}

static tr_status_t keep_alive(void *eager, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_EAGER_CONTEXT *context = NULL;
  Tensorflow__Eager__KeepAliveRequest *message;
  TR_TRY(UNPACK(request, keep_alive, &arena, &message));
  TR_TRY(tr_eager_context_find(eager, message->context_id, &context));
  Tensorflow__Eager__KeepAliveResponse response = TENSORFLOW__EAGER__KEEP_ALIVE_RESPONSE__INIT;
  response.context_view_id = tr_eager_context_view_id(context);
  tr_request_reply(request, TR_OK, &response);
  return TR_OK;
}

// A client closes the context that a restarted task has lost only after it has made it again, with a later view.
static tr_status_t close_context(void *eager, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_EAGER_CONTEXT *context = NULL;
  Tensorflow__Eager__CloseContextRequest *message;
  TR_TRY(UNPACK(request, close_context, &arena, &message));
  tr_status_free(tr_eager_context_find(eager, message->context_id, &context));
  if (context && message->context_view_id >= tr_eager_context_view_id(context))
    tr_eager_context_close(context, tr_error(TR_CANCELLED, "the eager context has been closed"));
  tr_request_respond(request, TR_OK, &(tr_rope_t){0});
  return TR_OK;
}

static void answer_items(tr_eager_batch_t *batch, tr_status_t status) {
  tr_request_reply(batch->owner, status, &batch->response);
}

static void answer_wait(tr_eager_batch_t *batch, tr_status_t status) {
  tr_request_respond(batch->owner, status, &(tr_rope_t){0});
}

static void answer_component(tr_eager_batch_t *batch, tr_status_t status) {
  const Tensorflow__Eager__QueueResponse *outputs = batch->response.queue_response[0];
  Tensorflow__Eager__RunComponentFunctionResponse response = TENSORFLOW__EAGER__RUN_COMPONENT_FUNCTION_RESPONSE__INIT;
  response.shape = outputs->shape;
  response.n_shape = outputs->n_shape;
  response.tensor = outputs->tensor;
  response.n_tensor = outputs->n_tensor;
  tr_request_reply(batch->owner, status, &response);
}

static tr_status_t start(tr_eager_t *eager, tr_request_t *request, uint64_t context_id, tr_eager_batch_t *batch,
                         void (*answer)(tr_eager_batch_t *batch, tr_status_t status)) {
  batch->owner = request;
  batch->done = answer;
  return tr_eager_batch_start(batch, eager, context_id, &request->cancel);
}

static tr_status_t set_only_item(tr_eager_batch_t *batch, Tensorflow__Eager__QueueItem__ItemCase kind) {
  batch->items = TR_ARENA_NEW(&batch->arena, Tensorflow__Eager__QueueItem *, 1);
  Tensorflow__Eager__QueueItem *item = tr_message_new(&tensorflow__eager__queue_item__descriptor, &batch->arena);
  if (!batch->items || !item) return tr_out_of_memory();
  batch->items[batch->item_count++] = item;
  item->item_case = kind;
  return TR_OK;
}

static tr_status_t enqueue(void *eager, tr_request_t *request) {
  TR_AUTO_BATCH *batch = tr_eager_batch_create();
  if (!batch) return tr_out_of_memory();
  Tensorflow__Eager__EnqueueRequest *message;
  TR_TRY(UNPACK(request, enqueue, &batch->arena, &message));
  batch->items = message->queue;
  batch->item_count = message->n_queue;
  return start(eager, request, message->context_id, batch, answer_items);
}

static tr_status_t wait_queue_done(void *eager, tr_request_t *request) {
  TR_AUTO_BATCH *batch = tr_eager_batch_create();
  if (!batch) return tr_out_of_memory();
  Tensorflow__Eager__WaitQueueDoneRequest *message;
  TR_TRY(UNPACK(request, wait_queue_done, &batch->arena, &message));
  TR_TRY(set_only_item(batch, TENSORFLOW__EAGER__QUEUE_ITEM__ITEM_SYNC_REMOTE_EXECUTOR_FOR_STREAM));
  return start(eager, request, message->context_id, batch, answer_wait);
}

static tr_status_t run_component_function(void *eager, tr_request_t *request) {
  TR_AUTO_BATCH *batch = tr_eager_batch_create();
  if (!batch) return tr_out_of_memory();
  TR_TRY(UNPACK(request, run_component_function, &batch->arena, &batch->component));
  TR_REQUIRE(batch->component->operation, "the request has no operation");
  TR_TRY(set_only_item(batch, TENSORFLOW__EAGER__QUEUE_ITEM__ITEM_OPERATION));
  batch->items[0]->operation = batch->component->operation;
  return start(eager, request, batch->component->context_id, batch, answer_component);
}

tr_status_t tr_eager_add_unary_methods(tr_eager_t *eager, tr_listener_t *listener) {
  static const tr_method_t methods[] = {
      {TR_EAGER_PATH("CreateContext"), .serve = create_context, .may_take_long = true},
      {TR_EAGER_PATH("UpdateContext"), .serve = update_context, .may_take_long = true},
      {TR_EAGER_PATH("CloseContext"), .serve = close_context, .may_take_long = true},
      {TR_EAGER_PATH("KeepAlive"), .serve = keep_alive},
      {TR_EAGER_PATH("Enqueue"), .serve = enqueue},
      {TR_EAGER_PATH("WaitQueueDone"), .serve = wait_queue_done},
      {TR_EAGER_PATH("RunComponentFunction"), .serve = run_component_function},
      {0},
  };
  return tr_service_add_methods(&eager->service, listener, methods);
}
