// Which feeds each fetch depends on, so that a partial run can be refused instead of waiting for ever.
#pragma once

#include "graph/graph.h"

// The bare edges of a step's graph.
typedef struct {
  int32_t node_count;
  int32_t *first_source;  // By node, and one more for the end.
  int32_t *sources;
  int32_t *feeds;        // By node: the feed that it is, or -1.
  int32_t *fetch_nodes;  // By fetch.
} tr_reach_t;

// `arena` is guarded, and the result lives in it.
void tr_reach_init(tr_reach_t *reach, tr_arena_t *arena, const tr_graph_t *graph, int32_t fetch_count);

// Looks for a feed that one of `fetches` needs and that is not fed. Both results are -1 if there is none.
tr_status_t tr_reach_find_unfed(const tr_reach_t *reach, const int32_t *fetches, int32_t fetch_count,
                                const bool *is_fed, int32_t *out_fetch, int32_t *out_feed);
