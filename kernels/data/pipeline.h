// One pass over a dataset: a tree of iterators, and the work that drives them.
//
// One thread at a time runs a pipeline's iterators, so they need no locks. They never wait. An iterator that needs a
// function's result or a file's bytes starts a background, keeps what it has so far, and answers "pending"; when the
// background ends the pipeline asks again from the root. Backgrounds belong to the pipeline and not to a step, so a
// step that is cancelled while it waits loses no element. If no other step waits, the pipeline pauses until one does.
// Its pure functions are then interrupted, and begin again later. Other functions run to their end, so that no side
// effect is repeated.
#pragma once

#include "kernels/common/waitable.h"
#include "kernels/data/dataset.h"
#include "kernels/random/scope.h"

// Counted. With its last reference it cancels its backgrounds, and goes away once they have ended.
typedef struct tr_pipeline tr_pipeline_t;

// It takes the device, the resources and the limits from `context`. `rewrites` is a set of tr_rewrite_t.
tr_status_t tr_pipeline_create(const tr_context_t *context, tr_dataset_t *dataset, unsigned rewrites,
                               tr_pipeline_t **out_pipeline);

// A kernel's scratch space.
typedef struct {
  tr_waiting_op_t op;
  tr_element_t *element;
  tr_status_t (*deliver)(tr_call_t *call, tr_element_t *element);
} tr_get_next_t;

// Waits for the next element, and completes the call with `deliver`, which may move from it. It is NULL at the end.
void tr_pipeline_get_next(tr_pipeline_t *pipeline, tr_call_t *call,
                          tr_status_t (*deliver)(tr_call_t *call, tr_element_t *element));

// The rest is for iterators.

tr_context_t *tr_pipeline_context(tr_pipeline_t *pipeline);
tr_random_states_t *tr_pipeline_random_states(tr_pipeline_t *pipeline);

// Takes one step from the present poll. If there is none left, answer "pending": another poll follows.
bool tr_pipeline_may_go_on(tr_pipeline_t *pipeline);

// The pipeline calls its kind's `work_ahead` until it is unlinked.
void tr_pipeline_add_prefetcher(tr_pipeline_t *pipeline, tr_iterator_t *iterator);

// The head of work that runs beside the pipeline. Its iterator may be destroyed meanwhile, so it is counted.
typedef struct tr_background_work {
  tr_object_t object;
  tr_pipeline_t *pipeline;
  atomic_bool is_running;  // While it is set, the iterator must leave the background's other fields alone.

  struct tr_active_period *period;  // These three are private to the pipeline.
  struct tr_background_work *next_paused;
  void (*restart)(struct tr_background_work *background);
} tr_background_work_t;

void tr_background_work_begin(tr_background_work_t *background, tr_pipeline_t *pipeline);
void tr_background_work_end(tr_background_work_t *background);

// What cancels a background: a pause of its pipeline, the pipeline's end, or only the task's.
typedef enum { TR_UNTIL_PAUSED, TR_UNTIL_CLOSED, TR_UNTIL_STOPPED } tr_background_lifetime_t;

// Within a poll: a context for a background that has begun. NULL if there is no memory.
tr_context_t *tr_background_work_take_context(tr_background_work_t *background, tr_background_lifetime_t lifetime);

// For such a background when it has failed. If a pause has cancelled it, this returns true, and a later poll calls
// `restart`.
bool tr_background_work_postpone(tr_background_work_t *background, void (*restart)(tr_background_work_t *background));
