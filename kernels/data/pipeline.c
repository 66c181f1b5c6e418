#include "kernels/data/pipeline.h"

#include "base/alloc.h"
#include "kernels/data/iterator.h"

// A poll may take enough steps to reach the bottom of any dataset, so that each poll makes progress.
enum { STEPS_PER_POLL = 2 * TR_MAX_DATASET_DEPTH };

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

  // Only the running poll uses `root`, `prefetchers`, `steps_left` and `period`.
  tr_iterator_t *root;
  tr_list_t prefetchers;
  int steps_left;
  active_period_t *period;  // NULL until background work needs one.

  // Guarded by the waitable.
  tr_next_t answer;
  bool has_answer;
  bool is_active;  // A poll is on its way or running. It stays set after the last one.
  bool is_woken;   // Something has happened since that poll began.
  bool is_paused;
  tr_background_work_t *paused_work;

  char device_name[];
};

static void release_owner(tr_pipeline_t *pipeline) {
  if (--pipeline->owner_count) return;
  tr_next_drop(pipeline->answer);
  tr_random_states_deinit(&pipeline->random_states);
  tr_cancel_deinit(&pipeline->cancel);
  tr_free(pipeline);
}

static void hand_over(tr_work_t *work) {
  tr_streams_submit(TR_CONTAINER_OF(work, tr_pipeline_t, poll)->context.device->streams, work);
}

// A poll that no step waits for must not hold up the step that is on this thread.
static void wake(tr_pipeline_t *pipeline, bool is_in_step) {
  tr_lock(&pipeline->waitable.mutex);
  bool was_active = pipeline->is_active;
  pipeline->is_active = pipeline->is_woken = true;
  bool may_stay = !is_in_step || !tr_list_is_empty(&pipeline->waitable.wait_lists[TR_CONSUMERS]);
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
static bool begin_poll(tr_pipeline_t *pipeline) {
  tr_lock(&pipeline->waitable.mutex);
  pipeline->is_woken = false;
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
  begin_poll(pipeline);
  end_period(pipeline);
  tr_iterator_destroy(pipeline->root);
  tr_lock(&pipeline->waitable.mutex);
  tr_waitable_wake_and_unlock(&pipeline->waitable);
  tr_context_release(&pipeline->context, TR_OK);
}

// A root that works ahead keeps an answer ready, so that a step can take it without waiting for a poll.
static bool answer_if_wanted(tr_pipeline_t *pipeline) {
  tr_lock(&pipeline->waitable.mutex);
  bool is_wanted = !pipeline->has_answer && (!tr_list_is_empty(&pipeline->waitable.wait_lists[TR_CONSUMERS]) ||
                                             pipeline->root->dataset->spec->kind->work_ahead);
  tr_unlock(&pipeline->waitable.mutex);
  tr_next_t next = is_wanted ? tr_iterator_next(pipeline->root) : TR_PENDING;
  if (next.is_pending) return false;
  tr_lock(&pipeline->waitable.mutex);
  pipeline->answer = next;
  pipeline->has_answer = true;
  tr_waitable_wake_and_unlock(&pipeline->waitable);
  return true;
}

// After an answer, the rest waits for another poll, so that the step that got it goes first.
static void run_poll(tr_work_t *work) {
  tr_pipeline_t *pipeline = TR_CONTAINER_OF(work, tr_pipeline_t, poll);
  pipeline->steps_left = STEPS_PER_POLL;
  bool works = begin_poll(pipeline);
  bool has_answered = works && !tr_cancel_has_fired(&pipeline->cancel) && answer_if_wanted(pipeline);
  if (tr_cancel_has_fired(&pipeline->cancel)) {
    run_last_poll(pipeline);
    return;
  }
  for (tr_list_t *link = pipeline->prefetchers.next; works && !has_answered && link != &pipeline->prefetchers;
       link = link->next) {
    tr_iterator_t *iterator = TR_CONTAINER_OF(link, tr_iterator_t, link);
    iterator->dataset->spec->kind->work_ahead(iterator);
  }
  tr_lock(&pipeline->waitable.mutex);
  bool has_more =
      !tr_list_is_empty(&pipeline->prefetchers) || !tr_list_is_empty(&pipeline->waitable.wait_lists[TR_CONSUMERS]);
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

tr_status_t tr_pipeline_create(const tr_context_t *context, tr_dataset_t *dataset, unsigned rewrites,
                               tr_pipeline_t **out_pipeline) {
  static const tr_class_t type = {"pipeline", close_pipeline};
  *out_pipeline = NULL;
  size_t name_size = strlen(context->device_name) + 1;
  tr_pipeline_t *pipeline = tr_alloc_array(1, sizeof *pipeline + name_size);
  if (!pipeline) return tr_out_of_memory();
  tr_waitable_init(&pipeline->waitable, &type);
  tr_list_init(&pipeline->prefetchers);
  pipeline->owner_count = 2;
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

static tr_attempt_result_t attempt(tr_waiting_op_t *op) {
  tr_pipeline_t *pipeline = (tr_pipeline_t *)op->waitable;
  pipeline->is_paused = false;
  if (tr_cancel_has_fired(&pipeline->cancel)) return tr_waiting_op_finish(op, tr_cancel_reason(&pipeline->cancel));
  if (!pipeline->has_answer) return TR_BLOCKED;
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
    pipeline->is_paused = tr_list_is_empty(&pipeline->waitable.wait_lists[TR_CONSUMERS]);
    tr_unlock(&pipeline->waitable.mutex);
    wake(pipeline, true);
  }
  tr_release(&pipeline->waitable.object);
  op->call->done(op->call, status);
}

void tr_pipeline_get_next(tr_pipeline_t *pipeline, tr_call_t *call,
                          tr_status_t (*deliver)(tr_call_t *call, tr_element_t *element)) {
  static const tr_waiting_op_kind_t kind = {.attempt = attempt, .conclude = conclude};
  tr_get_next_t *op = call->scratch;
  *op = (tr_get_next_t){
      .op = {.kind = &kind, .call = call, .waitable = &pipeline->waitable, .wait_list = TR_CONSUMERS, .done = end_op},
      .deliver = deliver};
  tr_retain(&pipeline->waitable.object);  // For the waitable,
  tr_retain(&pipeline->waitable.object);  // and for `done`.
  tr_waiting_op_submit(&op->op);
  wake(pipeline, true);
}

tr_context_t *tr_pipeline_context(tr_pipeline_t *pipeline) { return &pipeline->context; }

tr_random_states_t *tr_pipeline_random_states(tr_pipeline_t *pipeline) { return &pipeline->random_states; }

bool tr_pipeline_may_go_on(tr_pipeline_t *pipeline) { return pipeline->steps_left > 0 && pipeline->steps_left--; }

void tr_pipeline_add_prefetcher(tr_pipeline_t *pipeline, tr_iterator_t *iterator) {
  tr_list_append(&pipeline->prefetchers, &iterator->link);
}

void tr_background_work_begin(tr_background_work_t *background, tr_pipeline_t *pipeline) {
  tr_retain(&background->object);
  background->pipeline = pipeline;
  background->is_running = true;
  tr_context_hold(&pipeline->context);
}

void tr_background_work_end(tr_background_work_t *background) {
  tr_pipeline_t *pipeline = background->pipeline;
  tr_release((tr_object_t *)background->period);
  background->is_running = false;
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
