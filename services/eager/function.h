// An instantiated function: an op or a function, compiled for one set of attrs and one placement of its inputs.
//
// One that runs on this task alone is a partition of the worker. One that spans tasks is a multi-device function: a
// prepared graph of the master for the Tryst tasks, and a component function on each stock task.
#pragma once

#include "master/master.h"
#include "master/prepared_graph.h"
#include "services/eager/context_view.h"
#include "services/eager/stock_export.h"
#include "worker/direct_run.h"

// Where a multi-device function leaves one of its results.
typedef struct {
  int32_t task;   // The task that keeps the result.
  int32_t fetch;  // The fetch of the prepared graph that gives the result or its shape. -1 if the task is a stock one.
} tr_result_location_t;

// Reference-counted. instantiate.c fills it in, and afterwards it is immutable.
typedef struct {
  tr_object_t object;
  tr_arena_t arena;
  tr_str_t key;             // As in tr_eager_call_t.
  uint64_t serial;          // The serial number of the definition, or zero for an op.
  tr_context_view_t *view;  // The view that it was instantiated for.
  int32_t result_count;
  bool holds_state;  // Its kernels have state that compiling it again would lose.

  // For a function that runs on this task alone:
  tr_worker_partition_t *partition;
  tr_functions_t *callees;  // The functions that the partition calls at run time, or NULL.

  // For a multi-device function:
  tr_master_t *master;
  tr_session_t *session;          // A session of this task's master, for this function alone.
  tr_prepared_graph_t *prepared;  // The parts on Tryst tasks. The feeds are the operands and then the operation's id.
  TR_VECTOR(tr_component_t) components;
  tr_result_location_t *results;

  // Private to the function cache:
  tr_entry_t cache_entry;
  tr_list_t lru_link;
} tr_eager_function_t;

// Creates an empty function. Copies `key` and retains `view`. Returns NULL if there is no memory.
tr_eager_function_t *tr_eager_function_create(tr_str_t key, uint64_t serial, tr_context_view_t *view);

// Returns whether calls under this view may use the function. A new view means that a task has restarted or moved,
// which makes every multi-device function outdated. A local function lasts for as long as its worker session.
bool tr_eager_function_suits(const tr_eager_function_t *function, const tr_context_view_t *view);
