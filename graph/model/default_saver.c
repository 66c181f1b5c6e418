#include "graph/model/default_saver.h"

#include "graph/graph_def.h"
#include "graph/model/node_defs.h"
#include "tensor/proto.h"

#define SCOPE "tryst_saver/"

static void add_node(tr_model_t *model, const tr_node_t *node, const char *device, char **inputs, size_t count) {
  Tensorflow__NodeDef *def = tr_node_export(&(tr_graph_t){.arena = &model->arena}, node, device);
  def->input = tr_arena_copy(&model->arena, inputs, count * sizeof *inputs);
  def->n_input = count;
  tr_model_append(model, def);
}

// Adds a vector of one string, and gives the node's name.
static char *add_text(tr_model_t *model, const char *scope, const char *name, const char *text) {
  Tensorflow__NodeDef *def =
      tr_string_constant_def(&model->arena, tr_arena_printf(&model->arena, "%s/%s", scope, name), text, "");
  tr_def_attr(def, "value", TR_ATTR_KIND(TENSOR))->tensor->tensor_shape = tr_shape_to_proto(TR_SHAPE(1), &model->arena);
  tr_model_append(model, def);
  return def->name;
}

// Appends the slice to `*out_text` in the form that tr_slice_parse reads.
static tr_status_t describe_slice(const Tensorflow__SaveSliceInfoDef *slice, tr_arena_t *arena, const char **out_text) {
  size_t rank = slice->n_full_shape;
  TR_REQUIRE(rank <= TR_MAX_RANK && slice->n_var_offset == rank && slice->n_var_shape == rank,
             "its slice is malformed");
  for (size_t i = 0; i < rank; i++)
    *out_text = tr_arena_printf(arena, "%s%lld ", *out_text, (long long)slice->full_shape[i]);
  for (size_t i = 0; i < rank; i++) {
    *out_text = tr_arena_printf(arena, "%s%s%lld,%lld", *out_text, i ? ":" : "", (long long)slice->var_offset[i],
                                (long long)slice->var_shape[i]);
  }
  return TR_OK;
}

// The node that assigns the variable gets the name `scope`, and the one that saves it "SCOPE/save".
static tr_status_t add_variable(tr_model_t *model, const Tensorflow__VariableDef *variable, const char *scope) {
  tr_arena_t *arena = &model->arena;
  tr_graph_t builder = {.arena = arena};
  Tensorflow__NodeDef *def;
  TR_TRY(tr_model_find_node(model, variable->variable_name, &def, &(int32_t){0}));
  const tr_attr_t *dtype = tr_def_attr(def, "dtype", TR_ATTR_KIND(TYPE));
  TR_REQUIRE(dtype, "its node has no dtype");
  const Tensorflow__SaveSliceInfoDef *slice = variable->save_slice_info_def;
  const char *slice_text = "";
  if (slice) TR_TRY(describe_slice(slice, arena, &slice_text));

  tr_node_t restore = {.name = tr_arena_printf(arena, "%s/value", scope), .op_name = "RestoreV2"};
  tr_node_set_attr(&builder, &restore, "dtypes", tr_list_of_dtype(arena, dtype));
  char *listing[] = {SCOPE "prefix", add_text(model, scope, "name", slice ? slice->full_name : def->name),
                     add_text(model, scope, "slice", slice_text)};
  add_node(model, &restore, def->device, listing, TR_COUNT_OF(listing));

  tr_node_t assign = {.name = scope, .op_name = variable->is_resource ? "AssignVariableOp" : "Assign"};
  tr_node_set_attr(&builder, &assign, variable->is_resource ? "dtype" : "T", dtype);
  add_node(model, &assign, def->device, (char *[]){def->name, (char *)restore.name}, 2);

  tr_node_t read = {.name = tr_arena_printf(arena, "%s/read", scope),
                    .op_name = variable->is_resource ? "ReadVariableOp" : "Identity"};
  tr_node_set_attr(&builder, &read, variable->is_resource ? "dtype" : "T", dtype);
  add_node(model, &read, def->device, &def->name, 1);
  tr_node_t save = {.name = tr_arena_printf(arena, "%s/save", scope), .op_name = "SaveV2"};
  tr_node_set_attr(&builder, &save, "dtypes", tr_list_of_dtype(arena, dtype));
  add_node(model, &save, def->device, (char *[]){listing[0], listing[1], listing[2], (char *)read.name}, 4);
  return TR_OK;
}

tr_status_t tr_model_add_default_saver(tr_model_t *model, const Tensorflow__CollectionDef__BytesList *variables,
                                       Tensorflow__SaverDef *out_saver) {
  tr_arena_t *arena = &model->arena;
  TR_REQUIRE(tr_index_get(&model->names, tr_str(SCOPE "prefix")) < 0, "the name '" SCOPE "prefix' is reserved");
  tr_model_append(model, tr_string_constant_def(arena, SCOPE "prefix", "", ""));
  char **assignments = TR_ARENA_NEW(arena, char *, variables->n_value);
  char **saves = TR_ARENA_NEW(arena, char *, variables->n_value);
  for (size_t i = 0; i < variables->n_value; i++) {
    Tensorflow__VariableDef *variable;
    TR_TRY(tr_message_unpack(&tensorflow__variable_def__descriptor, tr_str_of_bytes(variables->value[i]), arena,
                             &variable));
    assignments[i] = tr_arena_printf(arena, "^" SCOPE "%zu", i);
    saves[i] = tr_arena_printf(arena, "%s/save", assignments[i]);
    TR_TRY(tr_status_annotate(add_variable(model, variable, assignments[i] + 1), "'%s'", variable->variable_name));
  }
  add_node(model, &(tr_node_t){.name = SCOPE "restore", .op_name = "NoOp"}, "", assignments, variables->n_value);
  add_node(model, &(tr_node_t){.name = SCOPE "save", .op_name = "NoOp"}, "", saves, variables->n_value);
  *out_saver = (Tensorflow__SaverDef){
      .filename_tensor_name = SCOPE "prefix", .save_tensor_name = SCOPE "save", .restore_op_name = SCOPE "restore"};
  return TR_OK;
}
