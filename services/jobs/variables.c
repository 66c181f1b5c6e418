#include "services/jobs/variables.h"

#include <stdlib.h>

#include "graph/node.h"
#include "tensor/proto.h"

typedef struct {
  tr_arena_t *arena;
  TR_VECTOR(Tensorflow__NodeDef *) nodes;
} builder_t;

static tr_attr_t *add_attr(builder_t *builder, Tensorflow__NodeDef *node, const char *name, tr_attr_kind_t kind) {
  tr_attr_entry_t *entry = tr_message_new(&tensorflow__node_def__attr_entry__descriptor, builder->arena);
  entry->key = (char *)name;
  entry->value = tr_message_new(&tensorflow__attr_value__descriptor, builder->arena);
  entry->value->value_case = kind;
  node->attr[node->n_attr++] = entry;
  return entry->value;
}

// The node has room for one more attr. It needs no device, as its edge from the variable places it.
static Tensorflow__NodeDef *add_node(builder_t *builder, const tr_saved_variable_t *variable, const char *op,
                                     const char *dtype_attr, size_t input_count) {
  Tensorflow__NodeDef *node = tr_message_new(&tensorflow__node_def__descriptor, builder->arena);
  node->name = tr_arena_printf(builder->arena, "%s/tryst_checkpoint/%s", variable->name, op);
  node->op = (char *)op;
  node->input =
      tr_arena_copy(builder->arena, (const char *[]){variable->name, variable->new_value}, 2 * sizeof(char *));
  node->n_input = input_count;
  node->attr = TR_ARENA_NEW(builder->arena, tr_attr_entry_t *, 2);
  if (dtype_attr) add_attr(builder, node, dtype_attr, TR_ATTR_KIND(TYPE))->type = (Tensorflow__DataType)variable->dtype;
  TR_PUSH(builder->arena, &builder->nodes, node);
  return node;
}

static void add_nodes(builder_t *builder, bool is_resource, tr_saved_variable_t *variable) {
  variable->new_value = add_node(builder, variable, "Placeholder", "dtype", 0)->name;
  if (is_resource) {
    variable->is_set = add_node(builder, variable, "VarIsInitializedOp", NULL, 1)->name;
    variable->value = add_node(builder, variable, "ReadVariableOp", "dtype", 1)->name;
    variable->assign = add_node(builder, variable, "AssignVariableOp", "dtype", 2)->name;
    return;
  }
  variable->is_set = add_node(builder, variable, "IsVariableInitialized", "dtype", 1)->name;
  variable->value = variable->name;
  Tensorflow__NodeDef *assign = add_node(builder, variable, "Assign", "T", 2);
  add_attr(builder, assign, "validate_shape", TR_ATTR_KIND(B))->b = false;  // A step may have changed the shape.
  variable->assign = assign->name;
}

// The node has not been validated yet.
static tr_status_t describe(const Tensorflow__NodeDef *def, tr_arena_t *arena, tr_saved_variable_t *out_variable) {
  const tr_node_t node = {.attrs = {def->attr, (int32_t)def->n_attr}};
  const tr_attr_t *dtype = tr_node_optional_attr(&node, "dtype", TR_ATTR_KIND(TYPE));
  const tr_attr_t *declared = tr_node_optional_attr(&node, "shape", TR_ATTR_KIND(SHAPE));
  TR_REQUIRE(dtype && declared, "it lacks a dtype or a shape");
  TR_REQUIRE(tr_dtype_in(dtype->type, TR_STORABLE_DTYPES), "it holds neither numbers nor strings");
  TR_REQUIRE(!def->n_input, "it waits for '%s', which saving it would run", def->input[0]);
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_shape_from_proto(declared->shape, dims, &shape));
  tr_saved_variable_t variable = {.name = tr_arena_strdup(arena, tr_str(def->name)), .dtype = (tr_dtype_t)dtype->type};
  variable.description =
      tr_arena_printf(arena, "%s: %s%s", def->name, tr_dtype_name(variable.dtype), TR_SHAPE_TEXT(shape));
  variable.size = (double)tr_dtype_size(variable.dtype);
  for (int i = 0; i < shape.rank; i++) variable.size *= (double)TR_MAX(dims[i], 1);
  *out_variable = variable;
  return TR_OK;
}

// The name and the task of a variable inside a function depend on the call, so a checkpoint has no key for it.
static tr_status_t refuse_variables_in_functions(const Tensorflow__FunctionDefLibrary *library) {
  for (size_t i = 0; library && i < library->n_function; i++) {
    const Tensorflow__FunctionDef *function = library->function[i];
    for (size_t j = 0; j < function->n_node_def; j++) {
      TR_REQUIRE(!tr_op_declares_variable(function->node_def[j]->op),
                 "cannot save variable '%s': it is declared inside function '%s'", function->node_def[j]->name,
                 function->signature ? function->signature->name : "");
    }
  }
  return TR_OK;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(((const tr_saved_variable_t *)a)->name, ((const tr_saved_variable_t *)b)->name);
}

tr_status_t tr_variables_expose(Tensorflow__GraphDef *graph, tr_arena_t *arena, tr_saved_variables_t *out_variables) {
  TR_TRY(refuse_variables_in_functions(graph->library));
  builder_t builder = {.arena = arena};
  for (size_t i = 0; i < graph->n_node; i++) TR_PUSH(arena, &builder.nodes, graph->node[i]);
  for (size_t i = 0; i < graph->n_node; i++) {
    const Tensorflow__NodeDef *def = graph->node[i];
    if (!tr_op_declares_variable(def->op)) continue;
    tr_saved_variable_t variable;
    TR_TRY(tr_status_annotate(describe(def, arena, &variable), "cannot save variable '%s'", def->name));
    add_nodes(&builder, strcmp(def->op, "VarHandleOp") == 0, &variable);
    TR_PUSH(arena, out_variables, variable);
  }
  graph->node = builder.nodes.items;
  graph->n_node = (size_t)builder.nodes.count;
  if (out_variables->count)
    qsort(out_variables->items, (size_t)out_variables->count, sizeof(tr_saved_variable_t), compare_names);
  return TR_OK;
}
