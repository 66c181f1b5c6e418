#include "services/eager/batch.h"

#include "base/alloc.h"
#include "services/eager/enqueue_request.h"
#include "tensor/proto.h"

static void destroy(tr_object_t *object) {
  tr_eager_batch_t *batch = (tr_eager_batch_t *)object;
  tr_eager_context_release(&batch->context);
  tr_cancel_deinit(&batch->cancel);
  tr_arena_deinit(&batch->arena);
  tr_free(batch);
}

tr_eager_batch_t *tr_eager_batch_create(void) {
  static const tr_class_t type = {"batch", destroy};
  tr_eager_batch_t *batch = TR_NEW(tr_eager_batch_t);
  if (!batch) return NULL;
  tr_object_init(&batch->object, &type);
  tensorflow__eager__enqueue_response__init(&batch->response);
  return batch;
}

static void forward_cancel(tr_eager_batch_t *batch, const tr_cancel_t *fired) {
  tr_retain(&batch->object);
  tr_cancel_fire(&batch->cancel, tr_cancel_reason(fired));
  tr_release(&batch->object);
}

static void on_closing(tr_watch_t *watch) {
  tr_eager_batch_t *batch = TR_CONTAINER_OF(watch, tr_eager_batch_t, on_closing);
  forward_cancel(batch, &batch->context->closing);
}

static void on_rpc_cancel(tr_watch_t *watch) {
  tr_eager_batch_t *batch = TR_CONTAINER_OF(watch, tr_eager_batch_t, on_rpc_cancel);
  forward_cancel(batch, batch->rpc_cancel);
}

static void finish(tr_eager_batch_t *batch, tr_status_t status) {
  tr_eager_context_t *context = batch->context;
  tr_cancel_unwatch(&context->closing, &batch->on_closing);
  tr_cancel_unwatch(batch->rpc_cancel, &batch->on_rpc_cancel);
  tr_list_t *next = batch->is_queued ? tr_eager_queue_pop(&context->queue) : NULL;
  batch->done(batch, status);
  if (next) tr_defer(&TR_CONTAINER_OF(next, tr_eager_batch_t, queue_link)->work);
  tr_release(&batch->object);
}

static tr_status_t keep_tensors(tr_eager_context_t *context, const Tensorflow__Eager__SendTensorOp *request) {
  for (size_t i = 0; i < request->n_tensors; i++) {
    tr_tensor_t value;
    TR_TRY(tr_tensor_from_proto(context->options->device->memory, request->tensors[i], &value));
    TR_TRY(tr_handles_keep(context->handles, (tr_handle_id_t){request->op_id, (int64_t)i}, false, &value));
  }
  return TR_OK;
}

// The client keeps the members alive for as long as the packed handle, so they are looked up at each use.
static tr_status_t keep_packed(tr_eager_context_t *context, const Tensorflow__Eager__SendPackedHandleOp *request) {
  TR_REQUIRE(request->n_handles, "a packed handle needs at least one member");
  int64_t size = (int64_t)protobuf_c_message_get_packed_size(&request->base);
  tr_tensor_t bytes;
  TR_TRY(tr_tensor_create(context->options->device->memory, TR_UINT8, TR_SHAPE(size), &bytes));
  protobuf_c_message_pack(&request->base, tr_tensor_data(&bytes));
  return tr_handles_keep(context->handles, (tr_handle_id_t){request->op_id, 0}, true, &bytes);
}

static tr_status_t remove_function(tr_eager_context_t *context, const char *name) {
  uint64_t serial;
  TR_TRY(tr_definitions_remove(&context->definitions, name, &serial));
  tr_function_cache_drop_definition(&context->functions, serial);
  return TR_OK;
}

static tr_status_t take_kept_error(tr_eager_batch_t *batch) {
  if (!batch->kept_error) return TR_OK;
  tr_status_t status = *batch->kept_error;
  *batch->kept_error = TR_OK;
  return status;
}

// Runs an item that is not an operation. Such an item ends at once.
static tr_status_t run_item(tr_eager_batch_t *batch, const Tensorflow__Eager__QueueItem *item) {
  tr_eager_context_t *context = batch->context;
  switch (item->item_case) {
    case TR_QUEUE_ITEM(HANDLE_TO_DECREF):
      return tr_handles_drop(context->handles,
                             (tr_handle_id_t){item->handle_to_decref->op_id, item->handle_to_decref->output_num});
    case TR_QUEUE_ITEM(SEND_TENSOR): return keep_tensors(context, item->send_tensor);
    case TR_QUEUE_ITEM(SEND_PACKED_HANDLE): return keep_packed(context, item->send_packed_handle);
    case TR_QUEUE_ITEM(REGISTER_FUNCTION):
      return tr_definitions_add(&context->definitions, context->options->device->constants, item->register_function);
    case TR_QUEUE_ITEM(REMOVE_FUNCTION): return remove_function(context, item->remove_function->function_name);
    case TR_QUEUE_ITEM(SYNC_REMOTE_EXECUTOR_FOR_STREAM): return take_kept_error(batch);
    case TR_QUEUE_ITEM(CLEANUP_FUNCTION):
      tr_worker_clean_up_step(context->options->worker, (uint64_t)item->cleanup_function->step_id);
      return TR_OK;
    default: return tr_error(TR_UNIMPLEMENTED, "the queue has an item of a kind that Tryst does not know");
  }
}

