// Chooses a task for every node.
#pragma once

#include "graph/cluster.h"
#include "graph/graph.h"

typedef struct {
  const tr_cluster_t *cluster;
  const bool *is_visible;  // By task: whether the session's device filters let it through.
  int32_t default_task;    // It is visible.
  bool is_soft;            // Whether a request that cannot be met is dropped, instead of being an error.
} tr_placement_t;

// The first visible task that is neither a ps nor an evaluator, or else the first visible one, or else -1.
int32_t tr_choose_default_task(const tr_cluster_t *cluster, const bool *is_visible);

// Nodes stay together if their `_class` attrs say so, or if one takes a resource or a reference from the other; the
// node that makes the resource then decides where. A node that has a task already keeps it where nothing speaks
// against that. A resource never moves: if two on different tasks would have to be together, placement fails, even
// if it is soft. After a failure, the nodes that were new must be dropped. `scratch` is guarded.
tr_status_t tr_graph_place(tr_graph_t *graph, const tr_placement_t *placement, tr_arena_t *scratch);

// The same, without regard to what the bodies of functions do with their arguments.
tr_status_t tr_graph_place_as_written(tr_graph_t *graph, const tr_placement_t *placement, tr_arena_t *scratch);

// The same for a graph whose functions have been inlined. A `_class` then holds only where resources and requests
// allow it, since the classes of a gradient's body name nodes of other functions.
tr_status_t tr_graph_place_lowered(tr_graph_t *graph, const tr_placement_t *placement);

// For a node that makes a resource: whether other sessions can find that by its name, so that it must be made where
// the node asks. An iterator may instead go to the resources that its dataset uses.
bool tr_node_names_resource(const tr_node_t *node);
