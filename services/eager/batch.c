#include "services/eager/batch.h"

#include "base/alloc.h"
#include "services/eager/function_cache.h"
#include "tensor/proto.h"
#include "worker/direct_run.h"

#define ITEM(name) TENSORFLOW__EAGER__QUEUE_ITEM__ITEM_##name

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

static void pass_on(tr_eager_batch_t *batch, const tr_cancel_t *fired) {
  tr_retain(&batch->object);
  tr_cancel_fire(&batch->cancel, tr_cancel_reason(fired));
  tr_release(&batch->object);
}

static void on_closing(tr_watch_t *watch) {
  tr_eager_batch_t *batch = TR_CONTAINER_OF(watch, tr_eager_batch_t, on_closing);
  pass_on(batch, &batch->context->closing);
}

static void on_cancel(tr_watch_t *watch) {
  tr_eager_batch_t *batch = TR_CONTAINER_OF(watch, tr_eager_batch_t, on_cancel);
  pass_on(batch, batch->outer_cancel);
}

static void finish(tr_eager_batch_t *batch, tr_status_t status) {
  tr_eager_context_t *context = batch->context;
  tr_cancel_unwatch(&context->closing, &batch->on_closing);
  tr_cancel_unwatch(batch->outer_cancel, &batch->on_cancel);
  tr_list_t *next = NULL;
  if (batch->is_in_line) {
    tr_lock(&context->mutex);
    tr_list_unlink(&batch->place_in_line);
    next = tr_list_first(&context->line.batches);
    tr_unlock(&context->mutex);
  }
  batch->done(batch, status);
  if (next) tr_defer(&TR_CONTAINER_OF(next, tr_eager_batch_t, place_in_line)->work);
  tr_release(&batch->object);
}

static tr_status_t keep_tensors(tr_eager_context_t *context, const Tensorflow__Eager__SendTensorOp *request) {
  for (size_t i = 0; i < request->n_tensors; i++) {
    tr_tensor_t value;
    TR_TRY(tr_tensor_from_proto(context->eager->options.device->memory, request->tensors[i], &value));
    TR_TRY(tr_handles_keep(context->handles, (tr_handle_id_t){request->op_id, (int64_t)i}, false, &value));
  }
  return TR_OK;
}

// The client keeps the members alive for as long as the packed handle, so they are looked up at each use.
static tr_status_t keep_packed(tr_eager_context_t *context, const Tensorflow__Eager__SendPackedHandleOp *request) {
  TR_REQUIRE(request->n_handles, "a packed handle needs at least one member");
  int64_t size = (int64_t)protobuf_c_message_get_packed_size(&request->base);
  tr_tensor_t bytes;
  TR_TRY(tr_tensor_create(context->eager->options.device->memory, TR_UINT8, TR_SHAPE(size), &bytes));
  protobuf_c_message_pack(&request->base, tr_tensor_data(&bytes));
  return tr_handles_keep(context->handles, (tr_handle_id_t){request->op_id, 0}, true, &bytes);
}

static tr_status_t remove_function(tr_eager_context_t *context, const char *name) {
  uint64_t serial;
  TR_TRY(tr_definitions_remove(&context->definitions, name, &serial));
  tr_routines_drop_function(context, serial);
  return TR_OK;
}

static tr_status_t take_kept_failure(tr_eager_batch_t *batch) {
  if (!batch->kept_failure) return TR_OK;
  tr_status_t status = *batch->kept_failure;
  *batch->kept_failure = TR_OK;
  return status;
}

// For all but operations.
static tr_status_t run_item(tr_eager_batch_t *batch, const Tensorflow__Eager__QueueItem *item) {
  tr_eager_context_t *context = batch->context;
  switch (item->item_case) {
    case ITEM(HANDLE_TO_DECREF):
      return tr_handles_drop(context->handles,
                             (tr_handle_id_t){item->handle_to_decref->op_id, item->handle_to_decref->output_num});
    case ITEM(SEND_TENSOR): return keep_tensors(context, item->send_tensor);
    case ITEM(SEND_PACKED_HANDLE): return keep_packed(context, item->send_packed_handle);
    case ITEM(REGISTER_FUNCTION): return tr_definitions_add(&context->definitions, item->register_function);
    case ITEM(REMOVE_FUNCTION): return remove_function(context, item->remove_function->function_name);
    case ITEM(SYNC_REMOTE_EXECUTOR_FOR_STREAM): return take_kept_failure(batch);
    case ITEM(CLEANUP_FUNCTION):
      tr_worker_clean_up_step(context->eager->options.worker, (uint64_t)item->cleanup_function->step_id);
      return TR_OK;
    default: return tr_error(TR_UNIMPLEMENTED, "the queue has an item of a kind that Tryst does not know");
  }
}

