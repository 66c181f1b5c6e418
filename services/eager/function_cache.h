// A routine is what an op or a function becomes for one set of attrs and one placement of its inputs. A context keeps
// those that it has used last, and all whose kernels hold state. Counted, and immutable once it is ready.
#pragma once

#include "master/prepared_graph.h"
#include "services/eager/operation.h"

enum { TR_MAX_ROUTINES = 4096 };  // For each context, besides those that hold state.

typedef struct {
  int32_t task;   // That keeps it.
  int32_t fetch;  // Of the program, unless that task is a stock one.
} tr_result_t;

// A function's part on a stock task, which is registered there as a function of its own.
typedef struct {
  int32_t task;
  const char *name;
  tr_ints_t operands;
  tr_ints_t results;
} tr_component_t;

typedef struct tr_routine {
  tr_object_t object;
  tr_arena_t arena;
  tr_str_t key;
  uint64_t serial;
  tr_view_t *view;
  tr_master_t *master;
  int32_t result_count;
  bool holds_state;  // Compiling it again would lose something.

  tr_functions_t *functions;         // Optional: those that the partition calls at run time.
  tr_worker_partition_t *partition;  // If all of it runs on this task. Otherwise:
  tr_session_t *session;             // On this task's master, for this routine alone.
  tr_prepared_graph_t *program;      // Its parts on Tryst tasks. The feeds are the operands, and then the op's id.
  TR_VECTOR(tr_component_t) components;
  tr_result_t *results;

  tr_entry_t entry;  // These two are guarded by the context's mutex.
  tr_list_t place_by_use;
} tr_routine_t;

// An empty one for the call. NULL if there is no memory.
tr_routine_t *tr_routine_create(const tr_eager_call_t *call);

// Gives the call a new routine, adds that to its context, and goes on with tr_eager_call_run.
void tr_routine_prepare(tr_eager_call_t *call);

// A new reference, or NULL.
tr_routine_t *tr_routine_find(tr_eager_context_t *context, const tr_view_t *view, tr_str_t key);

// If another call has added the same routine meanwhile, the reference in `*routine` is exchanged for one to that.
void tr_routine_add(tr_eager_context_t *context, tr_routine_t **routine);

// Calls that use a routine go on when it is dropped.
void tr_routine_drop(tr_eager_context_t *context, tr_routine_t *routine);
void tr_routines_drop_function(tr_eager_context_t *context, uint64_t serial);

// After a new view, or all once the context is closed.
void tr_routines_drop_outdated(tr_eager_context_t *context);
