#include "services/eager/split.h"

#include <inttypes.h>

#include "executor/instance.h"
#include "graph/passes/checkpoints.h"
#include "graph/passes/embeddings.h"

typedef struct {
  tr_function_graph_t *body;
  tr_graph_t *graph;
  const tr_task_identity_t *identities;
  tr_function_parts_t *parts;
  tr_node_t *op_id;
} splitter_t;

// Partitioning moves an _Arg to its consumers. So `arg` becomes another op, which stays on the task that has the input,
// and a new _Arg feeds it.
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
  const tr_eager_call_t *call = splitter->body->call;
  const char **names = TR_ARENA_NEW(splitter->graph->arena, const char *, call->operand_count + 1);
  for (int32_t i = 0; i < call->operand_count; i++) {
    tr_node_t *arg = splitter->body->args[i];
    if (arg && !call->operands[i].is_here) read_in_place(splitter, arg, i);
    names[i] = "an input";
  }
  names[call->operand_count] = "the op's id";
  splitter->parts->signature.feeds = (tr_names_t){names, call->operand_count + 1};
}

static void keep_in_place(splitter_t *splitter, tr_node_t *result, int32_t index) {
  tr_graph_t *graph = splitter->graph;
  if (!splitter->op_id)
    splitter->op_id = tr_graph_add_terminal(graph, result, "_Arg", TR_INT64, splitter->body->call->operand_count);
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
  const tr_function_graph_t *body = splitter->body;
  tr_function_parts_t *parts = splitter->parts;
  parts->results = TR_ARENA_NEW(splitter->graph->arena, tr_result_location_t, body->result_count);
  tr_names_t *fetches = &parts->signature.fetches;
  const char **names = TR_ARENA_NEW(splitter->graph->arena, const char *, body->result_count);
  fetches->items = names;
  for (int32_t i = 0; i < body->result_count; i++) {
    tr_node_t *result = body->results[i];
    bool can_move = result->input_types[0] != TR_RESOURCE && result->input_types[0] != TR_VARIANT;
    // A stock task may be the client, which cannot read a result that is kept for it in its own process.
    if (splitter->identities[result->task].is_stock && can_move) result->task = body->call->view->own_task;
    parts->results[i] = (tr_result_location_t){result->task, -1};
    if (splitter->identities[result->task].is_stock) continue;
    parts->results[i].fetch = fetches->count;
    names[fetches->count++] = tr_arena_printf(splitter->graph->arena, "output %d", i);
    tr_node_set_int(splitter->graph, result, "index", parts->results[i].fetch);
    if (result->task != body->call->view->own_task) keep_in_place(splitter, result, i);
  }
}

// A function's end waits for each update of a variable. This joins the control edges that come from one task in a NoOp
// there, so that the task sends one message instead of one for each update.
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
  tr_function_parts_t *parts = splitter->parts;
  const tr_eager_call_t *call = splitter->body->call;
  tr_component_t component = {.task = partition->task,
                              .name = tr_arena_printf(graph->arena, "%s_%" PRIx64, call->callee.name, id)};
  Tensorflow__Eager__RegisterFunctionOp *definition = &parts->definitions[parts->components.count];
  tensorflow__eager__register_function_op__init(definition);
  definition->function_def =
      tr_component_export(graph, tr_context_view_task(call->view, partition->task)->device, &component);
  definition->is_component_function = true;
  definition->library = partition->def->library;
  TR_PUSH(graph->arena, &parts->components, component);
}

tr_status_t tr_function_graph_split(tr_function_graph_t *body, const tr_task_identity_t *identities,
                                    tr_function_parts_t *out_parts) {
  const tr_eager_call_t *call = body->call;
  const tr_context_view_t *view = call->view;
  tr_graph_t *graph = &body->graph;
  splitter_t splitter = {body, graph, identities, out_parts, NULL};
  connect_operands(&splitter);
  connect_results(&splitter);
  tr_node_t **gatherers = TR_ARENA_NEW(graph->arena, tr_node_t *, view->cluster->tasks.count);
  for (int32_t id = 0, count = graph->nodes.count; id < count; id++)
    gather_controls(graph, tr_graph_node(graph, id), gatherers);
  tr_node_t *own_root = tr_graph_add_no_op(graph, &(tr_node_t){.name = "call", .task = view->own_task}, "here");
  TR_PUSH(graph->arena, &graph->roots, own_root->id);
  TR_TRY(tr_graph_prune(graph));
  bool has_stock_tasks = false;
  for (int32_t task = 0; task < view->cluster->tasks.count; task++) has_stock_tasks |= identities[task].is_stock;
  if (!has_stock_tasks) {
    TR_TRY(tr_graph_move_embedding_work(graph, &view->session->optimizer, tr_kernel_may_wait));
    TR_TRY(tr_graph_stream_checkpoints(graph));
  }

  tr_partitions_t all;
  TR_TRY(tr_graph_partition(graph, view->cluster, call->operand_count + 1, &all));
  uint64_t id = tr_eager_context_new_id(call->context);
  TR_TRY(tr_partitions_adapt_to_stock(graph, view->cluster, identities, id, &all));
  out_parts->definitions = TR_ARENA_NEW(graph->arena, Tensorflow__Eager__RegisterFunctionOp, all.count);
  for (const tr_partition_t *partition = all.items; partition < all.items + all.count; partition++) {
    if (identities[partition->task].is_stock) {
      add_component(&splitter, partition, id);
    } else {
      TR_PUSH(graph->arena, &out_parts->partitions, *partition);
    }
  }
  return TR_OK;
}
