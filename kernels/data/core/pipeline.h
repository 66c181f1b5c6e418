// A pipeline is one pass over a dataset: a tree of iterators, and the work that drives them.
//
// The pipeline polls its iterators, starting from the root. Only one poll runs at a time, so iterators need no locks.
// They never wait. An iterator that needs a function's result or a file's bytes starts background work, keeps what it
// has so far, and answers "pending". When the background work ends, the pipeline polls again.
//
// Background work belongs to the pipeline and not to a step, so a step that is cancelled while it waits loses no
// element. If no other step is waiting, the pipeline then pauses until one does. A pause interrupts pure functions,
// which start again later. Other functions run to their end, so that no side effect is repeated.
//
// pipeline.c, iterator.c, saving.c and window.c call each other: a poll drives and saves the iterators, and they start
// background work.
#pragma once

#include "kernels/common/waitable.h"
#include "kernels/data/core/dataset.h"
#include "kernels/random/scope.h"

// It takes the device, the resources and the limits from `context`. `rewrites` is a set of tr_rewrite_t. A pipeline is
// reference-counted. Releasing the last reference cancels its background work, and it is freed once that has ended.
tr_status_t tr_pipeline_create(const tr_context_t *context, tr_dataset_t *dataset, unsigned rewrites,
                               tr_pipeline_t **out_pipeline);

// Gives a call the element that it has waited for, and may move from that. It is NULL at the end.
typedef tr_status_t tr_deliver_fn(tr_call_t *call, tr_element_t *element);

// The scratch space of a kernel that waits for a pipeline.
typedef struct {
  tr_waiting_op_t op;
  tr_element_t *element;
  tr_deliver_fn *deliver;
  tr_pipeline_t *replaced;  // Only in a restore.
} tr_get_next_t;

// Waits for the next element, and completes the call with `deliver`.
void tr_pipeline_get_next(tr_pipeline_t *pipeline, tr_call_t *call, tr_deliver_fn *deliver);

// For an op that consumes a dataset. The call's own kind makes a dataset of its inputs, and `deliver` gets the first
// element of that. If it `rewrites`, the options of the first input apply.
void tr_pipeline_run_own(tr_call_t *call, bool rewrites, tr_deliver_fn *deliver);

// Waits until no background work is running, and then delivers the packed state as an element of one tensor. The
// pipeline pauses after a save or a restore, so that the state which its functions change can be saved to match.
void tr_pipeline_save(tr_pipeline_t *pipeline, tr_call_t *call, tr_deliver_fn *deliver);

// Makes a pipeline over the dataset of `model`, and delivers the end once that has been restored from `packed`. Until
// then, only `deliver` may use it, which finds it with tr_pipeline_awaited. `functions` imports graphs.
void tr_pipeline_restore(tr_pipeline_t *model, const tr_tensor_t *packed, tr_functions_t *functions, tr_call_t *call,
                         tr_deliver_fn *deliver);

static inline tr_pipeline_t *tr_pipeline_awaited(const tr_call_t *call) {
  return (tr_pipeline_t *)((const tr_get_next_t *)call->scratch)->op.waitable;
}

// Functions for iterators.

tr_context_t *tr_pipeline_context(tr_pipeline_t *pipeline);
tr_random_states_t *tr_pipeline_random_states(tr_pipeline_t *pipeline);

// Fails all later requests, for an iterator that has lost an element. Consumes `status`.
void tr_pipeline_fail(tr_pipeline_t *pipeline, tr_status_t status);

// NULL unless the pipeline is being restored.
struct tr_restore *tr_pipeline_restore_in_progress(tr_pipeline_t *pipeline);

// Whether a restore is about to take its place. It may still be working ahead, but must not use up shared seeds.
bool tr_pipeline_is_being_replaced(const tr_pipeline_t *pipeline);

// Uses up one of the steps that the current poll may take. If this returns false, the iterator must answer "pending",
// and another poll follows.
bool tr_pipeline_may_go_on(tr_pipeline_t *pipeline);

// Makes the pipeline call the `work_ahead` function of the iterator's kind, until the iterator is unlinked.
void tr_pipeline_add_prefetcher(tr_pipeline_t *pipeline, tr_iterator_t *iterator);

// The first member of work that runs outside the polls. It is reference-counted, because its iterator may be destroyed
// while it runs.
typedef struct tr_background_work {
  tr_object_t object;
  tr_pipeline_t *pipeline;
  atomic_bool is_running;  // While this is set, the iterator must not touch the work's other fields.

  // `period`, `next_paused` and `restart` are private to the pipeline.
  struct tr_active_period *period;
  struct tr_background_work *next_paused;
  void (*restart)(struct tr_background_work *background);
} tr_background_work_t;

void tr_background_work_begin(tr_background_work_t *background, tr_pipeline_t *pipeline);
void tr_background_work_end(tr_background_work_t *background);

// What cancels background work: a pause of its pipeline, the end of the pipeline, or only the stopping of the task.
typedef enum { TR_UNTIL_PAUSED, TR_UNTIL_CLOSED, TR_UNTIL_STOPPED } tr_background_lifetime_t;

// Returns a context for background work that has begun, or NULL if there is no memory. Call it during a poll.
tr_context_t *tr_background_work_take_context(tr_background_work_t *background, tr_background_lifetime_t lifetime);

// Call this when work that has taken a context fails. If the cause was a pause, this returns true, and a later poll
// calls `restart`.
bool tr_background_work_postpone(tr_background_work_t *background, void (*restart)(tr_background_work_t *background));
