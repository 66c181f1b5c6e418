#include "kernels/data/core/pipeline.h"

#include "base/alloc.h"
#include "kernels/common/named_resource.h"
#include "kernels/data/core/saving.h"

// A poll may take enough steps to reach the bottom of any dataset, so that each poll makes progress.
enum { STEPS_PER_POLL = 2 * TR_MAX_DATASET_DEPTH };

// Ops that save or restore wait in this list.
#define TRANSFERS TR_PRODUCERS

// The time between two pauses. Counted by the pipeline, and by the background work that uses its context.
typedef struct tr_active_period {
  tr_object_t object;
  tr_context_t context;
  tr_cancel_t cancel;
} active_period_t;

struct tr_pipeline {
  tr_waitable_t waitable;
  atomic_int owner_count;      // One for the waitable's references, and one for the context's holds.
  tr_context_t context;        // Held by the iterators and by all background work.
  tr_context_t final_context;  // For background work that outlasts `cancel`.
  tr_random_states_t random_states;
  tr_cancel_t cancel;
  tr_watch_t watch;  // On the device's `stopping`.
  tr_work_t poll;
  tr_dataset_t *dataset;
  unsigned rewrites;
  atomic_int replacement_count;  // Of restores that have not failed.
  atomic_int running_count;      // Of background work.

  // Only the running poll uses `root`, `prefetchers`, `steps_left`, `period`, `restore` and `packed`.
  tr_iterator_t *root;
  tr_list_t prefetchers;
  int steps_left;
  active_period_t *period;  // NULL until background work needs one.
  tr_restore_t restore;
  tr_tensor_t packed;  // The state to restore, until that begins.

  // Guarded by the waitable.
  tr_next_t answer;
  bool has_answer;
  bool is_transferring;              // A poll is saving or restoring `answer`, so no step may take it.
  const tr_next_t *transfer_result;  // Set while the ops that wait for it are woken.
  bool is_active;                    // A poll is on its way or running. It stays set after the last one.
  bool is_woken;                     // Something has happened since that poll began.
  bool is_paused;
  tr_background_work_t *paused_work;

  char device_name[];
};

static void release_owner(tr_pipeline_t *pipeline) {
  if (--pipeline->owner_count) return;
  tr_next_drop(pipeline->answer);
  tr_dataset_release(pipeline->dataset);
  tr_random_states_deinit(&pipeline->random_states);
  tr_cancel_deinit(&pipeline->cancel);
  tr_free(pipeline);
}

static void hand_over(tr_work_t *work) {
  tr_streams_submit(TR_CONTAINER_OF(work, tr_pipeline_t, poll)->context.device->streams, work);
}

static bool waits_locked(const tr_pipeline_t *pipeline, tr_wait_list_t list) {
  return !tr_list_is_empty(&pipeline->waitable.wait_lists[list]);
}

// A poll that no step waits for must not hold up the step that is on this thread.
static void wake(tr_pipeline_t *pipeline, bool is_in_step) {
  tr_lock(&pipeline->waitable.mutex);
  bool was_active = pipeline->is_active;
  pipeline->is_active = pipeline->is_woken = true;
  bool may_stay = !is_in_step || waits_locked(pipeline, TR_CONSUMERS);
  tr_unlock(&pipeline->waitable.mutex);
  if (was_active) return;
  if (may_stay && tr_streams_are_current(pipeline->context.device->streams)) {
    tr_defer(&pipeline->poll);
  } else {
    hand_over(&pipeline->poll);
  }
}

static void close_pipeline(tr_object_t *object) {
  tr_pipeline_t *pipeline = (tr_pipeline_t *)object;
  tr_cancel_fire(&pipeline->cancel, tr_error(TR_CANCELLED, "the iterator is no longer in use"));
  wake(pipeline, true);
  release_owner(pipeline);
}

static void on_stopping(tr_watch_t *watch) {
  tr_pipeline_t *pipeline = TR_CONTAINER_OF(watch, tr_pipeline_t, watch);
  tr_cancel_fire(&pipeline->cancel, tr_cancel_reason(&pipeline->context.device->stopping));
  wake(pipeline, true);
}

static void fail(tr_context_t *context, tr_status_t status) { tr_cancel_fire(context->cancel, status); }

