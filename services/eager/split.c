// Cuts a placed call into a session's partitions for Tryst tasks, and components for stock ones.
//
// A partition is fed the id of each input that its task keeps, and reads the tensor with _ReadHandle. It keeps its
// results with _KeepHandle, and only their shapes are fetched. A component's task does both of these by itself.
#include <inttypes.h>

#include "graph/passes/prune.h"
#include "services/eager/function_graph.h"

typedef struct {
  tr_outline_t *outline;
  tr_graph_t *graph;
  const tr_identity_t *identities;
  tr_split_t *split;
  tr_node_t *op_id;
} splitter_t;

// An _Arg would move to its consumers, so the node that stays on the input's task is another.
static void read_in_place(const splitter_t *splitter, tr_node_t *arg, int32_t operand) {
  tr_graph_t *graph = splitter->graph;
  tr_dtype_t dtype = arg->output_types[0];
  bool is_stock = splitter->identities[arg->task].is_stock;
  tr_node_t *feed = tr_graph_add_terminal(graph, arg, "_Arg", is_stock ? dtype : TR_INT64, operand);
  tr_node_change_op(graph, arg, is_stock ? "Identity" : "_ReadHandle");
  tr_node_set_dtype(graph, arg, "T", dtype);
  tr_node_add_input(graph, arg, tr_output(feed, 0));
  tr_node_seal(graph, arg);
}

static void connect_operands(const splitter_t *splitter) {
  const tr_eager_call_t *call = splitter->outline->call;
  const char **names = TR_ARENA_NEW(splitter->graph->arena, const char *, call->operand_count + 1);
  for (int32_t i = 0; i < call->operand_count; i++) {
    tr_node_t *arg = splitter->outline->args[i];
    if (arg && !call->operands[i].is_here) read_in_place(splitter, arg, i);
    names[i] = "an input";
  }
  names[call->operand_count] = "the op's id";
  splitter->split->signature.feeds = (tr_names_t){names, call->operand_count + 1};
}

static void keep_in_place(splitter_t *splitter, tr_node_t *result, int32_t index) {
  tr_graph_t *graph = splitter->graph;
  if (!splitter->op_id)
    splitter->op_id = tr_graph_add_terminal(graph, result, "_Arg", TR_INT64, splitter->outline->call->operand_count);
  tr_node_t *keeper = tr_graph_add_beside(graph, result, "keep", "_KeepHandle");
  tr_node_set_dtype(graph, keeper, "T", result->input_types[0]);
  tr_node_set_int(graph, keeper, "output_num", index);
  tr_node_add_input(graph, keeper, tr_output(splitter->op_id, 0));
  tr_node_add_input(graph, keeper, result->inputs.items[0]);
  tr_node_seal(graph, keeper);
  result->inputs.items[0] = tr_output(keeper, 0);
  tr_node_set_dtype(graph, result, "T", TR_INT64);
  tr_node_seal(graph, result);
}

static void connect_results(splitter_t *splitter) {
  const tr_outline_t *outline = splitter->outline;
  tr_split_t *split = splitter->split;
  split->results = TR_ARENA_NEW(splitter->graph->arena, tr_result_t, outline->result_count);
  tr_names_t *fetches = &split->signature.fetches;
  const char **names = TR_ARENA_NEW(splitter->graph->arena, const char *, outline->result_count);
  fetches->items = names;
  for (int32_t i = 0; i < outline->result_count; i++) {
    tr_node_t *result = outline->results[i];
    bool can_move = result->input_types[0] != TR_RESOURCE && result->input_types[0] != TR_VARIANT;
    // A stock task may be the client, which cannot read a result that is kept for it in its own process.
    if (splitter->identities[result->task].is_stock && can_move) result->task = outline->call->view->session->task;
    split->results[i] = (tr_result_t){result->task, -1};
    if (splitter->identities[result->task].is_stock) continue;
    split->results[i].fetch = fetches->count;
    names[fetches->count++] = tr_arena_printf(splitter->graph->arena, "output %d", i);
    tr_node_set_int(splitter->graph, result, "index", split->results[i].fetch);
    if (result->task != outline->call->view->session->task) keep_in_place(splitter, result, i);
  }
}

