#include "graph/model/model.h"

#include <stdlib.h>

#include "graph/graph_def.h"
#include "graph/placeholder.h"
#include "graph/validate.h"
#include "proto/message.h"

// The version that TensorFlow 2.19 gives the graphs that it makes.
enum { PRODUCER_VERSION = 2129 };

static int compare_name_with_info(const void *name, const void *info) {
  return strcmp(name, ((const tr_tensor_info_t *)info)->name);
}

const tr_tensor_info_t *tr_tensor_infos_find(const tr_tensor_infos_t *infos, const char *name) {
  if (!infos->count) return NULL;
  return bsearch(name, infos->items, (size_t)infos->count, sizeof(tr_tensor_info_t), compare_name_with_info);
}

const char *tr_model_format_name(tr_model_format_t format) {
  static const char *const names[] = {
      [TR_MODEL_GRAPH_DEF] = "GraphDef", [TR_MODEL_META_GRAPH] = "MetaGraph", [TR_MODEL_SAVED_MODEL] = "SavedModel"};
  return names[format];
}

tr_status_t tr_model_init(tr_model_t *model, const tr_ops_t *ops) {
  *model = (tr_model_t){.ops = ops, .format = TR_MODEL_GRAPH_DEF, .saver = {NULL, ops, "", "", "", ""}};
  model->def = tr_message_new(&tensorflow__graph_def__descriptor, &model->arena);
  Tensorflow__VersionDef *versions = tr_message_new(&tensorflow__version_def__descriptor, &model->arena);
  if (!model->def || !versions) return tr_out_of_memory();
  versions->producer = PRODUCER_VERSION;
  model->def->versions = versions;
  return TR_OK;
}

void tr_model_deinit(tr_model_t *model) { tr_arena_deinit(&model->arena); }

tr_status_t tr_model_set_def(tr_model_t *model, Tensorflow__GraphDef *def) {
  TR_REQUIRE(def && (def->n_node || (def->library && def->library->n_function)), "the graph has no nodes");
  TR_REQUIRE(def->n_node <= TR_MAX_NODES, "the graph has more than the limit of %d nodes", TR_MAX_NODES);
  model->saver.def = model->def = def;
  for (size_t i = 0; i < def->n_node; i++)
    tr_index_add(&model->names, &model->arena, tr_str(def->node[i]->name), (int32_t)i);
  return tr_library_add(&model->library, &model->arena, def->library);
}

void tr_model_append(tr_model_t *model, Tensorflow__NodeDef *node) {
  Tensorflow__GraphDef *def = model->def;
  int32_t count = (int32_t)def->n_node;
  if (count >= model->node_capacity)
    def->node = tr_arena_grow(&model->arena, def->node, count, &model->node_capacity, sizeof *def->node);
  tr_index_add(&model->names, &model->arena, tr_str(node->name), count);
  def->node[def->n_node++] = node;
}

const tr_op_t *tr_model_find_op(const tr_model_t *model, const char *name) {
  const tr_op_t *op = tr_ops_find(model->ops, name);
  return op ? op : tr_library_find(&model->library, name);
}

static tr_status_t check_same(const Tensorflow__FunctionDef *present, const Tensorflow__FunctionDef *function) {
  TR_AUTO_BUF first = {0};
  TR_AUTO_BUF second = {0};
  tr_message_pack(present, &first);
  tr_message_pack(function, &second);
  if (first.failed || second.failed) return tr_out_of_memory();
  if (tr_str_equal(tr_buf_str(&first), tr_buf_str(&second))) return TR_OK;
  return tr_error(TR_ALREADY_EXISTS, "there is another function named '%s'", function->signature->name);
}

typedef struct {
  tr_model_t *model;
  const Tensorflow__FunctionDef *function;
} new_function_t;

static tr_status_t add_function(void *context) {
  tr_model_t *model = ((new_function_t *)context)->model;
  const Tensorflow__FunctionDef *function = ((new_function_t *)context)->function;
  const tr_op_t *present = tr_model_find_op(model, function->signature->name);
  if (present && !present->function) return tr_error(TR_ALREADY_EXISTS, "'%s' is the name of an op", present->name);
  if (present) return check_same(present->function, function);
  if (!model->def->library)
    model->def->library = tr_message_new(&tensorflow__function_def_library__descriptor, &model->arena);
  Tensorflow__FunctionDefLibrary *library = model->def->library;
  if ((int32_t)library->n_function >= model->function_capacity) {
    library->function = tr_arena_grow(&model->arena, library->function, (int32_t)library->n_function,
                                      &model->function_capacity, sizeof *library->function);
  }
  Tensorflow__FunctionDefLibrary addition = {.function = &library->function[library->n_function], .n_function = 1};
  TR_TRY(tr_message_copy(function, &model->arena, addition.function));
  TR_TRY(tr_library_add(&model->library, &model->arena, &addition));
  library->n_function++;
  return TR_OK;
}

tr_status_t tr_model_add_function(tr_model_t *model, const Tensorflow__FunctionDef *function) {
  return tr_arena_guard(&model->arena, add_function, &(new_function_t){model, function});
}

tr_status_t tr_model_add_functions_of(tr_model_t *model, const tr_model_t *source) {
  for (int i = 0; i < source->library.functions.count; i++)
    TR_TRY(tr_model_add_function(model, source->library.functions.items[i]->function));
  return TR_OK;
}

tr_status_t tr_model_find_node(const tr_model_t *model, const char *tensor, Tensorflow__NodeDef **out_def,
                               int32_t *out_port) {
  tr_str_t name = tr_tensor_name_split(tensor + (*tensor == '^'), out_port);
  int32_t position = tr_index_get(&model->names, name);
  if (position < 0) return tr_error(TR_NOT_FOUND, "the graph has no node '%.*s'", TR_STR_ARGS(name));
  *out_def = model->def->node[position];
  return TR_OK;
}

tr_status_t tr_model_view_node(const tr_model_t *model, const Tensorflow__NodeDef *def, tr_arena_t *arena,
                               tr_node_t *out_node) {
  *out_node = (tr_node_t){.name = def->name,
                          .op_name = def->op,
                          .op = tr_model_find_op(model, def->op),
                          .attrs = {def->attr, (int32_t)def->n_attr}};
  return tr_node_fault(out_node, tr_node_infer_types(arena, out_node, &(int32_t){0}));
}

typedef struct {
  const tr_model_t *model;
  const char *tensor;
  tr_arena_t *arena;
  tr_tensor_type_t *type;
} type_query_t;

static tr_status_t find_type(void *context) {
  const type_query_t *query = context;
  Tensorflow__NodeDef *def;
  int32_t port;
  tr_node_t node;
  TR_TRY(tr_model_find_node(query->model, query->tensor, &def, &port));
  TR_TRY(tr_model_view_node(query->model, def, query->arena, &node));
  if (!node.op) return TR_OK;
  TR_REQUIRE(port < node.output_count, "there is no tensor '%s': the node has %d outputs", query->tensor,
             node.output_count);
  tr_dtype_t dtype = tr_type_dtype(node.output_types[port]);
  if (tr_dtype_in(dtype, TR_ALL_DTYPES)) query->type->dtype = dtype;
  query->type->shape = tr_placeholder_shape(query->model->def, &node);
  return TR_OK;
}

tr_status_t tr_model_tensor_type(const tr_model_t *model, const char *tensor, tr_tensor_type_t *out_type) {
  *out_type = (tr_tensor_type_t){0};
  TR_AUTO_ARENA arena = {0};
  return tr_arena_guard(&arena, find_type, &(type_query_t){model, tensor, &arena, out_type});
}
