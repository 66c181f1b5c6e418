// A dataflow graph, and how passes build on it.
//
// A graph lives in an arena, and every function here must run under that arena's guard. It borrows the messages
// that it was imported from.
#pragma once

#include "graph/library.h"
#include "graph/node.h"
#include "tensor/tensor.h"

enum { TR_MAX_NODES = 1 << 23, TR_MAX_NODE_OUTPUTS = 1 << 16 };

typedef struct {
  tr_arena_t *arena;
  const tr_ops_t *ops;
  const tr_library_t *library;
  TR_VECTOR(tr_node_t *) nodes;
  tr_ints_t roots;        // The nodes that must run. Pruning keeps these and what they need.
  bool is_past_grappler;  // TensorFlow would inline no more calls: Grappler is off, or a stock master has run it.
} tr_graph_t;

static inline tr_node_t *tr_graph_node(const tr_graph_t *graph, int32_t id) { return graph->nodes.items[id]; }

static inline tr_node_t *tr_graph_input_node(const tr_graph_t *graph, const tr_node_t *node, int index) {
  return graph->nodes.items[node->inputs.items[index].node];
}

static inline tr_type_t tr_graph_type(const tr_graph_t *graph, tr_endpoint_t output) {
  const tr_node_t *node = tr_graph_node(graph, output.node);
  return node->output_types ? node->output_types[output.port] : TR_NO_DTYPE;
}

static inline tr_endpoint_t tr_output(const tr_node_t *node, int32_t port) { return (tr_endpoint_t){node->id, port}; }

// The node's inputs and then its controls, as one list.
static inline int32_t tr_node_source_count(const tr_node_t *node) { return node->inputs.count + node->controls.count; }

static inline int32_t *tr_node_source(const tr_node_t *node, int32_t index) {
  return index < node->inputs.count ? &node->inputs.items[index].node
                                    : &node->controls.items[index - node->inputs.count];
}

// Whether an edge closes a loop.
static inline bool tr_is_back_edge(const tr_node_t *from, const tr_node_t *to) {
  return tr_node_role(from) == TR_ROLE_NEXT_ITERATION && tr_node_role(to) == TR_ROLE_MERGE;
}

// Adds a node that is not yet checked, and borrows the strings.
tr_node_t *tr_graph_add(tr_graph_t *graph, const char *name, const char *op_name);

// Adds a node with the fields of `original`, which may belong to another graph, and with edge lists of its own.
tr_node_t *tr_graph_add_copy(tr_graph_t *graph, const tr_node_t *original);

// Adds a node that is named after `origin` and placed with it. Set its attrs, then call tr_node_seal.
tr_node_t *tr_graph_add_beside(tr_graph_t *graph, const tr_node_t *origin, const char *suffix, const char *op_name);

// Such nodes, sealed. The first has the attr T and one input so far.
tr_node_t *tr_graph_add_typed(tr_graph_t *graph, const tr_node_t *origin, const char *suffix, const char *op_name,
                              tr_dtype_t dtype, tr_endpoint_t input);
tr_node_t *tr_graph_add_no_op(tr_graph_t *graph, const tr_node_t *origin, const char *suffix);
tr_node_t *tr_graph_add_token(tr_graph_t *graph, const tr_node_t *origin, const char *suffix);  // A Const of false.
tr_node_t *tr_graph_add_enter(tr_graph_t *graph, const tr_node_t *origin, tr_dtype_t dtype, tr_endpoint_t input,
                              const char *frame_name, int64_t parallel_iterations, bool is_constant);
// An _Arg or a _Retval, without its input.
tr_node_t *tr_graph_add_terminal(tr_graph_t *graph, const tr_node_t *origin, const char *op_name, tr_dtype_t dtype,
                                 int32_t index);
// The caller adds the inputs.
tr_node_t *tr_graph_add_merge(tr_graph_t *graph, const tr_node_t *origin, tr_dtype_t dtype, int32_t input_count);

// Gives the node another op, and drops its attrs. Its edges stay.
void tr_node_change_op(tr_graph_t *graph, tr_node_t *node, const char *op_name);

void tr_node_add_input(tr_graph_t *graph, tr_node_t *node, tr_endpoint_t input);
void tr_node_add_control(tr_graph_t *graph, tr_node_t *node, int32_t source);
void tr_node_add_controls_of(tr_graph_t *graph, tr_node_t *node, const tr_node_t *other);

// The node borrows the name and the value.
void tr_node_set_attr(tr_graph_t *graph, tr_node_t *node, const char *name, const tr_attr_t *value);

// Returns the new value, for the caller to fill in. A list starts empty.
tr_attr_t *tr_node_new_attr(tr_graph_t *graph, tr_node_t *node, const char *name, tr_attr_kind_t kind);

void tr_node_set_int(tr_graph_t *graph, tr_node_t *node, const char *name, int64_t value);
void tr_node_set_bool(tr_graph_t *graph, tr_node_t *node, const char *name, bool value);
void tr_node_set_dtype(tr_graph_t *graph, tr_node_t *node, const char *name, tr_dtype_t value);
void tr_node_set_string(tr_graph_t *graph, tr_node_t *node, const char *name, const char *value);
void tr_node_set_strings(tr_graph_t *graph, tr_node_t *node, const char *name, ProtobufCBinaryData *values,
                         size_t count);

// Works out the types of a node that a pass has built. It is a bug if its attrs do not fit its op.
void tr_node_seal(tr_graph_t *graph, tr_node_t *node);
