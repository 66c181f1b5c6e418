// A model is a GraphDef together with what a SavedModel or a MetaGraph adds to one: signatures, which name its inputs
// and outputs, a saver, which restores its variables, and setup nodes, which fill its tables. The GraphDef is not
// checked as a whole here. A master does that when it gets the graph.
//
// Other layers may read a model's fields, and change it only through functions. Any number of threads may read a model
// while none changes it.
#pragma once

#include "graph/library.h"
#include "graph/model/saver.h"
#include "graph/node.h"
#include "io/files/files.h"
#include "tensor/shape.h"

// The loader's own nodes have names that start with this prefix.
#define TR_SETUP_SCOPE "tryst_setup/"

static inline bool tr_is_setup_node(const Tensorflow__NodeDef *def) {
  return strncmp(def->name, TR_SETUP_SCOPE, strlen(TR_SETUP_SCOPE)) == 0;
}

// An input or an output of a signature, like TensorFlow's TensorInfo.
typedef struct {
  const char *name;    // The signature's name for the tensor.
  const char *tensor;  // The graph's name for it.
  int64_t dtype;
  const Tensorflow__TensorShapeProto *shape;  // NULL if unknown.
  bool has_default;                           // The input need not be fed.
} tr_tensor_info_t;

typedef struct {
  tr_tensor_info_t *items;  // Sorted by name.
  int32_t count;
  int32_t capacity;
  const char **names;  // The items' names, followed by NULL.
} tr_tensor_infos_t;

// Returns NULL if no item has that name.
const tr_tensor_info_t *tr_tensor_infos_find(const tr_tensor_infos_t *infos, const char *name);

// A way to call a model, like TensorFlow's SignatureDef.
typedef struct {
  const char *name;
  tr_tensor_infos_t inputs;
  tr_tensor_infos_t outputs;
} tr_model_signature_t;

typedef enum { TR_MODEL_GRAPH_DEF, TR_MODEL_META_GRAPH, TR_MODEL_SAVED_MODEL } tr_model_format_t;

// Returns "GraphDef", "MetaGraph" or "SavedModel".
const char *tr_model_format_name(tr_model_format_t format);

typedef struct {
  tr_arena_t arena;  // Holds everything that the model points to, except `ops`.
  const tr_ops_t *ops;
  tr_library_t library;
  Tensorflow__GraphDef *def;
  tr_index_t names;           // Maps a node's name to its position in `def`.
  int32_t node_capacity;      // Of the array of nodes in `def`.
  int32_t function_capacity;  // Of the array of functions in `def`.

  tr_model_format_t format;
  TR_VECTOR(const char *) tags;
  TR_VECTOR(tr_model_signature_t) signatures;  // Sorted by name.
  tr_model_signature_t signature;              // The signature in use, or zeroed if there is none.
  TR_VECTOR(const char *) setup_nodes;         // A new session must run these after the restore, one after another.

  const char *path;     // The absolute path of a SavedModel's or a MetaGraph's file, or NULL.
  tr_file_info_t file;  // As it was when it was read.
  const char *folder;   // A SavedModel's folder, or NULL.
  const char *prefix;   // That of the checkpoint which a new session must restore, or NULL.
  tr_model_saver_t saver;
  bool has_shared_files;
} tr_model_t;

// Makes a model without nodes. `ops` must outlive it. Call tr_model_deinit even if this fails.
tr_status_t tr_model_init(tr_model_t *model, const tr_ops_t *ops);
void tr_model_deinit(tr_model_t *model);

// Gives an empty model its graph. `def` must live in the model's arena, which must be guarded.
tr_status_t tr_model_set_def(tr_model_t *model, Tensorflow__GraphDef *def);

// Adds a node without checking it. `node` must live in the model's arena, which must be guarded.
void tr_model_append(tr_model_t *model, Tensorflow__NodeDef *node);

// Copies a function into the model, unless the model has the same function already. Fails with ALREADY_EXISTS if an op
// or a different function has its name.
tr_status_t tr_model_add_function(tr_model_t *model, const Tensorflow__FunctionDef *function);

// Calls tr_model_add_function for each function of `source`.
tr_status_t tr_model_add_functions_of(tr_model_t *model, const tr_model_t *source);

// Returns the op or the model's function of that name, or NULL.
const tr_op_t *tr_model_find_op(const tr_model_t *model, const char *name);

// Finds the node that "node", "node:output" or "^node" refers to, or fails with NOT_FOUND.
tr_status_t tr_model_find_node(const tr_model_t *model, const char *tensor, Tensorflow__NodeDef **out_def,
                               int32_t *out_port);

// Makes a node without edges that borrows from `def`. Unless its op is unknown, this checks its attrs and infers its
// types. `arena` must be guarded.
tr_status_t tr_model_view_node(const tr_model_t *model, const Tensorflow__NodeDef *def, tr_arena_t *arena,
                               tr_node_t *out_node);

typedef struct {
  tr_dtype_t dtype;                           // TR_NO_DTYPE if unknown.
  const Tensorflow__TensorShapeProto *shape;  // NULL if unknown. Only the shapes of placeholders are known.
} tr_tensor_type_t;

// Finds what the graph says about the dtype and the shape of a tensor.
tr_status_t tr_model_tensor_type(const tr_model_t *model, const char *tensor, tr_tensor_type_t *out_type);
