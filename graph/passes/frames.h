// Which loop each node runs in.
#pragma once

#include "graph/graph.h"

enum { TR_ROOT_FRAME = 0, TR_MAX_FRAME_DEPTH = 256 };

typedef struct {
  const char *name;
  int32_t parent;
  int32_t depth;
  int32_t parallel_iterations;
  int32_t loop_cond;  // A node, or -1.
} tr_frame_def_t;

typedef struct {
  TR_VECTOR(tr_frame_def_t) defs;  // Parents come before their children.
  tr_ints_t of_node;               // An Enter runs in the outer frame, and an Exit in the inner one.
  tr_ints_t of_outputs;            // The frame that a node's edges lead into.
} tr_frames_t;

// The graph must be in the order that pruning gives. Fails if any node has inputs from different frames.
tr_status_t tr_frames_analyze(const tr_graph_t *graph, tr_frames_t *out_frames);

// The id of the frame named `name` when it is entered from one iteration of another, as TensorFlow computes it.
uint64_t tr_frame_name_hash(const char *name);

static inline uint64_t tr_frame_id(uint64_t parent_id, uint64_t parent_iteration, uint64_t name_hash) {
  const uint64_t golden = 0x9e3779b97f4a7800;
  uint64_t inner = parent_iteration ^ (name_hash + golden + (parent_iteration << 10) + (parent_iteration >> 4));
  return parent_id ^ (inner + golden + (parent_id << 10) + (parent_id >> 4));
}
