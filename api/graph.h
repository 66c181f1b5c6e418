// A graph as a client holds it: a GraphDef, and what a saved model adds to one. Only the master checks it as a whole.
#pragma once

#include "api/api.h"
#include "graph/library.h"
#include "graph/node.h"
#include "server/flags.h"
#include "tensor/shape.h"

// The names of the nodes that loading a model adds start with this.
#define TR_SETUP_SCOPE "tryst_setup/"

static inline bool tr_is_setup_node(const Tensorflow__NodeDef *def) {
  return strncmp(def->name, TR_SETUP_SCOPE, strlen(TR_SETUP_SCOPE)) == 0;
}

// An input or an output of a model's signature.
typedef struct {
  const char *name;
  const char *tensor;
  int64_t dtype;
  const Tensorflow__TensorShapeProto *shape;  // NULL if unknown.
  bool has_default;
} tr_port_t;

typedef struct {
  tr_port_t *items;  // Sorted by name.
  int32_t count;
  int32_t capacity;
  const char **names;  // The same names, as a list.
} tr_ports_t;

typedef struct {
  const char *name;
  tr_ports_t inputs;
  tr_ports_t outputs;
} tr_model_signature_t;

struct tryst_graph {
  tr_arena_t arena;
  tr_ops_t ops;
  tr_library_t library;
  Tensorflow__GraphDef *def;
  int32_t node_capacity;
  int32_t function_capacity;
  tr_index_t names;  // Of the nodes.

  const char *format;  // "GraphDef", "MetaGraph" or "SavedModel".
  TR_VECTOR(const char *) tags;
  TR_VECTOR(tr_model_signature_t) signatures;  // Sorted by name.
  tr_model_signature_t signature;              // The one in use; zeroed if there is none.
  TR_VECTOR(const char *) setup;               // Nodes that a new session runs first, one after another.
};

extern const tr_flag_t tr_plugin_flags[];
extern const tr_flag_t tr_model_flags[];

// Adds every op that a server knows, and those of the plugins that `arguments` name.
tr_status_t tr_ops_add_all(tr_ops_t *ops, const tr_arguments_t *arguments);

// A graph without nodes.
tr_status_t tr_graph_create(const tr_arguments_t *arguments, tryst_graph_t **out_graph);

// These two need the graph's arena to be guarded, and borrow the message, which must live in it.
tr_status_t tr_graph_set_def(tryst_graph_t *graph, Tensorflow__GraphDef *def);
void tr_graph_append(tryst_graph_t *graph, Tensorflow__NodeDef *node);

// These skip a function that the graph has already. The arena is guarded.
tr_status_t tr_graph_copy_function(tryst_graph_t *graph, const Tensorflow__FunctionDef *function);
tr_status_t tr_graph_copy_functions(tryst_graph_t *graph, const tr_library_t *library);

// The op or function of that name, or NULL.
const tr_op_t *tr_graph_find_op(const tryst_graph_t *graph, const char *name);

// The tensor that a user means: the one behind a name of the signature, or else the graph's own of that name.
// NOT_FOUND if there is neither. The result borrows from the graph or from `name`.
tr_status_t tr_graph_resolve_input(const tryst_graph_t *graph, const char *name, const char **out_tensor);
tr_status_t tr_graph_resolve_output(const tryst_graph_t *graph, const char *name, const char **out_tensor);

const tr_port_t *tr_ports_find(const tr_ports_t *ports, const char *name);

// Finds the node of "node" or "node:output".
tr_status_t tr_graph_find_def(const tryst_graph_t *graph, const char *tensor, Tensorflow__NodeDef **out_def,
                              int32_t *out_port);

// A node without edges, with its types unless its op is unknown. `arena` is guarded.
tr_status_t tr_graph_view_node(const tryst_graph_t *graph, const Tensorflow__NodeDef *def, tr_arena_t *arena,
                               tr_node_t *out_node);

// What the graph tells of a tensor. It knows only placeholders' shapes.
typedef struct {
  tr_dtype_t dtype;                           // TR_NO_DTYPE if unknown.
  const Tensorflow__TensorShapeProto *shape;  // NULL if unknown.
} tr_tensor_type_t;

tr_status_t tr_graph_tensor_type(const tryst_graph_t *graph, const char *tensor, tr_tensor_type_t *out_type);
