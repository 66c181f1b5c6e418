// Instantiates the function of a call that has missed the cache.
//
// A function that stays on this task is compiled at once. For one that spans tasks, each of those tasks is first asked
// which protocol it speaks, unless that is known. Then the graph is split, and each part is registered with its task.
#pragma once

#include "services/eager/call.h"

// The caller owns this, and keeps it and the call alive until `done` starts.
typedef struct tr_instantiation {
  const tr_eager_call_t *call;

  // Consumes `status`, and the reference to `function`. On failure, `function` is NULL.
  void (*done)(struct tr_instantiation *instantiation, tr_status_t status, tr_eager_function_t *function);
} tr_instantiation_t;

// Never blocks: the work is done on the host streams. Adds the function to the context's cache, and calls `done`
// exactly once, on any thread, perhaps before it returns.
void tr_instantiation_start(tr_instantiation_t *instantiation);
