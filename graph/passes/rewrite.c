#include "graph/passes/rewrite.h"

#include <stdlib.h>

enum { MAX_SEARCHED_INPUTS = 8 };

static bool is_plain_value(tr_type_t type) {
  return !tr_type_is_ref(type) && type != TR_RESOURCE && type != TR_VARIANT;
}

bool tr_node_is_pure(const tr_graph_t *graph, const tr_node_t *node) {
  tr_role_t role = tr_node_role(node);
  bool is_pure =
      !node->op->is_stateful && (role == TR_ROLE_KERNEL || role == TR_ROLE_CONST || role == TR_ROLE_IDENTITY);
  for (int i = 0; is_pure && i < node->inputs.count; i++)
    is_pure = is_plain_value(tr_graph_type(graph, node->inputs.items[i]));
  for (int i = 0; is_pure && i < node->output_count; i++) is_pure = is_plain_value(node->output_types[i]);
  for (int i = 0; is_pure && i < node->op->attrs.count; i++)
    is_pure = node->op->attrs.items[i].kind != TR_ATTR_KIND(FUNC);
  return is_pure && node->output_count;
}

static int compare_ids(const void *a, const void *b) { return *(const int32_t *)a - *(const int32_t *)b; }

static bool is_implied_by_input(const tr_node_t *node, int32_t control) {
  if (tr_node_role(node) == TR_ROLE_MERGE) return false;
  for (int i = 0; i < TR_MIN(node->inputs.count, MAX_SEARCHED_INPUTS); i++) {
    if (node->inputs.items[i].node == control) return true;
  }
  return false;
}

void tr_node_normalize_controls(tr_node_t *node) {
  tr_ints_t *controls = &node->controls;
  if (controls->count > 1) qsort(controls->items, (size_t)controls->count, sizeof(int32_t), compare_ids);
  int32_t kept = 0;
  for (int32_t i = 0; i < controls->count; i++) {
    int32_t control = controls->items[i];
    bool is_repeated = kept && controls->items[kept - 1] == control;
    if (control != TR_NO_NODE && !is_repeated && !is_implied_by_input(node, control)) controls->items[kept++] = control;
  }
  controls->count = kept;
}

int32_t *tr_graph_count_readers(const tr_graph_t *graph) {
  int32_t *readers = TR_ARENA_NEW(graph->arena, int32_t, graph->nodes.count);
  for (int32_t i = 0; i < graph->roots.count; i++) readers[graph->roots.items[i]] = TR_PINNED;
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    for (int i = 0; i < tr_node_source_count(node); i++) {
      int32_t *count = &readers[*tr_node_source(node, i)];
      bool reads_first_output = i < node->inputs.count && node->inputs.items[i].port == 0;
      *count = reads_first_output && *count != TR_PINNED ? *count + 1 : TR_PINNED;
    }
  }
  return readers;
}
