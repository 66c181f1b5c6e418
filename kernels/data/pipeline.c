#include "kernels/data/pipeline.h"

#include "base/alloc.h"
#include "kernels/data/iterator.h"

// Enough to get to the bottom of any dataset, so that each turn makes progress.
enum { STEPS_PER_TURN = 2 * TR_MAX_DATASET_DEPTH };

// The time between two pauses. Counted by the pipeline, and by the jobs that use its context.
typedef struct tr_shift {
  tr_object_t object;
  tr_context_t context;
  tr_cancel_t cancel;
} shift_t;

struct tr_pipeline {
  tr_waitable_t monitor;
  atomic_int lives;            // One for the monitor's references, and one for the context's holds.
  tr_context_t context;        // Held by the iterators and by each job.
  tr_context_t final_context;  // For the jobs that outlast `cancel`.
  tr_random_states_t random_states;
  tr_cancel_t cancel;
  tr_watch_t watch;  // On the device's `stopping`.
  tr_work_t turn;

  // For whoever takes the turn.
  tr_iterator_t *root;
  tr_list_t eager;
  int steps_left;
  shift_t *shift;  // NULL until a job needs one.

  // Guarded by the monitor.
  tr_next_t answer;
  bool has_answer;
  bool is_active;  // A turn is on its way or running. It stays set after the last one.
  bool is_woken;   // Something has happened since that turn began.
  bool is_paused;
  tr_job_t *paused_jobs;

  char device_name[];
};

static void lose_life(tr_pipeline_t *pipeline) {
  if (--pipeline->lives) return;
  tr_next_drop(pipeline->answer);
  tr_random_states_deinit(&pipeline->random_states);
  tr_cancel_deinit(&pipeline->cancel);
  tr_free(pipeline);
}

static void hand_over(tr_work_t *work) {
  tr_streams_submit(TR_CONTAINER_OF(work, tr_pipeline_t, turn)->context.device->streams, work);
}

// A turn that no step waits for must not hold up the step that is on this thread.
static void wake(tr_pipeline_t *pipeline, bool is_in_step) {
  tr_lock(&pipeline->monitor.mutex);
  bool was_active = pipeline->is_active;
  pipeline->is_active = pipeline->is_woken = true;
  bool may_stay = !is_in_step || !tr_list_is_empty(&pipeline->monitor.lines[TR_CONSUMERS]);
  tr_unlock(&pipeline->monitor.mutex);
  if (was_active) return;
  if (may_stay && tr_streams_are_current(pipeline->context.device->streams)) {
    tr_defer(&pipeline->turn);
  } else {
    hand_over(&pipeline->turn);
  }
}

static void close_pipeline(tr_object_t *object) {
  tr_pipeline_t *pipeline = (tr_pipeline_t *)object;
  tr_cancel_fire(&pipeline->cancel, tr_error(TR_CANCELLED, "the iterator is no longer in use"));
  wake(pipeline, true);
  lose_life(pipeline);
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
  lose_life(TR_CONTAINER_OF(context, tr_pipeline_t, context));
  tr_device_end_background(device);
}

static void end_shift(tr_pipeline_t *pipeline) {
  if (!pipeline->shift) return;
  tr_cancel_fire(&pipeline->shift->cancel, tr_error(TR_CANCELLED, "no step waits for the iterator"));
  tr_release(&pipeline->shift->object);
  pipeline->shift = NULL;
}

// Pauses, or resumes and returns true. A closed pipeline resumes, so that its jobs can end.
static bool begin_turn(tr_pipeline_t *pipeline) {
  tr_lock(&pipeline->monitor.mutex);
  pipeline->is_woken = false;
  bool is_paused = pipeline->is_paused && !tr_cancel_has_fired(&pipeline->cancel);
  tr_job_t *job = is_paused ? NULL : pipeline->paused_jobs;
  if (job) pipeline->paused_jobs = NULL;
  tr_unlock(&pipeline->monitor.mutex);
  if (is_paused) end_shift(pipeline);
  for (tr_job_t *next; job; job = next) {
    next = job->next_paused;
    job->restart(job);
  }
  return !is_paused;
}

