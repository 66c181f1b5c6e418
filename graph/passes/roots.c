#include "graph/passes/roots.h"

void tr_graph_find_roots(tr_graph_t *graph) {
  bool *is_awaited = TR_ARENA_NEW(graph->arena, bool, graph->nodes.count);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    for (int i = 0; i < tr_node_source_count(node); i++) {
      int32_t source = *tr_node_source(node, i);
      is_awaited[source] |= !tr_is_back_edge(tr_graph_node(graph, source), node);
    }
  }
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    bool is_root = !is_awaited[id] || tr_node_attr(tr_graph_node(graph, id), "_is_root");
    if (is_root) TR_PUSH(graph->arena, &graph->roots, id);
  }
}
