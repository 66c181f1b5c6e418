// Finds the frame of each node. A frame is a while loop, and the root frame holds the nodes that are outside all loops.
#pragma once

#include "graph/graph.h"

enum { TR_ROOT_FRAME = 0, TR_MAX_FRAME_DEPTH = 256 };

typedef struct {
  const char *name;
  int32_t parent;
  int32_t depth;
  int32_t parallel_iterations;
  int32_t loop_cond;  // The id of the loop's LoopCond node, or -1.
} tr_frame_def_t;

typedef struct {
  TR_VECTOR(tr_frame_def_t) defs;  // The frames. A parent comes before its children.
  tr_ints_t of_node;     // The frame that each node runs in: the outer one for an Enter, the inner for an Exit.
  tr_ints_t of_outputs;  // The frame that each node's outgoing edges lead into.
} tr_frames_t;

// The graph must be in the topological order that tr_graph_prune gives. Fails if a node has inputs from different
// frames.
tr_status_t tr_frames_analyze(const tr_graph_t *graph, tr_frames_t *out_frames);

// Returns the `name_hash` that tr_frame_id needs for the frame called `name`.
uint64_t tr_frame_name_hash(const char *name);

// Returns the id of a frame that is entered from one iteration of its parent. It is the same id that TensorFlow
// computes.
static inline uint64_t tr_frame_id(uint64_t parent_id, uint64_t parent_iteration, uint64_t name_hash) {
  const uint64_t golden = 0x9e3779b97f4a7800;
  uint64_t inner = parent_iteration ^ (name_hash + golden + (parent_iteration << 10) + (parent_iteration >> 4));
  return parent_id ^ (inner + golden + (parent_id << 10) + (parent_id >> 4));
}