// The batch continues as deferred work, so that a chain of operations does not nest on the stack.
static void operation_done(tr_eager_operation_t *operation, tr_status_t status) {
  tr_eager_batch_t *batch = TR_CONTAINER_OF(operation, tr_eager_batch_t, operation);
  tr_outcomes_add(&batch->context->metrics->operations, status);
  bool is_kept = status && batch->kept_error && operation->has_no_outputs && !tr_cancel_has_fired(&batch->cancel);
  *(is_kept ? batch->kept_error : &batch->operation_status) = status;
  tr_defer(&batch->work);
}

static void start_operation(tr_eager_batch_t *batch, Tensorflow__Eager__Operation *operation,
                            Tensorflow__Eager__QueueResponse *response) {
  batch->operation =
      (tr_eager_operation_t){.call = {.context = batch->context,
                                      .arena = &batch->arena,
                                      .cancel = &batch->cancel,
                                      .operation = operation,
                                      .is_component = batch->component || operation->is_component_function},
                             .component = batch->component,
                             .response = response,
                             .done = operation_done};
  tr_eager_operation_start(&batch->operation);
}

static void run_items(tr_work_t *work) {
  tr_eager_batch_t *batch = TR_CONTAINER_OF(work, tr_eager_batch_t, work);
  tr_status_t status = batch->operation_status;
  while (!status && batch->position < batch->item_count && !(status = tr_cancel_reason(&batch->cancel))) {
    Tensorflow__Eager__QueueItem *item = batch->items[batch->position];
    Tensorflow__Eager__QueueResponse *response = batch->response.queue_response[batch->position++];
    if (item->item_case != TR_QUEUE_ITEM(OPERATION)) {
      status = run_item(batch, item);
    } else if (batch->kept_error && *batch->kept_error) {
      status = tr_status_clone(*batch->kept_error);
    } else {
      start_operation(batch, item->operation, response);
      return;
    }
  }
  finish(batch, status);
}

static void hand_over(tr_work_t *work) {
  tr_streams_submit(TR_CONTAINER_OF(work, tr_eager_batch_t, work)->context->options->device->streams, work);
}

static tr_status_t make_responses(void *closure) {
  tr_eager_batch_t *batch = closure;
  Tensorflow__Eager__EnqueueResponse *response = &batch->response;
  response->queue_response = TR_ARENA_NEW(&batch->arena, Tensorflow__Eager__QueueResponse *, batch->item_count);
  while (response->n_queue_response < batch->item_count) {
    response->queue_response[response->n_queue_response++] =
        tr_message_new(&tensorflow__eager__queue_response__descriptor, &batch->arena);
  }
  return TR_OK;
}

static bool is_forwarded(const Tensorflow__Eager__Operation *operation) {
  return operation->id == TR_NO_OP_ID && operation->func_step_id == TR_FORWARDED_STEP_ID;
}

// Requests that register, run or clean up components come from other tasks, and so do forwarded ops. They bypass the
// context's queue, because an op in the queue may be waiting for them.
static bool needs_queue(const tr_eager_batch_t *batch) {
  if (!batch->context->is_async || batch->kept_error || batch->component) return false;
  for (size_t i = 0; i < batch->item_count; i++) {
    const Tensorflow__Eager__QueueItem *item = batch->items[i];
    if (item->item_case == TR_QUEUE_ITEM(OPERATION) && is_forwarded(item->operation)) continue;
    if (item->item_case != TR_QUEUE_ITEM(REGISTER_FUNCTION) && item->item_case != TR_QUEUE_ITEM(CLEANUP_FUNCTION))
      return true;
  }
  return false;
}

// Returns whether the batch is at the front of the queue, and so may start.
static bool join_queue(tr_eager_batch_t *batch) {
  batch->is_queued = true;
  batch->kept_error = &batch->context->queue.kept_error;
  return tr_eager_queue_push(&batch->context->queue, &batch->queue_link);
}

tr_status_t tr_eager_batch_start(tr_eager_batch_t *batch, tr_context_table_t *contexts, uint64_t context_id,
                                 tr_cancel_t *cancel) {
  TR_TRY(tr_context_table_find(contexts, context_id, &batch->context));
  TR_TRY(tr_arena_guard(&batch->arena, make_responses, batch));
  tr_retain(&batch->object);
  batch->rpc_cancel = cancel;
  batch->work = (tr_work_t){.run = run_items, .hand_over = hand_over};
  if (!tr_cancel_watch(&batch->context->closing, &batch->on_closing, on_closing)) on_closing(&batch->on_closing);
  if (!tr_cancel_watch(cancel, &batch->on_rpc_cancel, on_rpc_cancel)) on_rpc_cancel(&batch->on_rpc_cancel);
  if (batch->kept_error || batch->context->is_async) tr_forwarder_refuse_callbacks(batch->context->forwarder);
  if (!needs_queue(batch) || join_queue(batch)) run_items(&batch->work);
  return TR_OK;
}
