// Makes one task's graph cheaper to run, without changing what it computes beyond the rounding of floats.
//
// It works after partitioning, so no op moves to another task and every tensor between tasks still crosses.
#pragma once

#include "graph/graph.h"
#include "proto/config.pb-c.h"

typedef struct {
  bool folds_constants;
  bool merges_duplicates;
  bool bypasses_identities;  // Identity and NoOp, and nodes whose results nobody reads.
  bool fuses_products;       // With their bias, batch norm and activation.
  bool fuses_elementwise;

  // Runs a node now, and may consume its inputs. False if that fails, or is too much work or not possible.
  bool (*evaluate)(void *context, const tr_node_t *node, tr_tensor_t *inputs, tr_tensor_t *outputs);
  void *context;
  tr_memory_t *memory;  // For the inputs.
} tr_optimizer_options_t;

// The passes that a session's options leave on. `options` may be NULL.
tr_optimizer_options_t tr_optimizer_from_options(const Tensorflow__GraphOptions *options);

// Whether TensorFlow would inline calls under a session's options, which may be NULL.
bool tr_options_inline_calls(const Tensorflow__GraphOptions *options);

// The graph must be pruned and runnable, and stays so.
tr_status_t tr_graph_optimize(tr_graph_t *graph, const tr_optimizer_options_t *optimizer);