static void finish(tr_context_t *context) {
  tr_device_t *device = context->device;
  tr_resources_release(context->resources);
  release_owner(TR_CONTAINER_OF(context, tr_pipeline_t, context));
  tr_device_end_background(device);
}

static void end_period(tr_pipeline_t *pipeline) {
  if (!pipeline->period) return;
  tr_cancel_fire(&pipeline->period->cancel, tr_error(TR_CANCELLED, "no step waits for the iterator"));
  tr_release(&pipeline->period->object);
  pipeline->period = NULL;
}

// Pauses, or resumes and returns true. A closed pipeline resumes, so that its background work can end.
static bool begin_poll(tr_pipeline_t *pipeline, bool *out_must_transfer) {
  tr_lock(&pipeline->waitable.mutex);
  pipeline->is_woken = false;
  *out_must_transfer = waits_locked(pipeline, TRANSFERS);
  bool is_paused = pipeline->is_paused && !tr_cancel_has_fired(&pipeline->cancel);
  tr_background_work_t *background = is_paused ? NULL : pipeline->paused_work;
  if (background) pipeline->paused_work = NULL;
  tr_unlock(&pipeline->waitable.mutex);
  if (is_paused) end_period(pipeline);
  for (tr_background_work_t *next; background; background = next) {
    next = background->next_paused;
    background->restart(background);
  }
  return !is_paused;
}

static void run_last_poll(tr_pipeline_t *pipeline) {
  tr_cancel_unwatch(&pipeline->context.device->stopping, &pipeline->watch);
  begin_poll(pipeline, &(bool){false});
  end_period(pipeline);
  tr_restore_deinit(&pipeline->restore);
  tr_tensor_release(&pipeline->packed);
  tr_iterator_destroy(pipeline->root);
  tr_lock(&pipeline->waitable.mutex);
  tr_waitable_wake_and_unlock(&pipeline->waitable);
  tr_context_release(&pipeline->context, TR_OK);
}

// A root that works ahead keeps an answer ready, so that a step can take it without waiting for a poll.
static bool answer_if_wanted(tr_pipeline_t *pipeline) {
  tr_lock(&pipeline->waitable.mutex);
  bool is_wanted = !pipeline->has_answer && (waits_locked(pipeline, TR_CONSUMERS) || pipeline->root->link.next);
  tr_unlock(&pipeline->waitable.mutex);
  tr_next_t next = is_wanted ? tr_iterator_next(pipeline->root) : TR_PENDING;
  if (next.is_pending) return false;
  tr_lock(&pipeline->waitable.mutex);
  pipeline->answer = next;
  pipeline->has_answer = true;
  tr_waitable_wake_and_unlock(&pipeline->waitable);
  return true;
}

static tr_next_t save(tr_pipeline_t *pipeline) {
  tr_element_t *saved = tr_element_create(1);
  return tr_next_of(saved, saved ? tr_save_iterators(pipeline->root, &pipeline->answer, saved->items) : TR_OK);
}

static tr_next_t go_on_restoring(tr_pipeline_t *pipeline) {
  tr_status_t status = TR_OK;
  if (tr_tensor_is_set(&pipeline->packed))
    status = tr_restore_iterators(pipeline->root, &pipeline->answer, &pipeline->packed);
  tr_tensor_release(&pipeline->packed);
  if (!status) status = tr_restore_go_on(&pipeline->restore, pipeline->root);
  if (!status && pipeline->restore.remakings) return TR_PENDING;
  tr_restore_deinit(&pipeline->restore);
  status = tr_status_annotate(status, "restoring an iterator");
  // The iterators are fit only to be destroyed.
  if (status) tr_cancel_fire(&pipeline->cancel, tr_status_clone(status));
  return tr_next_failure(status);
}

// Saves or restores, for the ops that wait.
static void transfer(tr_pipeline_t *pipeline) {
  tr_lock(&pipeline->waitable.mutex);
  pipeline->is_transferring = true;
  tr_unlock(&pipeline->waitable.mutex);
  tr_next_t result = pipeline->restore.functions ? go_on_restoring(pipeline) : save(pipeline);
  tr_lock(&pipeline->waitable.mutex);
  pipeline->has_answer |= !tr_next_is_end(pipeline->answer);
  pipeline->transfer_result = result.is_pending ? NULL : &result;
  pipeline->is_woken = true;
  tr_waitable_wake_and_unlock(&pipeline->waitable);
  tr_lock(&pipeline->waitable.mutex);
  pipeline->transfer_result = NULL;
  pipeline->is_transferring = false;
  tr_waitable_wake_and_unlock(&pipeline->waitable);
  tr_next_drop(result);
}

