// One node of a graph, and the functions that read its attrs.
#pragma once

#include "graph/op.h"
#include "proto/message.h"

// The type of an edge. It is a dtype, with TR_REF added if the edge is a reference, or TR_NO_DTYPE if it is not known.
typedef uint8_t tr_type_t;
enum { TR_REF = 100 };
static inline bool tr_type_is_ref(tr_type_t type) { return type >= TR_REF; }
static inline tr_dtype_t tr_type_dtype(tr_type_t type) { return tr_type_is_ref(type) ? type - TR_REF : type; }

// One output of a node: the node's id and the number of the output.
typedef struct {
  int32_t node;
  int32_t port;
} tr_endpoint_t;

typedef Tensorflow__NodeDef__AttrEntry tr_attr_entry_t;

enum { TR_UNPLACED = -1 };

typedef struct {
  const char *name;
  const char *op_name;
  const tr_op_t *op;  // NULL if the op is not registered.
  const char *requested_device;
  int32_t id;    // The node's position in the graph.
  int32_t task;  // The position of its task in the session's cluster, or TR_UNPLACED.
  int32_t output_count;
  bool follows_input;   // Placement prefers the task of the node's first input.
  bool is_pinned;       // The node outputs a resource that lives on `task`, so placement never moves it.
  bool is_whole_call;   // The graph consists only of this node, its arguments and its results.
  bool takes_deferred;  // The node is a _Retval whose caller can deal with a deferred tensor.
  TR_VECTOR(tr_endpoint_t) inputs;
  tr_ints_t controls;  // The control inputs: the ids of nodes that must finish first.
  TR_VECTOR(tr_attr_entry_t *) attrs;
  const tr_type_t *input_types;   // NULL if the op is not registered.
  const tr_type_t *output_types;  // NULL if the op is not registered.
} tr_node_t;

static inline bool tr_node_is(const tr_node_t *node, const char *op_name) {
  return strcmp(node->op_name, op_name) == 0;
}

static inline tr_role_t tr_node_role(const tr_node_t *node) { return node->op ? node->op->role : TR_ROLE_UNKNOWN; }

// Whether the node's op is a composite. Such an op has a signature but no kernel, because a pass replaces it with
// simpler ops.
static inline bool tr_node_is_composite(const tr_node_t *node) { return node->op && node->op->role == TR_ROLE_UNKNOWN; }

static inline bool tr_node_calls_function(const tr_node_t *node) {
  return tr_node_role(node) >= TR_ROLE_CALL && tr_node_role(node) <= TR_ROLE_WHILE;
}

// Returns the node's own value for the attr, or else the op's default, or else NULL.
const tr_attr_t *tr_node_attr(const tr_node_t *node, const char *name);

// The tr_attr_ functions are only for attrs in the op's signature. Validation has already checked that each of those is
// present and of the right kind.
static inline int64_t tr_attr_int(const tr_node_t *node, const char *name) { return tr_node_attr(node, name)->i; }
static inline float tr_attr_float(const tr_node_t *node, const char *name) { return tr_node_attr(node, name)->f; }
static inline bool tr_attr_bool(const tr_node_t *node, const char *name) { return tr_node_attr(node, name)->b; }

static inline tr_dtype_t tr_attr_dtype(const tr_node_t *node, const char *name) {
  return (tr_dtype_t)tr_node_attr(node, name)->type;
}

static inline tr_str_t tr_attr_string(const tr_node_t *node, const char *name) {
  return tr_str_of_bytes(tr_node_attr(node, name)->s);
}

// Returns an empty list if the attr is missing or is not a list.
const tr_attr_list_t *tr_attr_list(const tr_node_t *node, const char *name);

// Returns the position of a string attr's value among the choices that the signature lists for it, or -1.
int tr_attr_choice(const tr_node_t *node, const char *name);

// Reads an attr that need not be in the signature. Returns NULL unless it is present and of this kind.
const tr_attr_t *tr_node_optional_attr(const tr_node_t *node, const char *name, tr_attr_kind_t kind);

// Whether the node has the `shared_name` by which TensorFlow's clients ask for a new resource in each run.
static inline bool tr_node_wants_new_resource(const tr_node_t *node) {
  const tr_attr_t *name = tr_node_optional_attr(node, "shared_name", TR_ATTR_KIND(S));
  return name && tr_str_is(tr_str_of_bytes(name->s), "cd2c89b7-88b7-44c8-ad83-06c2a9158347");
}

// Lowering puts this attr on the random ops and the calls inside a function that has its own random streams. Within one
// plan, nodes with the same value share a stream.
#define TR_INSTANCE_ATTR "_instance"

// A seeded random node that has this attr keeps the position of its stream in a counter of the session's resources, and
// not in its kernel. The attr's value names the counter.
#define TR_COUNTER_ATTR "_stream_counter"

// Consumes `status`, and returns it with this node as its origin. It also appends the "{{node NAME}}" tag by which
// TensorFlow's clients find the node.
tr_status_t tr_node_blame(const char *node_name, tr_status_t status);
