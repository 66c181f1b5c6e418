#include "graph/passes/random_streams.h"

#include "graph/graph_def.h"
#include "graph/passes/effects.h"

bool tr_node_is_seeded(const tr_node_t *node) {
  return tr_op_is_random(node->op) && (tr_attr_int(node, "seed") || tr_attr_int(node, "seed2"));
}

// A stream with TR_INSTANCE_ATTR belongs to one plan. The targets tell a job's plans apart, and its fetches may differ
// from one submission to the next.
void tr_graph_name_random_streams(tr_graph_t *graph, const tr_signature_t *signature) {
  uint64_t plan = 1;
  for (int32_t i = 0; i < signature->targets.count; i++) {
    const char *target = signature->targets.items[i];
    plan += tr_str_hash(tr_tensor_name_split(target + (*target == '^'), &(int32_t){0}));
  }
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    if (!tr_node_is_seeded(node)) continue;
    const tr_attr_t *instance = tr_node_optional_attr(node, TR_INSTANCE_ATTR, TR_ATTR_KIND(S));
    uint64_t name[] = {tr_str_hash(instance ? tr_str_of_bytes(instance->s) : tr_str(node->name)), instance ? plan : 0};
    tr_node_set_int(graph, node, TR_COUNTER_ATTR, (int64_t)(tr_str_hash(TR_KEY_OF(name)) | 1));
  }
}
