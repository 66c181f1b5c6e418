#include "api/describe.h"
#include "graph/graph_def.h"
#include "graph/passes/lower.h"
#include "graph/passes/partition.h"
#include "graph/passes/place.h"
#include "graph/passes/prune.h"
#include "graph/passes/tf_compat.h"
#include "graph/validate.h"
#include "monitor/text.h"

// Runs the passes that a master without a device would run. `out_step` is the whole step with its sends and receives,
// whose `_edge` attrs still hold the numbers that pair them.
static tr_status_t partition_step(const tr_model_t *model, const tr_cluster_t *cluster, tryst_list_t targets,
                                  tr_arena_t *arena, tr_graph_t *out_step) {
  tr_graph_t whole = *out_step = (tr_graph_t){.arena = arena, .ops = model->ops, .library = &model->library};
  bool *is_visible = memset(tr_arena_alloc(arena, (size_t)cluster->tasks.count), true, (size_t)cluster->tasks.count);
  tr_placement_t placement = {cluster, is_visible, tr_choose_default_task(cluster, is_visible), .is_soft = true};
  TR_TRY(tr_graph_import(&whole, &(tr_index_t){0}, model->def));
  TR_TRY(tr_graph_place(&whole, &placement, arena));
  tr_signature_t signature = {.targets = {targets, (int32_t)tr_list_length(targets)}};
  TR_TRY(tr_graph_extract(&whole, &model->names, &signature, out_step, NULL));
  bool has_new_nodes;
  TR_TRY(tr_graph_lower(out_step, &has_new_nodes));
  TR_TRY(tr_graph_check_runnable(out_step));
  if (has_new_nodes) TR_TRY(tr_graph_place_lowered(out_step, &placement));
  return tr_graph_partition(out_step, cluster, 0, &(tr_partitions_t){0});
}

// Within quotes, Graphviz still reads escapes and HTML's entities.
static void write_text(const char *text, tr_buf_t *dot) {
  TR_AUTO_BUF printable = {0};
  tr_buf_append_escaped(&printable, tr_str(text));
  dot->failed |= printable.failed;
  for (size_t i = 0; i < printable.size; i++) {
    char next = printable.data[i];
    if (next == '"' || next == '\\') tr_buf_append(dot, "\\", 1);
    tr_buf_append(dot, &next, 1);
    if (next == '&') tr_buf_printf(dot, "amp;");
  }
}

static void write_node(const tr_node_t *node, tr_buf_t *dot) {
  tr_buf_printf(dot, "    n%d [label=\"", node->id);
  if (!tr_node_is_partition_transfer(node)) {
    write_text(node->name, dot);
    tr_buf_printf(dot, "\\n");
  }
  write_text(node->op_name, dot);
  tr_buf_printf(dot, "\"%s];\n", tr_node_is_partition_transfer(node) ? ", shape=ellipse, color=red" : "");
}

static void write_edges(const tr_graph_t *graph, tr_buf_t *dot) {
  tr_index_t sends = {0};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    for (int i = 0; i < tr_node_source_count(node); i++)
      tr_buf_printf(dot, "  n%d -> n%d%s;\n", *tr_node_source(node, i), id,
                    i < node->inputs.count ? "" : " [style=dotted]");
    if (tr_node_is_partition_transfer(node) && node->inputs.count)
      tr_index_add(&sends, graph->arena, TR_KEY_OF(tr_node_attr(node, "_edge")->i), id);
  }
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    if (!tr_node_is_partition_transfer(node) || node->inputs.count) continue;
    int32_t send = tr_index_get(&sends, TR_KEY_OF(tr_node_attr(node, "_edge")->i));
    if (send < 0) continue;
    tr_buf_printf(dot, "  n%d -> n%d [color=red, style=dashed, label=\"", send, id);
    write_text(tr_graph_input_node(graph, tr_graph_node(graph, send), 0)->name, dot);
    tr_buf_printf(dot, "\"];\n");
  }
}

tr_status_t tr_model_draw(const tr_model_t *model, const tr_cluster_t *cluster, tryst_list_t targets, tr_arena_t *arena,
                          tr_buf_t *out_text) {
  tr_graph_t step;
  TR_TRY(partition_step(model, cluster, targets, arena, &step));
  tr_ints_t *by_task = TR_ARENA_NEW(arena, tr_ints_t, cluster->tasks.count);
  for (int32_t id = 0; id < step.nodes.count; id++) TR_PUSH(arena, &by_task[tr_graph_node(&step, id)->task], id);
  tr_buf_printf(out_text, "digraph partitions {\n  node [shape=box];\n");
  for (int32_t task = 0; task < cluster->tasks.count; task++) {
    if (!by_task[task].count) continue;
    tr_buf_printf(out_text, "  subgraph cluster_%d {\n    label=\"%s\";\n", task, cluster->tasks.items[task].name);
    for (int i = 0; i < by_task[task].count; i++) write_node(tr_graph_node(&step, by_task[task].items[i]), out_text);
    tr_buf_printf(out_text, "  }\n");
  }
  write_edges(&step, out_text);
  tr_buf_printf(out_text, "}\n");
  return TR_OK;
}
