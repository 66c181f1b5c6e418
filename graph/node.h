// One node of a graph, and its attrs.
#pragma once

#include "graph/op.h"
#include "proto/message.h"

// The type of an edge: a dtype, plus TR_REF if it is a reference. TR_NO_DTYPE where it is not known.
typedef uint8_t tr_type_t;
enum { TR_REF = 100 };
static inline bool tr_type_is_ref(tr_type_t type) { return type >= TR_REF; }
static inline tr_dtype_t tr_type_dtype(tr_type_t type) { return tr_type_is_ref(type) ? type - TR_REF : type; }

// An output of a node.
typedef struct {
  int32_t node;
  int32_t port;
} tr_endpoint_t;

typedef Tensorflow__NodeDef__AttrEntry tr_attr_entry_t;

enum { TR_UNPLACED = -1 };

typedef struct {
  const char *name;
  const char *op_name;
  const tr_op_t *op;  // NULL for an op that is not registered.
  const char *requested_device;
  int32_t id;    // Its position in the graph.
  int32_t task;  // A position in the session's cluster, or TR_UNPLACED.
  int32_t output_count;
  bool follows_input;  // Placement puts it with its first input, other things being equal.
  bool is_pinned;      // It gives out a resource that lives on `task`, so placement never moves it.
  bool is_whole_call;  // The graph is only this node, with its arguments and its results.
  TR_VECTOR(tr_endpoint_t) inputs;
  tr_ints_t controls;  // The nodes that must finish first.
  TR_VECTOR(tr_attr_entry_t *) attrs;
  const tr_type_t *input_types;  // These two are NULL where the op is unknown.
  const tr_type_t *output_types;
} tr_node_t;

static inline bool tr_node_is(const tr_node_t *node, const char *op_name) {
  return strcmp(node->op_name, op_name) == 0;
}

static inline tr_role_t tr_node_role(const tr_node_t *node) { return node->op ? node->op->role : TR_ROLE_UNKNOWN; }

// A composite op has a signature but no kernel, since a pass takes it apart (graph/passes/composites.h).
static inline bool tr_node_is_composite(const tr_node_t *node) { return node->op && node->op->role == TR_ROLE_UNKNOWN; }

static inline bool tr_node_calls_function(const tr_node_t *node) {
  return tr_node_role(node) >= TR_ROLE_CALL && tr_node_role(node) <= TR_ROLE_WHILE;
}

// The node's own value, else the default, else NULL.
const tr_attr_t *tr_node_attr(const tr_node_t *node, const char *name);

// Validation has checked the presence and the kind of each attr in the op's signature. These read only such attrs.
static inline int64_t tr_attr_int(const tr_node_t *node, const char *name) { return tr_node_attr(node, name)->i; }
static inline float tr_attr_float(const tr_node_t *node, const char *name) { return tr_node_attr(node, name)->f; }
static inline bool tr_attr_bool(const tr_node_t *node, const char *name) { return tr_node_attr(node, name)->b; }

static inline tr_dtype_t tr_attr_dtype(const tr_node_t *node, const char *name) {
  return (tr_dtype_t)tr_node_attr(node, name)->type;
}

static inline tr_str_t tr_attr_string(const tr_node_t *node, const char *name) {
  return tr_str_of_bytes(tr_node_attr(node, name)->s);
}

const tr_attr_list_t *tr_attr_list(const tr_node_t *node, const char *name);

// The position of a string attr's value in the signature's set, or -1.
int tr_attr_choice(const tr_node_t *node, const char *name);

// For attrs outside the signature: the value if it is there and of this kind, else NULL.
const tr_attr_t *tr_node_optional_attr(const tr_node_t *node, const char *name, tr_attr_kind_t kind);

// Marks a random op, or a call, in a function that has random streams of its own. Nodes of one plan that have the
// same value share a stream.
#define TR_INSTANCE_ATTR "_instance"

// Consumes `status`, and makes this node its origin. It also adds the tag by which TensorFlow's clients find the node.
tr_status_t tr_node_blame(const char *node_name, tr_status_t status);
