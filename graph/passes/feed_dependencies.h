// Finds the feeds that each fetch depends on. A partial run that asks for a fetch before its feeds are given can then
// be refused, instead of waiting for ever.
#pragma once

#include "graph/graph.h"

// A compact copy of the edges of a step's graph.
typedef struct {
  int32_t node_count;
  int32_t *first_source;  // Where each node's sources start in `sources`, and one more entry for the end.
  int32_t *sources;
  int32_t *feeds;        // For each node, the number of the feed that it stands for, or -1.
  int32_t *fetch_nodes;  // For each fetch, the id of its node.
} tr_feed_dependencies_t;

// Copies the edges of a graph from tr_graph_extract into `arena`, which must be guarded.
void tr_feed_dependencies_init(tr_feed_dependencies_t *dependencies, tr_arena_t *arena, const tr_graph_t *graph,
                               int32_t fetch_count);

// Looks for one of `fetches` that depends on a feed that has not been fed, and gives the numbers of both. Gives -1 for
// both if there is none.
tr_status_t tr_feed_dependencies_find_unfed(const tr_feed_dependencies_t *dependencies, const int32_t *fetches,
                                            int32_t fetch_count, const bool *is_fed, int32_t *out_fetch,
                                            int32_t *out_feed);