// The batch goes on from the agenda, so that a chain of operations does not nest.
static void operation_done(tr_eager_call_t *call, tr_status_t status) {
  tr_eager_batch_t *batch = TR_CONTAINER_OF(call, tr_eager_batch_t, call);
  tr_outcomes_add(&batch->context->eager->operations, status);
  bool is_kept = status && batch->kept_failure && call->has_no_outputs && !tr_cancel_has_fired(&batch->cancel);
  *(is_kept ? batch->kept_failure : &batch->call_status) = status;
  tr_defer(&batch->work);
}

static void start_operation(tr_eager_batch_t *batch, Tensorflow__Eager__Operation *operation,
                            Tensorflow__Eager__QueueResponse *response) {
  batch->call = (tr_eager_call_t){.context = batch->context,
                                  .arena = &batch->arena,
                                  .cancel = &batch->cancel,
                                  .operation = operation,
                                  .component = batch->component,
                                  .response = response,
                                  .done = operation_done};
  tr_eager_call_start(&batch->call);
}

static void go_on(tr_work_t *work) {
  tr_eager_batch_t *batch = TR_CONTAINER_OF(work, tr_eager_batch_t, work);
  tr_status_t status = batch->call_status;
  while (!status && batch->position < batch->item_count && !(status = tr_cancel_reason(&batch->cancel))) {
    Tensorflow__Eager__QueueItem *item = batch->items[batch->position];
    Tensorflow__Eager__QueueResponse *response = batch->response.queue_response[batch->position++];
    if (item->item_case != ITEM(OPERATION)) {
      status = run_item(batch, item);
    } else if (batch->kept_failure && *batch->kept_failure) {
      status = tr_status_clone(*batch->kept_failure);
    } else {
      start_operation(batch, item->operation, response);
      return;
    }
  }
  finish(batch, status);
}

static void hand_over(tr_work_t *work) {
  tr_streams_submit(TR_CONTAINER_OF(work, tr_eager_batch_t, work)->context->eager->options.device->streams, work);
}

static tr_status_t make_responses(void *context) {
  tr_eager_batch_t *batch = context;
  Tensorflow__Eager__EnqueueResponse *response = &batch->response;
  response->queue_response = TR_ARENA_NEW(&batch->arena, Tensorflow__Eager__QueueResponse *, batch->item_count);
  while (response->n_queue_response < batch->item_count) {
    response->queue_response[response->n_queue_response++] =
        tr_message_new(&tensorflow__eager__queue_response__descriptor, &batch->arena);
  }
  return TR_OK;
}

// Other tasks register, run and clean up components, and an op in the line may be waiting for just that.
static bool belongs_in_line(const tr_eager_batch_t *batch) {
  if (!batch->context->is_async || batch->kept_failure || batch->component) return false;
  for (size_t i = 0; i < batch->item_count; i++) {
    const Tensorflow__Eager__QueueItem *item = batch->items[i];
    if (item->item_case != ITEM(REGISTER_FUNCTION) && item->item_case != ITEM(CLEANUP_FUNCTION)) return true;
  }
  return false;
}

// Returns whether the batch is the first.
static bool join_line(tr_eager_batch_t *batch) {
  tr_eager_context_t *context = batch->context;
  batch->is_in_line = true;
  batch->kept_failure = &context->line.failure;
  tr_lock(&context->mutex);
  bool is_first = tr_list_is_empty(&context->line.batches);
  tr_list_append(&context->line.batches, &batch->place_in_line);
  tr_unlock(&context->mutex);
  return is_first;
}

tr_status_t tr_eager_batch_start(tr_eager_batch_t *batch, tr_eager_t *eager, uint64_t context_id, tr_cancel_t *cancel) {
  TR_TRY(tr_eager_context_find(eager, context_id, &batch->context));
  TR_TRY(tr_arena_guard(&batch->arena, make_responses, batch));
  tr_retain(&batch->object);
  batch->outer_cancel = cancel;
  batch->work = (tr_work_t){.run = go_on, .hand_over = hand_over};
  if (!tr_cancel_watch(&batch->context->closing, &batch->on_closing, on_closing)) on_closing(&batch->on_closing);
  if (!tr_cancel_watch(cancel, &batch->on_cancel, on_cancel)) on_cancel(&batch->on_cancel);
  if (!belongs_in_line(batch) || join_line(batch)) go_on(&batch->work);
  return TR_OK;
}
