// A working copy of the nodes behind a saver's save op or restore op, from which new nodes for a session are made. The
// saver itself stays as it is, so users can still save and restore where they like.
//
// TensorFlow 1 saves and restores in the graph itself, and TensorFlow 2 in a function. The copy has that function
// inlined, and its edges lead past Identity nodes, so both look alike.
#pragma once

#include "graph/graph.h"
#include "graph/model/saver.h"

// A node is "new" if its name starts with `scope`. The others, such as the variables, are nodes of the model's graph.
typedef struct {
  tr_graph_t graph;
  tr_library_t library;
  const char *scope;
  const tr_node_t *filename;  // The constant that stands for the file's name.
  int32_t added_count;
} tr_saver_graph_t;

// Copies the nodes that `op` needs. The saver's file name becomes a constant with the saver's checkpoint. The graph has
// one root, which is a new node, and is in topological order. `arena` must be guarded, and the copy must not move.
tr_status_t tr_saver_graph_init(tr_saver_graph_t *copy, const tr_model_saver_t *saver, const char *op,
                                const char *scope, tr_arena_t *arena);

bool tr_saver_graph_is_new(const tr_saver_graph_t *copy, const tr_node_t *node);

// Adds a new node that has no inputs or attrs yet. Its name is made of the scope, `name` and a number.
tr_node_t *tr_saver_graph_add(tr_saver_graph_t *copy, const char *name, const char *op_name, const char *device);

// Adds such a node as a root, which always runs on the task of `companion`.
tr_node_t *tr_saver_graph_add_root(tr_saver_graph_t *copy, const char *name, const char *op_name,
                                   const tr_node_t *companion);

// Adds a new Placeholder.
tr_node_t *tr_saver_graph_add_input(tr_saver_graph_t *copy, tr_dtype_t dtype, const char *device);

// Adds a new Const, which borrows its value.
tr_node_t *tr_saver_graph_add_constant(tr_saver_graph_t *copy, const char *name, Tensorflow__TensorProto *value,
                                       const char *device);
tr_node_t *tr_saver_graph_add_strings(tr_saver_graph_t *copy, const char *name, tr_shape_t shape,
                                      const tr_str_t *strings, const char *device);

// Gives a node the first three inputs of a save or a restore: `key`, and constants of the names and of the slices.
void tr_saver_graph_add_listing(tr_saver_graph_t *copy, tr_node_t *node, const tr_node_t *key, const tr_str_t *names,
                                const tr_str_t *slices, int32_t count);

// Returns the name under which a step can feed or fetch the tensor.
const char *tr_saver_graph_tensor_name(const tr_saver_graph_t *copy, tr_endpoint_t tensor);

// Returns the device of the variable or the table that the node works on. If there is none, returns the node's own.
const char *tr_saver_graph_home(const tr_saver_graph_t *copy, const tr_node_t *node);

// Reads an input of `node` that is a constant of `count` strings. A zero byte follows each string.
tr_status_t tr_saver_graph_strings(const tr_saver_graph_t *copy, const tr_node_t *node, int input, int32_t count,
                                   tr_str_t **out_strings);

// Gives the new nodes that the graph's roots need. This renumbers the nodes.
tr_status_t tr_saver_graph_export(tr_saver_graph_t *copy, Tensorflow__GraphDef **out_nodes);
