// `tryst ops`.
#include <stdio.h>
#include <stdlib.h>

#include "api/graph.h"
#include "cli/command.h"

static void print_dtypes(tr_dtypes_t dtypes) {
  const char *separator = "";
  for (int dtype = 0; dtype < TR_DTYPE_COUNT; dtype++) {
    if (!tr_dtype_in(dtype, dtypes)) continue;
    printf("%s%s", separator, tr_dtype_name(dtype));
    separator = ", ";
  }
}

static void print_summary(const tr_op_t *op) {
  printf("%s", op->name);
  const char *separator = "  ";
  for (int i = 0; i < op->attrs.count; i++) {
    const tr_attr_def_t *attr = &op->attrs.items[i];
    if (attr->kind != TR_ATTR_KIND(TYPE)) continue;
    printf("%s%s: %s", separator, attr->name, attr->dtypes == TR_ALL_DTYPES ? "any" : "");
    if (attr->dtypes != TR_ALL_DTYPES) print_dtypes(attr->dtypes);
    separator = "; ";
  }
}

static void print_args(const tr_arg_defs_t *args) {
  printf("(");
  for (int i = 0; i < args->count; i++) {
    const tr_arg_def_t *arg = &args->items[i];
    printf("%s%s: %s", i ? ", " : "", arg->name, arg->is_ref ? "ref " : "");
    if (arg->count_attr) printf("%s*", arg->count_attr);
    printf("%s", arg->type_attr ? arg->type_attr : tr_dtype_name(arg->dtype));
  }
  printf(")");
}

static void print_kind(const tr_attr_def_t *attr) {
  static const char *const names[] = {[TR_ATTR_KIND(S)] = "string",      [TR_ATTR_KIND(I)] = "int",
                                      [TR_ATTR_KIND(F)] = "float",       [TR_ATTR_KIND(B)] = "bool",
                                      [TR_ATTR_KIND(TYPE)] = "type",     [TR_ATTR_KIND(SHAPE)] = "shape",
                                      [TR_ATTR_KIND(TENSOR)] = "tensor", [TR_ATTR_KIND(FUNC)] = "func"};
  if (attr->choices.count) {
    for (int i = 0; i < attr->choices.count; i++) printf("%s'%s'", i ? ", " : "{", attr->choices.items[i]);
    printf("}");
  } else if (attr->kind == TR_ATTR_KIND(TYPE) && attr->dtypes != TR_ALL_DTYPES) {
    printf("{");
    print_dtypes(attr->dtypes);
    printf("}");
  } else {
    printf("%s", names[attr->kind]);
  }
}

static void print_string(tr_str_t text) {
  printf("'");
  for (size_t i = 0; i < text.size; i++) printf("%s", text.data[i] == '\n' ? "\\n" : (char[]){text.data[i], 0});
  printf("'");
}

static void print_default(const tr_attr_t *value) {
  switch (value->value_case) {
    case TR_ATTR_KIND(I): printf("%lld", (long long)value->i); break;
    case TR_ATTR_KIND(F): printf("%g", value->f); break;
    case TR_ATTR_KIND(B): printf("%s", value->b ? "true" : "false"); break;
    case TR_ATTR_KIND(S): print_string(tr_str_of_bytes(value->s)); break;
    case TR_ATTR_KIND(TYPE): printf("%s", tr_dtype_name(value->type)); break;
    case TR_ATTR_KIND(SHAPE): printf("%s", value->shape->unknown_rank ? "?" : "[]"); break;
    case TR_ATTR_KIND(LIST):
      printf("[");
      for (size_t i = 0; i < value->list->n_i; i++) printf("%s%lld", i ? ", " : "", (long long)value->list->i[i]);
      for (size_t i = 0; i < value->list->n_f; i++) printf("%s%g", i ? ", " : "", value->list->f[i]);
      printf("]");
      break;
    default: printf("..."); break;
  }
}

// In the notation of graph/op.h.
static void print_signature(const tr_op_t *op) {
  printf("%s%s", op->is_stateful ? "stateful " : "", op->name);
  print_args(&op->inputs);
  printf(" -> ");
  print_args(&op->outputs);
  for (int i = 0; i < op->attrs.count; i++) {
    const tr_attr_def_t *attr = &op->attrs.items[i];
    printf("; %s: %s", attr->name, attr->is_list ? "list(" : "");
    print_kind(attr);
    if (attr->is_list) printf(")");
    if (attr->minimum != INT64_MIN) printf(" >= %lld", (long long)attr->minimum);
    if (!attr->default_value) continue;
    printf(" = ");
    print_default(attr->default_value);
  }
}

static int compare_names(const void *left, const void *right) {
  return strcmp((*(const tr_op_t *const *)left)->name, (*(const tr_op_t *const *)right)->name);
}

static tr_status_t list_ops(const tr_arguments_t *arguments) {
  TR_CLEANUP(tr_ops_deinit) tr_ops_t ops = {0};
  TR_TRY(tr_ops_add_all(&ops, arguments));
  qsort(ops.all.items, (size_t)ops.all.count, sizeof(tr_op_t *), compare_names);  // No lookup follows.
  void (*print)(const tr_op_t *op) = tr_flag(arguments, "signatures") ? print_signature : print_summary;
  for (int i = 0; i < ops.all.count; i++) {
    print(ops.all.items[i]);
    printf("\n");
  }
  return TR_OK;
}

static const tr_flag_t flags[] = {
    {"signatures", NULL, "print each op's inputs, outputs, attrs and defaults", 0},
    {"plugin", "FILE", "also list the ops of this shared library", TR_FLAG_REPEATS},
    {0},
};

const tr_command_t tr_ops_command = {
    .name = "ops",
    .summary = "list the ops that Tryst has, with their dtypes",
    .description = "Lists the ops that Tryst has, one a line, with the dtypes that each type attr takes.",
    .example = "tryst ops --signatures | grep Conv2D",
    .flag_tables = {flags},
    .run = list_ops,
};
