// Op signatures: the inputs, outputs and attrs of each op, with the attrs' defaults.
//
// A signature is written as one string, with the names and the order of TensorFlow's OpDef:
//
//   ConcatV2(values: N*T, axis: Tidx) -> (output: T); N: int >= 2; T: type; Tidx: {int32, int64} = int32
//   stateful Assign(ref: ref T, value: T) -> (output_ref: ref T); T: type; validate_shape: bool = true
//
// An argument's type is a dtype, a `type` attr or a `list(type)` attr, after an optional `ref` and an optional count.
// An attr is `int`, `float`, `bool`, `string`, `type`, `shape`, `tensor`, `func`, a set, or `list(...)` of one of
// these. A set of strings, such as {'SAME', 'VALID'}, gives the legal values. A set of dtypes gives those that have
// a kernel; it may use the groups `floats`, `signed`, `unsigned`, `ints`, `reals`, `complexes`, `numbers` and
// `quantized`. `>=` bounds an int, or a list's length. Defaults look like 3, 0.5, true, 'NHWC', int32, [1, 1], and
// ? for a shape of unknown rank.
#pragma once

#include "base/arena.h"
#include "base/index.h"
#include "proto/graph.pb-c.h"
#include "tensor/dtype.h"

typedef Tensorflow__AttrValue tr_attr_t;
typedef Tensorflow__AttrValue__ListValue tr_attr_list_t;
typedef Tensorflow__AttrValue__ValueCase tr_attr_kind_t;
#define TR_ATTR_KIND(name) TENSORFLOW__ATTR_VALUE__VALUE_##name

typedef struct {
  const char *name;
  tr_attr_kind_t kind;  // Of the items, for a list.
  bool is_list;
  int64_t minimum;
  tr_dtypes_t dtypes;
  TR_VECTOR(const char *) choices;
  const tr_attr_t *default_value;  // NULL if the attr is required.
} tr_attr_def_t;

typedef struct {
  const char *name;
  tr_dtype_t dtype;        // Or else:
  const char *type_attr;   // A type, or a list of types.
  const char *count_attr;  // Optional.
  bool is_ref;
} tr_arg_def_t;

typedef TR_VECTOR(tr_arg_def_t) tr_arg_defs_t;

// The ops that passes and the executor handle themselves. All others have a kernel.
typedef enum {
  TR_ROLE_KERNEL,
  TR_ROLE_CONST,
  TR_ROLE_PLACEHOLDER,
  TR_ROLE_IDENTITY,
  TR_ROLE_NO_OP,
  TR_ROLE_TRIGGER,
  TR_ROLE_SWITCH,
  TR_ROLE_MERGE,
  TR_ROLE_ENTER,
  TR_ROLE_EXIT,
  TR_ROLE_NEXT_ITERATION,
  TR_ROLE_LOOP_COND,
  TR_ROLE_SEND,
  TR_ROLE_RECV,
  TR_ROLE_ARG,
  TR_ROLE_RETVAL,
  TR_ROLE_CALL,  // From here on, they call functions.
  TR_ROLE_GRADIENT,
  TR_ROLE_IF,
  TR_ROLE_CASE,
  TR_ROLE_WHILE,
  TR_ROLE_UNKNOWN,  // Of a node whose op is not registered.
} tr_role_t;

typedef struct {
  const char *name;
  tr_role_t role;
  bool is_stateful;
  tr_arg_defs_t inputs;
  tr_arg_defs_t outputs;
  TR_VECTOR(tr_attr_def_t) attrs;
  const void *kernel;                       // What the layers above registered with the op.
  const Tensorflow__FunctionDef *function;  // Only for a function of a graph's library.
} tr_op_t;

// Start from a zeroed one. Thread-safe once the last op is added.
typedef struct {
  tr_arena_t arena;
  tr_index_t by_name;
  TR_VECTOR(tr_op_t *) all;
} tr_ops_t;

void tr_ops_deinit(tr_ops_t *ops);
tr_status_t tr_ops_add(tr_ops_t *ops, const char *signature, const void *kernel);

// Adds every op that has a role other than TR_ROLE_KERNEL.
tr_status_t tr_ops_add_builtins(tr_ops_t *ops);

const tr_op_t *tr_ops_find(const tr_ops_t *ops, const char *name);

const tr_attr_def_t *tr_op_find_attr(const tr_op_t *op, const char *name);

// Checks that the attrs that the arguments name exist and are of the right kinds.
tr_status_t tr_op_check_args(const tr_op_t *op);

// Zero unless `name` is one of "int", "float", "bool", "string", "type", "shape", "tensor" and "func".
tr_attr_kind_t tr_attr_kind_named(tr_str_t name);

static inline bool tr_op_declares_variable(const char *op_name) {
  return strcmp(op_name, "VarHandleOp") == 0 || strcmp(op_name, "VariableV2") == 0 || strcmp(op_name, "Variable") == 0;
}