static void take_last_turn(tr_pipeline_t *pipeline) {
  tr_cancel_unwatch(&pipeline->context.device->stopping, &pipeline->watch);
  begin_turn(pipeline);
  end_shift(pipeline);
  tr_iterator_destroy(pipeline->root);
  tr_lock(&pipeline->monitor.mutex);
  tr_waitable_wake_and_unlock(&pipeline->monitor);
  tr_context_release(&pipeline->context, TR_OK);
}

// A root that works ahead keeps an answer ready, so that a step can take it without waiting for a turn.
static bool answer_if_wanted(tr_pipeline_t *pipeline) {
  tr_lock(&pipeline->monitor.mutex);
  bool is_wanted = !pipeline->has_answer && (!tr_list_is_empty(&pipeline->monitor.lines[TR_CONSUMERS]) ||
                                             pipeline->root->dataset->recipe->kind->work_ahead);
  tr_unlock(&pipeline->monitor.mutex);
  tr_next_t next = is_wanted ? tr_iterator_next(pipeline->root) : TR_PENDING;
  if (next.is_pending) return false;
  tr_lock(&pipeline->monitor.mutex);
  pipeline->answer = next;
  pipeline->has_answer = true;
  tr_waitable_wake_and_unlock(&pipeline->monitor);
  return true;
}

// After an answer, the rest waits for another turn, so that the step that got it goes first.
static void take_turn(tr_work_t *work) {
  tr_pipeline_t *pipeline = TR_CONTAINER_OF(work, tr_pipeline_t, turn);
  pipeline->steps_left = STEPS_PER_TURN;
  bool works = begin_turn(pipeline);
  bool has_answered = works && !tr_cancel_has_fired(&pipeline->cancel) && answer_if_wanted(pipeline);
  if (tr_cancel_has_fired(&pipeline->cancel)) {
    take_last_turn(pipeline);
    return;
  }
  for (tr_list_t *link = pipeline->eager.next; works && !has_answered && link != &pipeline->eager; link = link->next) {
    tr_iterator_t *iterator = TR_CONTAINER_OF(link, tr_iterator_t, link);
    iterator->dataset->recipe->kind->work_ahead(iterator);
  }
  tr_lock(&pipeline->monitor.mutex);
  bool has_more = !tr_list_is_empty(&pipeline->eager) || !tr_list_is_empty(&pipeline->monitor.lines[TR_CONSUMERS]);
  bool goes_on = pipeline->is_active = pipeline->is_woken || pipeline->steps_left <= 0 || (has_answered && has_more);
  tr_unlock(&pipeline->monitor.mutex);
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
  tr_waitable_init(&pipeline->monitor, &type);
  tr_list_init(&pipeline->eager);
  pipeline->lives = 2;
  pipeline->turn = (tr_work_t){.run = take_turn, .hand_over = hand_over};
  pipeline->context = context_like(context, &pipeline->cancel);
  pipeline->context.device_name = memcpy(pipeline->device_name, context->device_name, name_size);
  pipeline->final_context = context_like(&pipeline->context, &context->device->stopping);
  tr_resources_retain(context->resources);
  tr_device_begin_background(context->device);
  tr_status_t status = tr_iterator_create_root(pipeline, dataset, rewrites, &pipeline->root);
  if (!status && !tr_cancel_watch(&context->device->stopping, &pipeline->watch, on_stopping))
    status = tr_cancel_reason(&context->device->stopping);
  if (status) {
    tr_release(&pipeline->monitor.object);
  } else {
    *out_pipeline = pipeline;
  }
  return status;
}

static tr_attempt_result_t attempt(tr_waiting_op_t *request) {
  tr_pipeline_t *pipeline = (tr_pipeline_t *)request->monitor;
  pipeline->is_paused = false;
  if (tr_cancel_has_fired(&pipeline->cancel)) return tr_waiting_op_finish(request, tr_cancel_reason(&pipeline->cancel));
  if (!pipeline->has_answer) return TR_BLOCKED;
  pipeline->has_answer = false;
  tr_next_t next = tr_next_take(&pipeline->answer);
  ((tr_pipeline_request_t *)request)->element = next.element;
  return tr_waiting_op_finish(request, next.failure);
}

static tr_status_t conclude(tr_waiting_op_t *request) {
  TR_AUTO_ELEMENT *element = ((tr_pipeline_request_t *)request)->element;
  return ((tr_pipeline_request_t *)request)->deliver(request->call, element);
}

