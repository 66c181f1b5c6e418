#include "graph/library.h"

static tr_status_t convert_attr(const Tensorflow__OpDef__AttrDef *def, tr_attr_def_t *out_attr) {
  *out_attr = (tr_attr_def_t){
      .name = def->name, .minimum = INT64_MIN, .dtypes = TR_ALL_DTYPES, .default_value = def->default_value};
  tr_str_t type = tr_str(def->type);
  out_attr->is_list = tr_str_consume(&type, "list(");
  out_attr->kind = tr_attr_kind_named(tr_str_split(&type, ')'));
  TR_REQUIRE(out_attr->kind, "attr '%s' has the unknown type '%s'", def->name, def->type);
  return TR_OK;
}

static void convert_args(tr_arena_t *arena, Tensorflow__OpDef__ArgDef **defs, size_t count, tr_arg_defs_t *out_args) {
  for (size_t i = 0; i < count; i++) {
    const Tensorflow__OpDef__ArgDef *def = defs[i];
    tr_arg_def_t arg = {.name = def->name, .dtype = (tr_dtype_t)def->type, .is_ref = def->is_ref};
    if (*def->type_attr) arg.type_attr = def->type_attr;
    if (*def->type_list_attr) arg.type_attr = def->type_list_attr;
    if (*def->number_attr) arg.count_attr = def->number_attr;
    TR_PUSH(arena, out_args, arg);
  }
}

static tr_status_t convert_signature(tr_arena_t *arena, const Tensorflow__OpDef *signature, tr_op_t *op) {
  for (size_t i = 0; i < signature->n_attr; i++) {
    tr_attr_def_t attr;
    TR_TRY(convert_attr(signature->attr[i], &attr));
    TR_PUSH(arena, &op->attrs, attr);
  }
  convert_args(arena, signature->input_arg, signature->n_input_arg, &op->inputs);
  convert_args(arena, signature->output_arg, signature->n_output_arg, &op->outputs);
  return tr_op_check_args(op);
}

tr_status_t tr_library_add(tr_library_t *library, tr_arena_t *arena,
                           const Tensorflow__FunctionDefLibrary *definitions) {
  for (size_t i = 0; definitions && i < definitions->n_function; i++) {
    const Tensorflow__OpDef *signature = definitions->function[i]->signature;
    TR_REQUIRE(signature && *signature->name, "function %zu of the library has no name", i);
    if (tr_library_find(library, signature->name)) continue;
    tr_op_t *op = TR_ARENA_NEW(arena, tr_op_t, 1);
    *op = (tr_op_t){.name = signature->name,
                    .role = TR_ROLE_CALL,
                    .is_stateful = signature->is_stateful,
                    .function = definitions->function[i]};
    TR_TRY(tr_status_annotate(convert_signature(arena, signature, op), "function '%s'", op->name));
    TR_PUSH(arena, &library->functions, op);
    tr_index_add(&library->by_name, arena, tr_str(op->name), library->functions.count - 1);
  }
  for (size_t i = 0; definitions && i < definitions->n_gradient; i++) {
    TR_PUSH(arena, &library->gradients, definitions->gradient[i]);
    tr_index_add(&library->gradients_by_name, arena, tr_str(definitions->gradient[i]->function_name),
                 library->gradients.count - 1);
  }
  return TR_OK;
}

const tr_op_t *tr_library_find(const tr_library_t *library, const char *name) {
  if (!library) return NULL;
  int32_t index = tr_index_get(&library->by_name, tr_str(name));
  if (index >= 0) return library->functions.items[index];
  return library->find_more ? library->find_more(library, name) : NULL;
}

const char *tr_library_find_gradient(const tr_library_t *library, const char *name) {
  int32_t position = library ? tr_index_get(&library->gradients_by_name, tr_str(name)) : -1;
  return position < 0 ? NULL : library->gradients.items[position]->gradient_func;
}
