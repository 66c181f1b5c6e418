#include "api/nodes.h"

#include "api/attr_text.h"
#include "graph/validate.h"

static tr_attr_t *new_attr(tr_arena_t *arena, tr_node_t *node, const char *name, tr_attr_kind_t kind) {
  return tr_node_new_attr(&(tr_graph_t){.arena = arena}, node, name, kind);
}

static bool is_given(const tr_node_t *node, const char *name) {
  for (int i = 0; i < node->attrs.count; i++) {
    if (strcmp(node->attrs.items[i]->key, name) == 0) return true;
  }
  return false;
}

// Reads either the tensor attrs or all other attrs. Tensors are read last, since their dtype comes from another attr.
static tr_status_t read_attrs(tr_arena_t *arena, tryst_list_t attrs, bool wants_tensors, tr_node_t *node) {
  for (; attrs && *attrs; attrs++) {
    const char *equals = strchr(*attrs, '=');
    TR_REQUIRE(equals, "attr '%s' is not written as NAME=VALUE", *attrs);
    const char *name = tr_arena_strdup(arena, (tr_str_t){*attrs, (size_t)(equals - *attrs)});
    const tr_attr_def_t *def = tr_op_find_attr(node->op, name);
    TR_REQUIRE(def, "there is no attr '%s'", name);
    if ((def->kind == TR_ATTR_KIND(TENSOR)) != wants_tensors) continue;
    TR_REQUIRE(!is_given(node, name), "attr '%s' is given twice", name);
    const tr_attr_t *dtype = tr_node_optional_attr(node, "dtype", TR_ATTR_KIND(TYPE));
    tr_attr_t *value = new_attr(arena, node, name, def->is_list ? TR_ATTR_KIND(LIST) : def->kind);
    TR_TRY(
        tr_status_annotate(tr_attr_parse(arena, def, equals + 1, dtype ? (tr_dtype_t)dtype->type : TR_NO_DTYPE, value),
                           "attr '%s'", name));
  }
  return TR_OK;
}

static bool has_type_list(const tr_node_t *node, const tr_arg_def_t *arg) {
  return arg->type_attr && tr_op_find_attr(node->op, arg->type_attr)->is_list;
}

// The attr that says how many tensors an argument stands for, or NULL if it is always one.
static const char *length_attr(const tr_node_t *node, const tr_arg_def_t *arg) {
  return has_type_list(node, arg) ? arg->type_attr : arg->count_attr;
}

static bool has_open_length(const tr_node_t *node, const tr_arg_def_t *arg) {
  return length_attr(node, arg) && !is_given(node, length_attr(node, arg));
}

// An argument has an open length if the attr for its length is not given. The inputs that the other arguments leave
// over are divided evenly among such arguments, which must all use the same attr.
static tr_status_t find_open_length(const tr_node_t *node, int32_t input_count, int32_t *out_length) {
  const char *open_attr = NULL;
  int64_t left_over = input_count;
  int open_count = 0;
  for (int i = 0; i < node->op->inputs.count; i++) {
    const tr_arg_def_t *arg = &node->op->inputs.items[i];
    if (!has_open_length(node, arg)) {
      left_over -= TR_MAX(tr_arg_length(node, arg), 0);
      continue;
    }
    const char *attr = length_attr(node, arg);
    TR_REQUIRE(!open_attr || strcmp(open_attr, attr) == 0, "the inputs do not tell '%s' from '%s'; give one as an attr",
               open_attr, attr);
    open_attr = attr;
    open_count++;
  }
  *out_length = open_count && left_over > 0 ? (int32_t)(left_over / open_count) : 0;
  return TR_OK;
}

static tr_status_t infer_attrs(tr_arena_t *arena, const tr_dtype_t *inputs, int32_t input_count, tr_node_t *node) {
  int32_t open_length;
  TR_TRY(find_open_length(node, input_count, &open_length));
  int64_t first = 0;
  for (int i = 0; i < node->op->inputs.count; i++) {
    const tr_arg_def_t *arg = &node->op->inputs.items[i];
    int32_t length = has_open_length(node, arg) ? open_length : TR_MAX(tr_arg_length(node, arg), 0);
    TR_REQUIRE(first + length <= input_count, "input '%s' is missing", arg->name);
    if (arg->count_attr && !is_given(node, arg->count_attr))
      new_attr(arena, node, arg->count_attr, TR_ATTR_KIND(I))->i = length;
    bool has_open_type = arg->type_attr && !is_given(node, arg->type_attr);
    if (has_open_type && has_type_list(node, arg)) {
      tr_attr_list_t *list = new_attr(arena, node, arg->type_attr, TR_ATTR_KIND(LIST))->list;
      list->type = TR_ARENA_NEW(arena, Tensorflow__DataType, length);
      for (int j = 0; j < length; j++) list->type[list->n_type++] = (Tensorflow__DataType)inputs[first + j];
    } else if (has_open_type && length && inputs[first]) {
      new_attr(arena, node, arg->type_attr, TR_ATTR_KIND(TYPE))->type = (Tensorflow__DataType)inputs[first];
    }
    first += length;
  }
  return TR_OK;
}

tr_status_t tr_node_describe(tr_arena_t *arena, const tr_op_t *op, tryst_list_t attrs, const tr_dtype_t *inputs,
                             int32_t input_count, tr_node_t *out_node) {
  *out_node = (tr_node_t){.name = op->name, .op_name = op->name, .op = op};
  TR_TRY(read_attrs(arena, attrs, false, out_node));
  TR_TRY(infer_attrs(arena, inputs, input_count, out_node));
  TR_TRY(read_attrs(arena, attrs, true, out_node));
  int32_t wanted_count;
  TR_TRY(tr_node_infer_types(arena, out_node, &wanted_count));
  TR_REQUIRE(input_count == wanted_count, "it has %d inputs but needs %d", input_count, wanted_count);
  for (int i = 0; i < input_count; i++) {
    tr_dtype_t wanted = tr_type_dtype(out_node->input_types[i]);
    TR_REQUIRE(!inputs[i] || inputs[i] == wanted, "input %d must be %s, but is %s", i, tr_dtype_name(wanted),
               tr_dtype_name(inputs[i]));
  }
  return TR_OK;
}
