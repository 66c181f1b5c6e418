// Finds the edges on which a checkpoint's values may travel as deferred tensors (device/deferred.h), so that a save or
// a restore needs no room for a second copy of the variables. Both functions need a pruned graph.
#pragma once

#include "graph/graph.h"

// On a RestoreV2 or a table's export: a list with one tr_deferral_t for each output.
#define TR_DEFERRALS_ATTR "_deferrals"

typedef enum {
  TR_DEFER_NEVER,
  TR_DEFER_IF_USEFUL,  // All consumers are assignments or imports on this task.
  TR_DEFER_ALWAYS,     // The value goes into a save, or leaves for another task in pieces.
} tr_deferral_t;

// On a _Send and its _Recv, or before partitioning on the node that they will follow: a large tensor crosses in pieces,
// as its consumer reads it.
#define TR_IN_PIECES_ATTR "_in_pieces"

// On an assignment: it only checks that the value suits the variable.
#define TR_ONLY_CHECKS_ATTR "_only_checks"

// For a placed graph that is about to be partitioned among Tryst tasks. A value that goes from one task to a SaveV2, or
// from a RestoreV2 to an assignment, then takes the direct way and crosses in pieces. The graph stays pruned.
tr_status_t tr_graph_stream_checkpoints(tr_graph_t *graph);

// For one task's graph. Sets TR_DEFERRALS_ATTR, and checks that only nodes that can read a tensor in pieces get one.
tr_status_t tr_graph_mark_deferrals(tr_graph_t *graph);
