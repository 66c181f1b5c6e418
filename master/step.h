// A step as the master sees it: one run of a prepared graph on all its tasks. It is counted and thread-safe. Release it
// with no lock held.
//
// A client takes part through run calls (master/run_call.h). The first failure from anywhere aborts the step on every
// task, and is what the client gets. That may be a task's error, a lost link, a cancel, a deadline or the session's
// end. Tasks do not pass errors to each other, so the first failure is the root cause. If it is about a task, its
// origin names that task.
#pragma once

#include "master/run_call.h"

typedef struct tr_step tr_step_t;

static inline void tr_step_release(tr_step_t **step) { tr_release((tr_object_t *)*step); }
#define TR_AUTO_STEP TR_CLEANUP(tr_step_release) tr_step_t

uint64_t tr_step_id(const tr_step_t *step);
const tr_prepared_graph_t *tr_step_prepared_graph(const tr_step_t *step);

// Adds a run call to the step. The first call waits for the graph's preparation. This never blocks, and calls `done`
// exactly once, on any thread, perhaps before it returns.
void tr_step_run(tr_step_t *step, tr_run_call_t *call);
