#include "api/eager/op.h"

#include "base/alloc.h"

// A program that gets further ahead of an asynchronous context than this waits.
enum { MAX_QUEUED = 4096 };

tr_status_t tr_chore_create(tryst_context_t *context, tryst_handle_t *const *inputs, size_t input_count,
                            const char *device, int64_t timeout_ms, tr_chore_t **out_chore) {
  tr_chore_t *chore = *out_chore = TR_NEW(tr_chore_t);
  if (!chore) return tr_out_of_memory();
  chore->context = context;
  chore->deadline = tr_deadline_of_timeout(timeout_ms);
  chore->policies = tr_context_policies(context);
  if (!(chore->inputs = TR_ARENA_NEW(&chore->arena, tryst_handle_t *, input_count + 1))) return tr_out_of_memory();
  for (size_t i = 0; i < input_count; i++) {
    TR_REQUIRE(inputs[i] && inputs[i]->context == context, "input %zu is no handle of this context", i);
    chore->inputs[chore->input_count++] = (tryst_handle_t *)tr_retain(&inputs[i]->object);
  }
  return tr_context_find_device(context, device, &chore->task);
}

void tr_chore_destroy(tr_chore_t **chore) {
  tr_chore_t *gone = TR_TAKE(*chore);
  if (!gone) return;
  for (size_t i = 0; i < gone->input_count; i++) tr_release(&gone->inputs[i]->object);
  for (size_t i = 0; i < gone->output_count; i++) tr_release(&gone->outputs[i]->object);
  tr_tensor_release(&gone->value);
  tr_arena_deinit(&gone->arena);
  tr_free(gone);
}

static void destroy_handle(tr_object_t *object) {
  tryst_handle_t *handle = (tryst_handle_t *)object;
  tr_place_drop(handle->context, handle->place);
  const tr_place_t *mirrors = (const tr_place_t *)handle->mirrors.data;
  for (size_t i = 0; i < handle->mirrors.size / sizeof *mirrors; i++) tr_place_drop(handle->context, mirrors[i]);
  tr_buf_deinit(&handle->mirrors);
  tr_status_free(handle->failure);
  tr_free(handle->dims);
  tr_free(handle);
}

tr_status_t tr_chore_add_outputs(tr_chore_t *chore, const tr_type_t *dtypes, size_t count) {
  static const tr_class_t type = {"eager handle", destroy_handle};
  if (!(chore->outputs = TR_ARENA_NEW(&chore->arena, tryst_handle_t *, count + 1))) return tr_out_of_memory();
  while (chore->output_count < count) {
    tryst_handle_t *handle = TR_NEW(tryst_handle_t);
    if (!handle) return tr_out_of_memory();
    tr_object_init(&handle->object, &type);
    handle->context = chore->context;
    handle->dtype = dtypes[chore->output_count];
    chore->outputs[chore->output_count++] = handle;
  }
  return TR_OK;
}

static tr_status_t perform(tr_chore_t *chore) {
  TR_TRY(tr_cancel_reason(&chore->context->closing));
  for (size_t i = 0; i < chore->input_count; i++) TR_TRY(tr_status_clone(chore->inputs[i]->failure));
  tr_status_t status = chore->perform(chore);
  return chore->node.op ? tr_status_annotate(status, "%s", chore->node.op_name) : status;
}

static void make_ready_locked(const tr_chore_t *chore, tr_status_t borrowed_status) {
  for (size_t i = 0; i < chore->output_count; i++) {
    chore->outputs[i]->failure = tr_status_clone(borrowed_status);
    chore->outputs[i]->is_ready = true;
  }
}

static void hand_out(const tr_chore_t *chore, tryst_handle_t **out_handles) {
  for (size_t i = 0; i < chore->output_count; i++)
    out_handles[i] = (tryst_handle_t *)tr_retain(&chore->outputs[i]->object);
}

tr_status_t tr_chore_submit(tr_chore_t **chore, tryst_handle_t **out_handles) {
  tryst_context_t *context = (*chore)->context;
  if (!context->is_async) {
    TR_TRY(perform(*chore));
    make_ready_locked(*chore, TR_OK);  // No other thread knows the outputs yet.
    hand_out(*chore, out_handles);
    return TR_OK;
  }
  tr_status_t status = TR_OK;
  tr_lock(&context->mutex);
  while (!status && context->queued_count - context->ended_count >= MAX_QUEUED)
    status = tr_context_await_locked(context, (*chore)->deadline);
  if (!status) {
    hand_out(*chore, out_handles);
    tr_work_push(&context->queue, &TR_TAKE(*chore)->work);
    context->queued_count++;
    tr_broadcast(&context->changed);
  }
  tr_unlock(&context->mutex);
  return status;
}

// An op without outputs, such as an assignment, has no handle to carry its error to the ops that rely on it. So all
// later ones fail, until the program has seen the error.
static void perform_in_turn_locked(tr_chore_t *chore) {
  tryst_context_t *context = chore->context;
  tr_status_t status = context->is_spoiled ? tr_status_clone(context->failure) : TR_OK;
  tr_unlock(&context->mutex);
  if (!status) status = perform(chore);
  tr_lock(&context->mutex);
  make_ready_locked(chore, status);
  if (status && !chore->output_count) context->is_spoiled = true;
  tr_status_keep_first(&context->failure, status);
  context->ended_count++;
  tr_broadcast(&context->changed);
  tr_unlock(&context->mutex);
  tr_chore_destroy(&chore);
  tr_lock(&context->mutex);
}

static void *serve(void *closure) {
  tryst_context_t *context = closure;
  pthread_setname_np(pthread_self(), "tryst-eager");
  tr_lock(&context->mutex);
  for (tr_work_t *work; (work = tr_work_pop(&context->queue)) || !tr_cancel_has_fired(&context->closing);) {
    if (work) {
      perform_in_turn_locked(TR_CONTAINER_OF(work, tr_chore_t, work));
    } else {
      tr_wait(&context->changed, &context->mutex);
    }
  }
  tr_unlock(&context->mutex);
  return NULL;
}

tr_status_t tr_chores_start_thread(tryst_context_t *context) {
  int error_number = pthread_create(&context->thread, NULL, serve, context);
  context->has_thread = !error_number;
  return error_number ? tr_system_error(error_number, "starting the eager context's thread") : TR_OK;
}

void tr_chores_stop_thread(tryst_context_t *context) {
  if (!context->has_thread) return;
  tr_lock(&context->mutex);
  tr_broadcast(&context->changed);
  tr_unlock(&context->mutex);
  pthread_join(context->thread, NULL);
}

tryst_status_t tryst_context_wait(tryst_context_t *context, int64_t timeout_ms) {
  int64_t deadline = tr_deadline_of_timeout(timeout_ms);
  tr_status_t status = TR_OK;
  tr_lock(&context->mutex);
  for (uint64_t goal = context->queued_count; !status && context->ended_count < goal;)
    status = tr_context_await_locked(context, deadline);
  if (!status) {
    status = TR_TAKE(context->failure);
    context->is_spoiled = false;
  }
  tr_unlock(&context->mutex);
  return status;
}
