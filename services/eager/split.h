// Cuts the graph of a multi-device function into partitions for Tryst tasks and component functions for stock tasks.
//
// A partition is fed the id of each input that its task keeps, and reads the tensor with _ReadHandle. It keeps its
// results with _KeepHandle, and only their shapes are fetched. A stock task reads and keeps handles by itself.
#pragma once

#include "graph/passes/prune.h"
#include "graph/passes/tf_compat.h"
#include "services/eager/function_graph.h"

// Everything in this struct lives in the graph's arena.
typedef struct {
  tr_partitions_t partitions;  // For the Tryst tasks. This task always has one.
  tr_signature_t signature;    // Names the feeds and fetches of the partitions.
  tr_result_location_t *results;
  TR_VECTOR(tr_component_t) components;                // For the stock tasks.
  Tensorflow__Eager__RegisterFunctionOp *definitions;  // One for each component.
} tr_function_parts_t;

// `identities` has one entry for each task of the cluster, and `out_parts` starts zeroed. The graph's arena must be
// guarded.
tr_status_t tr_function_graph_split(tr_function_graph_t *body, const tr_task_identity_t *identities,
                                    tr_function_parts_t *out_parts);