// After an answer, the rest waits for another poll, so that the step that got it goes first.
static void run_poll(tr_work_t *work) {
  tr_pipeline_t *pipeline = TR_CONTAINER_OF(work, tr_pipeline_t, poll);
  pipeline->steps_left = STEPS_PER_POLL;
  bool must_transfer;
  bool works = begin_poll(pipeline, &must_transfer);
  if (must_transfer || pipeline->restore.functions) {
    if (must_transfer && !pipeline->running_count && !tr_cancel_has_fired(&pipeline->cancel)) transfer(pipeline);
    works = false;
  }
  bool has_answered = works && !tr_cancel_has_fired(&pipeline->cancel) && answer_if_wanted(pipeline);
  if (tr_cancel_has_fired(&pipeline->cancel)) {
    run_last_poll(pipeline);
    return;
  }
  for (tr_list_t *link = pipeline->prefetchers.next; works && !has_answered && link != &pipeline->prefetchers;
       link = link->next) {
    tr_iterator_t *iterator = TR_CONTAINER_OF(link, tr_iterator_t, link);
    iterator->kind->work_ahead(iterator);
  }
  tr_lock(&pipeline->waitable.mutex);
  bool has_more = !tr_list_is_empty(&pipeline->prefetchers) || waits_locked(pipeline, TR_CONSUMERS);
  bool goes_on = pipeline->is_active = pipeline->is_woken || pipeline->steps_left <= 0 || (has_answered && has_more);
  tr_unlock(&pipeline->waitable.mutex);
  if (goes_on) hand_over(work);
}

static tr_context_t context_like(const tr_context_t *model, tr_cancel_t *cancel) {
  return (tr_context_t){.step_id = model->step_id,
                        .device = model->device,
                        .device_name = model->device_name,
                        .resources = model->resources,
                        .cancel = cancel,
                        .max_shard_threads = model->max_shard_threads,
                        .call_depth = model->call_depth,
                        .holds = 1,
                        .fail = fail,
                        .finish = finish};
}

// `functions` and `packed` are NULL unless it is to be restored.
static tr_status_t create(const tr_context_t *context, tr_dataset_t *dataset, unsigned rewrites,
                          tr_functions_t *functions, const tr_tensor_t *packed, tr_pipeline_t **out_pipeline) {
  static const tr_class_t type = {"pipeline", close_pipeline};
  *out_pipeline = NULL;
  size_t name_size = strlen(context->device_name) + 1;
  tr_pipeline_t *pipeline = tr_alloc_array(1, sizeof *pipeline + name_size);
  if (!pipeline) return tr_out_of_memory();
  tr_waitable_init(&pipeline->waitable, &type);
  tr_list_init(&pipeline->prefetchers);
  pipeline->owner_count = 2;
  pipeline->dataset = tr_dataset_retain(dataset);
  pipeline->rewrites = rewrites;
  pipeline->restore.functions = (tr_functions_t *)tr_retain((tr_object_t *)functions);
  if (packed) tr_tensor_share(packed, &pipeline->packed);
  pipeline->poll = (tr_work_t){.run = run_poll, .hand_over = hand_over};
  pipeline->context = context_like(context, &pipeline->cancel);
  pipeline->context.device_name = memcpy(pipeline->device_name, context->device_name, name_size);
  pipeline->final_context = context_like(&pipeline->context, &context->device->stopping);
  tr_resources_retain(context->resources);
  tr_device_begin_background(context->device);
  tr_status_t status = tr_iterator_create_root(pipeline, dataset, rewrites, &pipeline->root);
  if (!status && !tr_cancel_watch(&context->device->stopping, &pipeline->watch, on_stopping))
    status = tr_cancel_reason(&context->device->stopping);
  if (status) {
    tr_release(&pipeline->waitable.object);
  } else {
    *out_pipeline = pipeline;
  }
  return status;
}

