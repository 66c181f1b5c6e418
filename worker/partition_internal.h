// A compiled partition: the part of a graph that runs on this task, and the routes of its edges to other tasks.
// Counted. It does not change once it is compiled.
//
// An edge is either pushed over the link, or pulled as TensorFlow's edges are. A Tryst master has its edges pushed,
// except for those that it marks with the attr `_pulled`, which have a stock task at their other end. The edges of a
// stock master's partition and of an eager context's are all pulled.
#pragma once

#include "device/graph_constants.h"
#include "rendezvous/routes.h"
#include "worker/partition.h"
#include "worker/session_internal.h"

struct tr_worker_partition {
  tr_object_t object;
  uint64_t id;  // As its master has registered it. Zero for a partition that is run directly.
  tr_worker_session_t *session;
  tr_plan_t *plan;
  tr_routes_t routes;
  bool pulls_all_edges;

  // Private.
  tr_buf_t graph_def;  // The encoded GraphDef without `constants`, if the spec asked to keep it.
  tr_detached_t constants;
  tr_functions_t *functions;
  tr_kernel_cache_t own_kernels;
  tr_peers_t peers;
  tr_buf_t open_groups;  // Of int32_t: the keys of the collective groups in which other steps count on this partition.
};

static inline void tr_worker_partition_release(tr_worker_partition_t **partition) {
  tr_release((tr_object_t *)*partition);
}
#define TR_AUTO_PARTITION TR_CLEANUP(tr_worker_partition_release) tr_worker_partition_t

// A partition as a master sends it. The flags are all false for a Tryst master.
typedef struct {
  uint64_t id;
  Tensorflow__GraphDef *def;  // It lives in `arena`.
  tr_arena_t *arena;          // The graph's passes allocate from it too.
  bool pulls_all_edges;
  bool needs_lowering;   // The graph may still have function calls and functional control flow.
  bool keeps_graph_def;  // The master may ask to see the graph again.
  bool has_own_kernels;  // It shares no stateful kernels with the session's other partitions.
} tr_partition_spec_t;

// Imports and compiles a master's graph, and adds its functions to the session's. May take long.
tr_status_t tr_partition_import(tr_worker_session_t *session, const tr_partition_spec_t *spec,
                                tr_worker_partition_t **out_partition);

// Appends the encoding of the GraphDef that the partition has kept.
tr_status_t tr_partition_pack_graph(const tr_worker_partition_t *partition, tr_buf_t *out_bytes);

// A run of the partition has failed. Tells the other members of its collective groups, which may be waiting for it.
void tr_partition_abort_collectives(const tr_worker_partition_t *partition, const tr_context_t *context);
