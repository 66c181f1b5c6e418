#include "master/feed_keeping.h"

#include <fnmatch.h>

#include "graph/passes/effects.h"

// An extended glob of the ops that have state or use a resource, but keep no input beyond their step.
#define KEEP_NOTHING                                                                                           \
  "@(ReadVariableOp|ResourceGather*|VarIsInitializedOp|IsVariableInitialized|LookupTable@(Find|Size)*|Assert|" \
  "CheckNumerics*|Print*|Empty|TensorArray*|Stack*)"

static bool may_keep_input(const tr_node_t *node) {
  if (!node->inputs.count || tr_op_is_random(node->op)) return false;
  if (tr_node_role(node) >= TR_ROLE_CALL) return true;
  if (tr_node_role(node) != TR_ROLE_KERNEL) return false;
  bool has_state = node->op->is_stateful;
  for (int i = 0; i < node->op->inputs.count; i++)
    has_state |= node->op->inputs.items[i].is_ref || node->op->inputs.items[i].dtype == TR_RESOURCE;
  for (int i = 0; i < node->op->attrs.count; i++) has_state |= node->op->attrs.items[i].kind == TR_ATTR_KIND(FUNC);
  return has_state && fnmatch(KEEP_NOTHING, node->op_name, FNM_EXTMATCH) != 0;
}

bool tr_graph_may_keep_feeds(const tr_graph_t *graph) {
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    if (may_keep_input(tr_graph_node(graph, id))) return true;
  }
  return false;
}
