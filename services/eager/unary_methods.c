#include "services/eager/unary_methods.h"

#include "graph/device_attributes.h"
#include "services/eager/batch.h"
#include "services/eager/enqueue_request.h"

#define UNPACK(request, type, arena, out_message) \
  tr_request_unpack(request, &tensorflow__eager__##type##_request__descriptor, arena, out_message)

// The message borrows from the view.
static Tensorflow__DeviceAttributes own_device(const tr_eager_context_t *context, const tr_context_view_t *view) {
  return tr_device_attributes(tr_context_view_own_task(view), view->incarnations[view->own_task],
                              tr_memory_limit(context->options->device->memory));
}

static tr_status_t create_context(void *contexts, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_EAGER_CONTEXT *context = NULL;
  Tensorflow__Eager__CreateContextRequest *message;
  TR_TRY(UNPACK(request, create_context, &arena, &message));
  TR_TRY(tr_context_table_open(contexts, message, &context));
  TR_AUTO_CONTEXT_VIEW *view = tr_eager_context_view(context);
  Tensorflow__DeviceAttributes device = own_device(context, view);
  Tensorflow__Eager__CreateContextResponse response = TENSORFLOW__EAGER__CREATE_CONTEXT_RESPONSE__INIT;
  response.device_attributes = (Tensorflow__DeviceAttributes *[]){&device};
  response.n_device_attributes = 1;
  return tr_request_succeed(request, &response);
}

static tr_status_t update_context(void *contexts, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_EAGER_CONTEXT *context = NULL;
  Tensorflow__Eager__UpdateContextRequest *message;
  TR_TRY(UNPACK(request, update_context, &arena, &message));
  TR_TRY(tr_context_table_find(contexts, message->context_id, &context));
  TR_TRY(tr_eager_context_update(context, message));
  TR_AUTO_CONTEXT_VIEW *view = tr_eager_context_view(context);
  Tensorflow__DeviceAttributes device = own_device(context, view);
  Tensorflow__Eager__UpdateContextResponse response = TENSORFLOW__EAGER__UPDATE_CONTEXT_RESPONSE__INIT;
  response.device_attributes = (Tensorflow__DeviceAttributes *[]){&device};
  response.n_device_attributes = message->n_cluster_device_attributes > 0;
  return tr_request_succeed(request, &response);
}

static tr_status_t keep_alive(void *contexts, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_EAGER_CONTEXT *context = NULL;
  Tensorflow__Eager__KeepAliveRequest *message;
  TR_TRY(UNPACK(request, keep_alive, &arena, &message));
  TR_TRY(tr_context_table_find(contexts, message->context_id, &context));
  Tensorflow__Eager__KeepAliveResponse response = TENSORFLOW__EAGER__KEEP_ALIVE_RESPONSE__INIT;
  response.context_view_id = tr_eager_context_view_id(context);
  tr_request_reply(request, TR_OK, &response);
  return TR_OK;
}

// After a task has restarted, a client creates the context again, with a later view, and only then closes the old one.
// So a request with an earlier view must not close the context.
static tr_status_t close_context(void *contexts, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_EAGER_CONTEXT *context = NULL;
  Tensorflow__Eager__CloseContextRequest *message;
  TR_TRY(UNPACK(request, close_context, &arena, &message));
  tr_status_free(tr_context_table_find(contexts, message->context_id, &context));
  if (context && message->context_view_id >= tr_eager_context_view_id(context))
    tr_context_table_close(contexts, context, tr_error(TR_CANCELLED, "the eager context has been closed"));
  tr_request_respond(request, TR_OK, &(tr_rope_t){0});
  return TR_OK;
}

static void answer_enqueue(tr_eager_batch_t *batch, tr_status_t status) {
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

static tr_status_t start(tr_context_table_t *contexts, tr_request_t *request, uint64_t context_id,
                         tr_eager_batch_t *batch, void (*answer)(tr_eager_batch_t *batch, tr_status_t status)) {
  batch->owner = request;
  batch->done = answer;
  return tr_eager_batch_start(batch, contexts, context_id, &request->cancel);
}

// For a method that amounts to an EnqueueRequest with one item.
static tr_status_t set_only_item(tr_eager_batch_t *batch, uint64_t context_id,
                                 Tensorflow__Eager__QueueItem__ItemCase kind) {
  tr_one_item_request_t *enqueue = TR_ARENA_NEW(&batch->arena, tr_one_item_request_t, 1);
  if (!enqueue) return tr_out_of_memory();
  tr_one_item_request_init(enqueue, context_id, kind);
  batch->items = enqueue->request.queue;
  batch->item_count = enqueue->request.n_queue;
  return TR_OK;
}

static tr_status_t enqueue(void *contexts, tr_request_t *request) {
  TR_AUTO_BATCH *batch = tr_eager_batch_create();
  if (!batch) return tr_out_of_memory();
  Tensorflow__Eager__EnqueueRequest *message;
  TR_TRY(UNPACK(request, enqueue, &batch->arena, &message));
  batch->items = message->queue;
  batch->item_count = message->n_queue;
  return start(contexts, request, message->context_id, batch, answer_enqueue);
}

static tr_status_t wait_queue_done(void *contexts, tr_request_t *request) {
  TR_AUTO_BATCH *batch = tr_eager_batch_create();
  if (!batch) return tr_out_of_memory();
  Tensorflow__Eager__WaitQueueDoneRequest *message;
  TR_TRY(UNPACK(request, wait_queue_done, &batch->arena, &message));
  TR_TRY(set_only_item(batch, message->context_id, TR_QUEUE_ITEM(SYNC_REMOTE_EXECUTOR_FOR_STREAM)));
  return start(contexts, request, message->context_id, batch, answer_wait);
}

static tr_status_t run_component_function(void *contexts, tr_request_t *request) {
  TR_AUTO_BATCH *batch = tr_eager_batch_create();
  if (!batch) return tr_out_of_memory();
  TR_TRY(UNPACK(request, run_component_function, &batch->arena, &batch->component));
  TR_REQUIRE(batch->component->operation, "the request has no operation");
  TR_TRY(set_only_item(batch, batch->component->context_id, TR_QUEUE_ITEM(OPERATION)));
  batch->items[0]->operation = batch->component->operation;
  return start(contexts, request, batch->component->context_id, batch, answer_component);
}

tr_status_t tr_eager_add_unary_methods(tr_service_t *service, tr_listener_t *listener) {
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
  return tr_service_add_methods(service, listener, methods);
}
