#include "services/jobs/preflight.h"

typedef struct {
  const tr_session_t *session;
  const tr_signature_t *signature;
  bool starts_empty;
  tr_arena_t arena;
} check_t;

static bool needs_value(const tr_node_t *node) {
  static const char *const starts[] = {"ReadVariable", "AssignAdd",     "AssignSub",
                                       "Apply",        "ResourceApply", "ResourceGather"};
  for (size_t i = 0; i < TR_COUNT_OF(starts); i++) {
    if (strncmp(node->op_name, starts[i], strlen(starts[i])) == 0) return true;
  }
  return false;
}

// Whether the node might give a variable its first value, or keep a reader from running.
static bool may_prevent_unset_read(const tr_node_t *node) {
  return tr_node_is(node, "Assign") || tr_node_is(node, "AssignVariableOp") || tr_node_role(node) == TR_ROLE_SWITCH ||
         tr_node_calls_function(node);
}

static tr_status_t refuse_unset_variables(const tr_graph_t *graph) {
  const char *unset = NULL;
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    if (may_prevent_unset_read(node)) return TR_OK;
    if (unset || !node->inputs.count || !needs_value(node)) continue;
    const tr_node_t *source = tr_graph_input_node(graph, node, 0);
    if (tr_op_declares_variable(source->op_name)) unset = source->name;
  }
  if (!unset) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION,
                  "variable '%s' would have no value: a job has variables of its own, so it needs an init node", unset);
}

static tr_status_t check_subgraph(void *context) {
  check_t *check = context;
  tr_graph_t needed;
  TR_TRY(tr_session_extract(check->session, check->signature, &check->arena, &needed));
  for (int32_t id = 0; id < needed.nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(&needed, id);
    TR_REQUIRE(tr_node_role(node) != TR_ROLE_PLACEHOLDER, "the placeholder '%s' needs a feed", node->name);
  }
  return check->starts_empty ? refuse_unset_variables(&needed) : TR_OK;
}

tr_status_t tr_preflight_check(const tr_session_t *session, const tr_signature_t *signature, bool starts_empty) {
  check_t check = {session, signature, .starts_empty = starts_empty};
  tr_status_t status = tr_arena_guard(&check.arena, check_subgraph, &check);
  tr_arena_deinit(&check.arena);
  return status;
}