tr_status_t tr_pipeline_create(const tr_context_t *context, tr_dataset_t *dataset, unsigned rewrites,
                               tr_pipeline_t **out_pipeline) {
  return create(context, dataset, rewrites, NULL, NULL, out_pipeline);
}

static tr_attempt_result_t share_transfer_result(tr_waiting_op_t *op, const tr_next_t *result) {
  if (!result) return TR_BLOCKED;
  if (!result->element) return tr_waiting_op_finish(op, tr_status_clone(result->failure));
  tr_next_t copy = tr_next_sharing(result->element->items, result->element->count);
  ((tr_get_next_t *)op)->element = copy.element;
  return tr_waiting_op_finish(op, copy.failure);
}

static tr_attempt_result_t attempt(tr_waiting_op_t *op) {
  tr_pipeline_t *pipeline = (tr_pipeline_t *)op->waitable;
  pipeline->is_paused = false;
  if (tr_cancel_has_fired(&pipeline->cancel)) return tr_waiting_op_finish(op, tr_cancel_reason(&pipeline->cancel));
  if (op->wait_list == TRANSFERS) {
    pipeline->is_paused = pipeline->transfer_result && !waits_locked(pipeline, TR_CONSUMERS);
    return share_transfer_result(op, pipeline->transfer_result);
  }
  if (!pipeline->has_answer || pipeline->is_transferring) return TR_BLOCKED;
  pipeline->has_answer = false;
  tr_next_t next = tr_next_take(&pipeline->answer);
  ((tr_get_next_t *)op)->element = next.element;
  return tr_waiting_op_finish(op, next.failure);
}

static tr_status_t conclude(tr_waiting_op_t *op) {
  TR_AUTO_ELEMENT *element = ((tr_get_next_t *)op)->element;
  return ((tr_get_next_t *)op)->deliver(op->call, element);
}

static void end_op(tr_waiting_op_t *op, tr_status_t status) {
  tr_pipeline_t *pipeline = (tr_pipeline_t *)op->waitable;
  if (status && tr_cancel_has_fired(op->call->context->cancel)) {
    tr_lock(&pipeline->waitable.mutex);
    pipeline->is_paused = !waits_locked(pipeline, TR_CONSUMERS) && !waits_locked(pipeline, TRANSFERS);
    tr_unlock(&pipeline->waitable.mutex);
    wake(pipeline, true);
  }
  tr_pipeline_t *replaced = ((tr_get_next_t *)op)->replaced;
  if (replaced && status) replaced->replacement_count--;
  tr_release((tr_object_t *)replaced);
  tr_release(&pipeline->waitable.object);
  op->call->done(op->call, status);
}

static void wait_in(tr_pipeline_t *pipeline, tr_wait_list_t list, tr_call_t *call, tr_deliver_fn *deliver,
                    tr_pipeline_t *replaced) {
  static const tr_waiting_op_kind_t kind = {.attempt = attempt, .conclude = conclude};
  tr_get_next_t *op = call->scratch;
  *op = (tr_get_next_t){
      .op = {.kind = &kind, .call = call, .waitable = &pipeline->waitable, .wait_list = list, .done = end_op},
      .deliver = deliver,
      .replaced = (tr_pipeline_t *)tr_retain((tr_object_t *)replaced)};
  tr_retain(&pipeline->waitable.object);  // For the waitable,
  tr_retain(&pipeline->waitable.object);  // and for `done`.
  tr_waiting_op_submit(&op->op);
  wake(pipeline, true);
}

void tr_pipeline_get_next(tr_pipeline_t *pipeline, tr_call_t *call, tr_deliver_fn *deliver) {
  wait_in(pipeline, TR_CONSUMERS, call, deliver, NULL);
}

void tr_pipeline_run_own(tr_call_t *call, bool rewrites, tr_deliver_fn *deliver) {
  TR_AUTO_RESOURCE tr_dataset_t *dataset = NULL;
  TR_AUTO_RESOURCE tr_pipeline_t *pipeline = NULL;
  tr_status_t status = tr_dataset_create(call, &dataset);
  unsigned set = rewrites && !status ? tr_rewrites_of(tr_dataset_options(dataset->arguments->items)) : 0;
  if (!status) status = tr_pipeline_create(call->context, dataset, set, &pipeline);
  if (status) {
    call->done(call, status);
  } else {
    tr_pipeline_get_next(pipeline, call, deliver);
  }
}

