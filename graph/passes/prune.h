// Cuts graphs down to what a step needs.
#pragma once

#include "graph/graph.h"

typedef struct {
  const char *const *items;
  int32_t count;
} tr_names_t;

// What a client asks of a step. Feeds and fetches name tensors; targets name nodes.
typedef struct {
  tr_names_t feeds;
  tr_names_t fetches;
  tr_names_t targets;
  tr_names_t connections;  // Pairs of tensors: the consumers of the second read the first instead.
} tr_signature_t;

// Fills the empty graph `out_graph` with copies of the nodes that the signature needs, in order. Feed i becomes an
// _Arg node with index i, if it is needed, and fetch i a _Retval. `out_feed_dtypes` is TR_NO_DTYPE for a feed whose
// op is unknown and that nothing reads.
tr_status_t tr_graph_extract(const tr_graph_t *whole, const tr_index_t *names, const tr_signature_t *signature,
                             tr_graph_t *out_graph, tr_dtype_t *out_feed_dtypes);

// Drops the nodes that no root needs, and numbers the rest so that every edge but a back edge goes upwards.
// Fails if there is any other cycle.
tr_status_t tr_graph_prune(tr_graph_t *graph);
