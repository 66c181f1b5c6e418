#include "graph/passes/feed_dependencies.h"

#include "base/alloc.h"

void tr_feed_dependencies_init(tr_feed_dependencies_t *dependencies, tr_arena_t *arena, const tr_graph_t *graph,
                               int32_t fetch_count) {
  int32_t count = graph->nodes.count;
  *dependencies = (tr_feed_dependencies_t){.node_count = count,
                                           .first_source = TR_ARENA_NEW(arena, int32_t, count + 1),
                                           .feeds = TR_ARENA_NEW(arena, int32_t, count),
                                           .fetch_nodes = TR_ARENA_NEW(arena, int32_t, fetch_count)};
  tr_ints_t sources = {0};
  for (int32_t id = 0; id < count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    for (int i = 0; i < tr_node_source_count(node); i++) TR_PUSH(arena, &sources, *tr_node_source(node, i));
    dependencies->first_source[id + 1] = sources.count;
    dependencies->feeds[id] = tr_node_role(node) == TR_ROLE_ARG ? (int32_t)tr_attr_int(node, "index") : -1;
  }
  dependencies->sources = sources.items;
  for (int32_t i = 0; i < fetch_count; i++)
    dependencies->fetch_nodes[i] = graph->roots.items[i];  // They are the first roots.
}

tr_status_t tr_feed_dependencies_find_unfed(const tr_feed_dependencies_t *dependencies, const int32_t *fetches,
                                            int32_t fetch_count, const bool *is_fed, int32_t *out_fetch,
                                            int32_t *out_feed) {
  *out_fetch = *out_feed = -1;
  TR_AUTO_FREE bool *is_seen = tr_alloc_array((size_t)dependencies->node_count, sizeof(bool));
  TR_AUTO_FREE int32_t *stack = tr_alloc_array((size_t)dependencies->node_count + 1, sizeof(int32_t));
  if (!is_seen || !stack) return tr_out_of_memory();
  for (int32_t i = 0; i < fetch_count; i++) {
    stack[0] = dependencies->fetch_nodes[fetches[i]];
    for (int32_t depth = 1; depth;) {
      int32_t id = stack[--depth];
      if (dependencies->feeds[id] >= 0 && !is_fed[dependencies->feeds[id]]) {
        *out_fetch = fetches[i];
        *out_feed = dependencies->feeds[id];
        return TR_OK;
      }
      for (int32_t edge = dependencies->first_source[id]; edge < dependencies->first_source[id + 1]; edge++) {
        int32_t source = dependencies->sources[edge];
        if (!is_seen[source]) stack[depth++] = source;
        is_seen[source] = true;
      }
    }
  }
  return TR_OK;
}