void tr_pipeline_save(tr_pipeline_t *pipeline, tr_call_t *call, tr_deliver_fn *deliver) {
  wait_in(pipeline, TRANSFERS, call, deliver, NULL);
}

void tr_pipeline_restore(tr_pipeline_t *model, const tr_tensor_t *packed, tr_functions_t *functions, tr_call_t *call,
                         tr_deliver_fn *deliver) {
  TR_AUTO_RESOURCE tr_pipeline_t *pipeline = NULL;
  tr_status_t status = create(call->context, model->dataset, model->rewrites, functions, packed, &pipeline);
  if (status) {
    call->done(call, status);
  } else {
    model->replacement_count++;
    wait_in(pipeline, TRANSFERS, call, deliver, model);
  }
}

tr_restore_t *tr_pipeline_restore_in_progress(tr_pipeline_t *pipeline) {
  return pipeline->restore.functions ? &pipeline->restore : NULL;
}

bool tr_pipeline_is_being_replaced(const tr_pipeline_t *pipeline) { return pipeline->replacement_count > 0; }

tr_context_t *tr_pipeline_context(tr_pipeline_t *pipeline) { return &pipeline->context; }

void tr_pipeline_fail(tr_pipeline_t *pipeline, tr_status_t status) { tr_cancel_fire(&pipeline->cancel, status); }

tr_random_states_t *tr_pipeline_random_states(tr_pipeline_t *pipeline) { return &pipeline->random_states; }

bool tr_pipeline_may_go_on(tr_pipeline_t *pipeline) { return pipeline->steps_left > 0 && pipeline->steps_left--; }

void tr_pipeline_add_prefetcher(tr_pipeline_t *pipeline, tr_iterator_t *iterator) {
  tr_list_append(&pipeline->prefetchers, &iterator->link);
}

void tr_background_work_begin(tr_background_work_t *background, tr_pipeline_t *pipeline) {
  tr_retain(&background->object);
  background->pipeline = pipeline;
  background->is_running = true;
  pipeline->running_count++;
  tr_context_hold(&pipeline->context);
}

void tr_background_work_end(tr_background_work_t *background) {
  tr_pipeline_t *pipeline = background->pipeline;
  tr_release((tr_object_t *)background->period);
  background->is_running = false;
  pipeline->running_count--;
  tr_release(&background->object);
  wake(pipeline, false);
  tr_context_release(&pipeline->context, TR_OK);
}

static void destroy_period(tr_object_t *object) {
  tr_cancel_deinit(&((active_period_t *)object)->cancel);
  tr_free(object);
}

tr_context_t *tr_background_work_take_context(tr_background_work_t *background, tr_background_lifetime_t lifetime) {
  static const tr_class_t type = {"active period", destroy_period};
  tr_pipeline_t *pipeline = background->pipeline;
  if (lifetime == TR_UNTIL_STOPPED) return &pipeline->final_context;
  if (lifetime == TR_UNTIL_CLOSED || tr_cancel_has_fired(&pipeline->cancel)) return &pipeline->context;
  if (!pipeline->period) {
    if (!(pipeline->period = TR_NEW(active_period_t))) return NULL;
    tr_object_init(&pipeline->period->object, &type);
    pipeline->period->context = context_like(&pipeline->context, &pipeline->period->cancel);
  }
  background->period = (active_period_t *)tr_retain(&pipeline->period->object);
  return &background->period->context;
}

bool tr_background_work_postpone(tr_background_work_t *background, void (*restart)(tr_background_work_t *background)) {
  tr_pipeline_t *pipeline = background->pipeline;
  if (!background->period || !tr_cancel_has_fired(&background->period->cancel)) return false;
  tr_release(&background->period->object);
  background->period = NULL;
  background->restart = restart;
  tr_context_hold(&pipeline->context);  // Once the work is listed, it may end at any moment.
  tr_lock(&pipeline->waitable.mutex);
  bool is_put_off = !tr_cancel_has_fired(&pipeline->cancel);
  if (is_put_off) {
    background->next_paused = pipeline->paused_work;
    pipeline->paused_work = background;
  }
  tr_unlock(&pipeline->waitable.mutex);
  wake(pipeline, false);
  tr_context_release(&pipeline->context, TR_OK);
  return is_put_off;
}
