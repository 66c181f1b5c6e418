#include "services/jobs/used_resources.h"

// The copy has the node's task and attrs, and an op that gives the resource's handle.
static tr_node_t *copy_declaration(const tr_session_t *session, const tr_node_t *node, tr_arena_t *arena) {
  const char *staging_op = tr_node_staging_handle_op(node);
  const tr_op_t *op = staging_op ? tr_ops_find(tr_session_graph(session)->ops, staging_op) : node->op;
  tr_node_t *copy = TR_ARENA_NEW(arena, tr_node_t, 1);
  *copy = (tr_node_t){tr_arena_strdup(arena, tr_str(node->name)), op->name, op, .task = node->task};
  for (int32_t i = 0; i < node->attrs.count; i++) {
    tr_attr_entry_t *attr;
    if (!tr_op_find_attr(op, node->attrs.items[i]->key)) continue;
    tr_status_free(tr_message_copy(node->attrs.items[i], arena, &attr));  // A guarded arena does not fail.
    TR_PUSH(arena, &copy->attrs, attr);
  }
  return copy;
}

// Only its task, container and shared name identify a resource that no node of the graph itself makes. The name starts
// with a slash, as no node's does.
static tr_used_resource_t describe_inner(const tr_session_t *session, const tr_node_t *node, bool is_placed,
                                         tr_arena_t *arena) {
  tr_used_resource_t resource = {tr_arena_printf(arena, "/%s", node->name), .is_in_function = true};
  if (!is_placed || (node->inputs.count && !tr_node_staging_handle_op(node))) {
    resource.obstacle = "is made inside a function";
  } else if (!tr_attr_string(node, "shared_name").size) {
    resource.obstacle = "has no shared_name, and no node of the graph gives its handle";
  } else {
    resource.name = tr_arena_printf(
        arena, "%s/%.*s/%.*s", tr_cluster_view_task(tr_session_view(session), node->task)->name,
        TR_STR_ARGS(tr_attr_string(node, "container")), TR_STR_ARGS(tr_attr_string(node, "shared_name")));
  }
  return resource;
}

void tr_used_resources_add(tr_used_resources_t *resources, const tr_session_t *session, const tr_node_t *node,
                           bool is_placed, tr_arena_t *arena) {
  tr_state_kind_t kind = tr_node_declared_kind(node);
  if (!kind) return;
  int32_t id = is_placed && !tr_node_staging_handle_op(node) ? tr_session_find_node(session, tr_str(node->name)) : -1;
  const tr_node_t *own = id < 0 ? NULL : tr_graph_node(tr_session_graph(session), id);
  tr_used_resource_t resource =
      own ? (tr_used_resource_t){.name = own->name} : describe_inner(session, node, is_placed, arena);
  if (tr_index_add(&resources->names, arena, tr_str(resource.name), resources->count) != resources->count) return;
  resource.kind = kind;
  resource.node = own ? own : copy_declaration(session, node, arena);
  TR_PUSH(arena, resources, resource);
}