static void end_request(tr_waiting_op_t *request, tr_status_t status) {
  tr_pipeline_t *pipeline = (tr_pipeline_t *)request->monitor;
  if (status && tr_cancel_has_fired(request->call->context->cancel)) {
    tr_lock(&pipeline->monitor.mutex);
    pipeline->is_paused = tr_list_is_empty(&pipeline->monitor.lines[TR_CONSUMERS]);
    tr_unlock(&pipeline->monitor.mutex);
    wake(pipeline, true);
  }
  tr_release(&pipeline->monitor.object);
  request->call->done(request->call, status);
}

void tr_pipeline_request(tr_pipeline_t *pipeline, tr_call_t *call,
                         tr_status_t (*deliver)(tr_call_t *call, tr_element_t *element)) {
  static const tr_waiting_op_kind_t kind = {.attempt = attempt, .conclude = conclude};
  tr_pipeline_request_t *request = call->scratch;
  *request = (tr_pipeline_request_t){.request = {.kind = &kind,
                                                 .call = call,
                                                 .monitor = &pipeline->monitor,
                                                 .line = TR_CONSUMERS,
                                                 .done = end_request},
                                     .deliver = deliver};
  tr_retain(&pipeline->monitor.object);  // For the monitor,
  tr_retain(&pipeline->monitor.object);  // and for `done`.
  tr_waiting_op_submit(&request->request);
  wake(pipeline, true);
}

tr_context_t *tr_pipeline_context(tr_pipeline_t *pipeline) { return &pipeline->context; }

tr_random_states_t *tr_pipeline_random_states(tr_pipeline_t *pipeline) { return &pipeline->random_states; }

bool tr_pipeline_may_go_on(tr_pipeline_t *pipeline) { return pipeline->steps_left > 0 && pipeline->steps_left--; }

void tr_pipeline_add_eager(tr_pipeline_t *pipeline, tr_iterator_t *iterator) {
  tr_list_append(&pipeline->eager, &iterator->link);
}

void tr_job_begin(tr_job_t *job, tr_pipeline_t *pipeline) {
  tr_retain(&job->object);
  job->pipeline = pipeline;
  job->is_running = true;
  tr_context_hold(&pipeline->context);
}

void tr_job_end(tr_job_t *job) {
  tr_pipeline_t *pipeline = job->pipeline;
  tr_release((tr_object_t *)job->shift);
  job->is_running = false;
  tr_release(&job->object);
  wake(pipeline, false);
  tr_context_release(&pipeline->context, TR_OK);
}

static void destroy_shift(tr_object_t *object) {
  tr_cancel_deinit(&((shift_t *)object)->cancel);
  tr_free(object);
}

tr_context_t *tr_job_take_context(tr_job_t *job, tr_job_lifetime_t lifetime) {
  static const tr_class_t type = {"shift", destroy_shift};
  tr_pipeline_t *pipeline = job->pipeline;
  if (lifetime == TR_UNTIL_STOPPED) return &pipeline->final_context;
  if (lifetime == TR_UNTIL_CLOSED || tr_cancel_has_fired(&pipeline->cancel)) return &pipeline->context;
  if (!pipeline->shift) {
    if (!(pipeline->shift = TR_NEW(shift_t))) return NULL;
    tr_object_init(&pipeline->shift->object, &type);
    pipeline->shift->context = context_like(&pipeline->context, &pipeline->shift->cancel);
  }
  job->shift = (shift_t *)tr_retain(&pipeline->shift->object);
  return &job->shift->context;
}

bool tr_job_put_off(tr_job_t *job, void (*restart)(tr_job_t *job)) {
  tr_pipeline_t *pipeline = job->pipeline;
  if (!job->shift || !tr_cancel_has_fired(&job->shift->cancel)) return false;
  tr_release(&job->shift->object);
  job->shift = NULL;
  job->restart = restart;
  tr_context_hold(&pipeline->context);  // Once the job is listed, it may end at any moment.
  tr_lock(&pipeline->monitor.mutex);
  bool is_put_off = !tr_cancel_has_fired(&pipeline->cancel);
  if (is_put_off) {
    job->next_paused = pipeline->paused_jobs;
    pipeline->paused_jobs = job;
  }
  tr_unlock(&pipeline->monitor.mutex);
  wake(pipeline, false);
  tr_context_release(&pipeline->context, TR_OK);
  return is_put_off;
}
