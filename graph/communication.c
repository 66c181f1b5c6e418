#include "graph/communication.h"

#include "tensor/proto.h"

#define MEMBERS_ATTR "_members_in_step"
#define OPEN_GROUP_ATTR "_open_group"
#define WHOLE_GROUP_ATTR "_whole_group"

tr_status_t tr_node_resolve_global_transfer(const tr_graph_t *graph, tr_node_t *node) {
  tr_role_t role = tr_node_role(node);
  if ((role != TR_ROLE_SEND && role != TR_ROLE_RECV) || !tr_node_attr(node, "_rendezvous")) return TR_OK;
  const tr_attr_t *choice = tr_node_optional_attr(node, "_rendezvous", TR_ATTR_KIND(S));
  TR_REQUIRE(choice && tr_str_is(tr_str_of_bytes(choice->s), "global"), "attr '_rendezvous' can only be 'global'");
  node->op = tr_ops_find(graph->ops, role == TR_ROLE_SEND ? "_GlobalSend" : "_GlobalRecv");
  return TR_OK;
}

static bool has_kernel_named(const tr_node_t *node, const char *prefix) {
  return tr_node_role(node) == TR_ROLE_KERNEL && strncmp(node->op->name, prefix, strlen(prefix)) == 0;
}

static bool is_collective(const tr_node_t *node) {
  return has_kernel_named(node, "Collective") && tr_op_find_attr(node->op, "communication_hint");
}

bool tr_node_needs_tryst(const tr_node_t *node) { return is_collective(node) || has_kernel_named(node, "_Global"); }

// A key or the size of a collective. If two operands have the same bytes, they have the same value in every run.
typedef struct {
  int64_t value;
  tr_endpoint_t source;  // The output that gives the value. Its node is -1 if the value is constant.
} operand_t;

static bool is_constant(operand_t operand) { return operand.source.node < 0; }

static operand_t constant(int64_t value) { return (operand_t){value, {-1, 0}}; }

static operand_t trace(const tr_graph_t *graph, tr_endpoint_t source) {
  enum { MAX_HOPS = 64 };
  const tr_node_t *node = tr_graph_node(graph, source.node);
  for (int hops = 0; hops < MAX_HOPS; hops++, node = tr_graph_node(graph, source.node)) {
    tr_role_t role = tr_node_role(node);
    if (role != TR_ROLE_IDENTITY && role != TR_ROLE_ENTER && role != TR_ROLE_SWITCH) break;
    source = node->inputs.items[role == TR_ROLE_IDENTITY ? source.port : 0];
  }
  const Tensorflow__TensorProto *proto =
      tr_node_role(node) == TR_ROLE_CONST ? tr_node_attr(node, "value")->tensor : NULL;
  TR_AUTO_TENSOR value = {0};
  if (proto && !(proto->tensor_shape && proto->tensor_shape->n_dim))
    tr_status_free(tr_tensor_from_proto(NULL, proto, &value));
  return value.dtype == TR_INT32 ? constant(tr_tensor_int(&value, 0)) : (operand_t){.source = source};
}

static operand_t find_operand(const tr_graph_t *graph, const tr_node_t *node, const char *name) {
  for (int32_t i = 0; i < node->op->inputs.count; i++) {
    if (strcmp(node->op->inputs.items[i].name, name) == 0) return trace(graph, node->inputs.items[i]);
  }
  const tr_attr_t *attr = tr_node_optional_attr(node, name, TR_ATTR_KIND(I));
  return constant(attr ? attr->i : 0);
}

typedef struct {
  tr_node_t *node;
  operand_t group_key;
  int32_t first;       // The position of the first member of its collective.
  int32_t task_count;  // Set only in the first member of a collective.
} member_t;

void tr_graph_mark_collectives(tr_graph_t *graph) {
  tr_index_t collectives = {0};  // From the two keys to their first member.
  tr_index_t seen = {0};         // The pairs of a first member and a task that have been counted.
  TR_VECTOR(member_t) members = {0};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    if (!is_collective(node)) continue;
    operand_t keys[] = {find_operand(graph, node, "group_key"), find_operand(graph, node, "instance_key")};
    // Each member may compute the instance key for itself, so different sources may still be one collective.
    if (!is_constant(keys[1])) keys[1] = (operand_t){0};
    int32_t first = tr_index_add_copy(&collectives, graph->arena, TR_KEY_OF(keys), members.count);
    TR_PUSH(graph->arena, &members, (member_t){node, keys[0], first, 0});
    int32_t place[] = {first, node->task};
    members.items[first].task_count += tr_index_add_copy(&seen, graph->arena, TR_KEY_OF(place), id) == id;
  }
  for (int32_t i = 0; i < members.count; i++) {
    const member_t *member = &members.items[i];
    int32_t count = members.items[member->first].task_count;
    tr_node_set_int(graph, member->node, MEMBERS_ATTR, count);
    operand_t size = find_operand(graph, member->node, "group_size");
    if (is_constant(size) && count >= size.value) tr_node_set_bool(graph, member->node, WHOLE_GROUP_ATTR, true);
    if (is_constant(member->group_key) && is_constant(size) && count < size.value)
      tr_node_set_int(graph, member->node, OPEN_GROUP_ATTR, member->group_key.value);
  }
}

int64_t tr_node_members_in_step(const tr_node_t *node) {
  const tr_attr_t *count = tr_node_optional_attr(node, MEMBERS_ATTR, TR_ATTR_KIND(I));
  return count ? count->i : 0;
}

bool tr_node_has_whole_group(const tr_node_t *node) { return tr_node_attr(node, WHOLE_GROUP_ATTR) != NULL; }

bool tr_node_find_open_group(const tr_node_t *node, int32_t *out_group_key) {
  const tr_attr_t *key = is_collective(node) ? tr_node_optional_attr(node, OPEN_GROUP_ATTR, TR_ATTR_KIND(I)) : NULL;
  *out_group_key = key ? (int32_t)key->i : 0;
  return key;
}
