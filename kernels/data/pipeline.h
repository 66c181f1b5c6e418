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
// pipeline.c and iterator.c call each other: a poll drives the iterators, and they start background work.
#pragma once

#include "kernels/common/waitable.h"
#include "kernels/data/dataset.h"
#include "kernels/random/scope.h"

// Reference-counted. Releasing the last reference cancels its background work, and it is freed once that has ended.
typedef struct tr_pipeline tr_pipeline_t;

// It takes the device, the resources and the limits from `context`. `rewrites` is a set of tr_rewrite_t.
tr_status_t tr_pipeline_create(const tr_context_t *context, tr_dataset_t *dataset, unsigned rewrites,
                               tr_pipeline_t **out_pipeline);

// The scratch space of a kernel that calls tr_pipeline_get_next.
typedef struct {
  tr_waiting_op_t op;
  tr_element_t *element;
  tr_status_t (*deliver)(tr_call_t *call, tr_element_t *element);
} tr_get_next_t;

// Waits for the next element, and completes the call with `deliver`, which may move from it. It is NULL at the end.
void tr_pipeline_get_next(tr_pipeline_t *pipeline, tr_call_t *call,
                          tr_status_t (*deliver)(tr_call_t *call, tr_element_t *element));

// Functions for iterators.

tr_context_t *tr_pipeline_context(tr_pipeline_t *pipeline);
tr_random_states_t *tr_pipeline_random_states(tr_pipeline_t *pipeline);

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