// A function's end waits for each update of a variable. One message from each task says as much as one for each update.
static void gather_controls(tr_graph_t *graph, tr_node_t *node, tr_node_t **gatherers) {
  tr_role_t role = tr_node_role(node);
  if (node->controls.count < 2 || role == TR_ROLE_MERGE || role == TR_ROLE_TRIGGER) return;
  int32_t kept = 0;
  for (int32_t i = 0; i < node->controls.count; i++) {
    const tr_node_t *source = tr_graph_node(graph, node->controls.items[i]);
    if (source->task == node->task || tr_node_role(source) != TR_ROLE_KERNEL) {
      node->controls.items[kept++] = source->id;
      continue;
    }
    if (!gatherers[source->task]) {
      gatherers[source->task] = tr_graph_add_no_op(graph, source, "all_done");
      node->controls.items[kept++] = gatherers[source->task]->id;
    }
    tr_node_add_control(graph, gatherers[source->task], source->id);
  }
  node->controls.count = kept;
  for (int32_t i = 0; i < kept; i++) gatherers[tr_graph_node(graph, node->controls.items[i])->task] = NULL;
}

static void add_component(const splitter_t *splitter, const tr_partition_t *partition, uint64_t id) {
  tr_graph_t *graph = splitter->graph;
  tr_split_t *split = splitter->split;
  const tr_eager_call_t *call = splitter->outline->call;
  tr_component_t component = {.task = partition->task,
                              .name = tr_arena_printf(graph->arena, "%s_%" PRIx64, call->callee.name, id)};
  Tensorflow__Eager__RegisterFunctionOp *definition = &split->definitions[split->components.count];
  tensorflow__eager__register_function_op__init(definition);
  definition->function_def = tr_component_export(graph, tr_view_task(call->view, partition->task)->device, &component);
  definition->is_component_function = true;
  definition->library = partition->def->library;
  TR_PUSH(graph->arena, &split->components, component);
}

tr_status_t tr_outline_split(tr_outline_t *outline, const tr_identity_t *identities, tr_split_t *out_split) {
  const tr_eager_call_t *call = outline->call;
  const tr_worker_session_t *session = call->view->session;
  tr_graph_t *graph = &outline->graph;
  splitter_t splitter = {outline, graph, identities, out_split, NULL};
  connect_operands(&splitter);
  connect_results(&splitter);
  tr_node_t **gatherers = TR_ARENA_NEW(graph->arena, tr_node_t *, session->cluster.tasks.count);
  for (int32_t id = 0, count = graph->nodes.count; id < count; id++)
    gather_controls(graph, tr_graph_node(graph, id), gatherers);
  tr_node_t *presence = tr_graph_add_no_op(graph, &(tr_node_t){.name = "call", .task = session->task}, "here");
  TR_PUSH(graph->arena, &graph->roots, presence->id);
  TR_TRY(tr_graph_prune(graph));

  tr_partitions_t all;
  TR_TRY(tr_graph_partition(graph, &session->cluster, call->operand_count + 1, &all));
  uint64_t id = tr_eager_new_id(call->context->eager);
  TR_TRY(tr_partitions_adapt_to_stock(graph, &session->cluster, identities, id, &all));
  out_split->definitions = TR_ARENA_NEW(graph->arena, Tensorflow__Eager__RegisterFunctionOp, all.count);
  for (const tr_partition_t *partition = all.items; partition < all.items + all.count; partition++) {
    if (identities[partition->task].is_stock) {
      add_component(&splitter, partition, id);
    } else {
      TR_PUSH(graph->arena, &out_split->partitions, *partition);
    }
  }
  return TR_OK;
}
