#include "graph/passes/partition.h"

#include "graph/communication.h"
#include "graph/graph_def.h"
#include "graph/passes/checkpoints.h"
#include "graph/passes/frames.h"
#include "graph/passes/function.h"
#include "graph/passes/prune.h"
#include "graph/validate.h"

enum { CONTROL_PORT = -1 };

typedef struct {
  tr_graph_t *graph;
  const tr_cluster_t *cluster;
  tr_frames_t frames;
  tr_index_t twins;          // From (node, task) to the node's copy there.
  tr_index_t originals;      // From such a copy to its node.
  tr_index_t receives;       // From (node, port, task) to the _Recv there.
  tr_index_t control_loops;  // From (frame, task) to the loop's Merge there.
  int32_t feed_count;
  int32_t next_edge;
} partitioner_t;

static tr_status_t receive(partitioner_t *partitioner, tr_endpoint_t source, int32_t task, int32_t *out_recv);

// A feed comes from the master wherever it is used. The edge out of an Enter or a NextIteration has a tensor in only
// some iterations, so a receive for it would wait for ever in the others; and a loop invariant need cross only once.
static bool goes_with_consumers(const tr_node_t *node) {
  tr_role_t role = tr_node_role(node);
  return role == TR_ROLE_ARG || role == TR_ROLE_ENTER || role == TR_ROLE_NEXT_ITERATION;
}

static bool is_read_in_each_iteration(const tr_node_t *node) {
  return tr_node_role(node) == TR_ROLE_ENTER && tr_type_is_ref(node->output_types[0]) &&
         tr_attr_bool(node, "is_constant");
}

void tr_graph_mark_tasks(const tr_graph_t *graph, bool *has_partition) {
  for (int32_t i = 0; i < graph->roots.count; i++)
    has_partition[tr_graph_node(graph, graph->roots.items[i])->task] = true;
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    has_partition[node->task] |= !goes_with_consumers(node) || is_read_in_each_iteration(node);
  }
}

// A twin's twin is the original's, so that no task gets a feed twice.
static int32_t twin_on(partitioner_t *partitioner, const tr_node_t *node, int32_t task) {
  tr_graph_t *graph = partitioner->graph;
  int32_t original = tr_index_get(&partitioner->originals, TR_KEY_OF(node->id));
  if (original >= 0) node = tr_graph_node(graph, original);
  if (node->task == task) return node->id;
  int32_t key[] = {node->id, task};
  int32_t id = tr_index_add_copy(&partitioner->twins, graph->arena, TR_KEY_OF(key), graph->nodes.count);
  if (id < graph->nodes.count) return id;
  tr_node_t *twin = tr_graph_add_copy(graph, node);
  twin->task = task;
  tr_index_add_copy(&partitioner->originals, graph->arena, TR_KEY_OF(twin->id), node->id);
  if (twin->inputs.count && tr_type_is_ref(twin->input_types[0])) {  // Only its value can cross.
    twin->op_name = tr_node_role(node) == TR_ROLE_ENTER ? "Enter" : "NextIteration";
    twin->op = tr_ops_find(graph->ops, twin->op_name);
    tr_node_seal(graph, twin);
  }
  return id;
}

static tr_status_t move_to_consumers(partitioner_t *partitioner) {
  tr_graph_t *graph = partitioner->graph;
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    for (int i = 0; i < tr_node_source_count(node); i++) {
      const tr_node_t *source = tr_graph_node(graph, *tr_node_source(node, i));
      if (source->task != node->task && goes_with_consumers(source) && !is_read_in_each_iteration(source)) {
        *tr_node_source(node, i) = twin_on(partitioner, source, node->task);
      }
    }
  }
  return tr_graph_prune(graph);
}

// `tensor` is a name for people.
static void make_transfer(partitioner_t *partitioner, tr_node_t *node, const char *tensor, tr_dtype_t dtype,
                          int32_t edge, int32_t from, int32_t to) {
  tr_graph_t *graph = partitioner->graph;
  tr_node_set_dtype(graph, node, tr_node_role(node) == TR_ROLE_SEND ? "T" : "tensor_type", dtype);
  tr_node_set_string(graph, node, "tensor_name", tr_arena_printf(graph->arena, "edge_%d", edge));
  tr_node_set_string(graph, node, "send_device", partitioner->cluster->tasks.items[from].device);
  tr_node_set_string(graph, node, "recv_device", partitioner->cluster->tasks.items[to].device);
  tr_node_set_int(graph, node, "send_device_incarnation", 0);
  tr_node_set_int(graph, node, "_edge", edge);
  tr_node_set_string(graph, node, "_tensor", tensor);
  if (from == to) tr_node_set_bool(graph, node, "client_terminated", true);
  tr_node_seal(graph, node);
}

// A task learns of the iterations of a loop from a small loop of its own, which follows the real one's predicate.
// Its Merge runs once in each iteration, and is never dead.
static tr_status_t control_loop(partitioner_t *partitioner, int32_t frame, int32_t task, int32_t *out_merge) {
  tr_graph_t *graph = partitioner->graph;
  int32_t key[] = {frame, task};
  *out_merge = tr_index_get(&partitioner->control_loops, TR_KEY_OF(key));
  if (*out_merge >= 0) return TR_OK;
  const tr_frame_def_t *def = &partitioner->frames.defs.items[frame];
  TR_REQUIRE(def->loop_cond >= 0, "frame '%s' spans tasks but has no LoopCond", def->name);
  const tr_node_t origin = {.name = "_cloop", .task = task};
  int32_t trigger;
  if (def->parent == TR_ROOT_FRAME) {
    trigger = tr_graph_add_token(graph, &origin, "start")->id;
  } else {
    TR_TRY(control_loop(partitioner, def->parent, task, &trigger));
  }
  tr_node_t *enter = tr_graph_add_enter(graph, &origin, TR_BOOL, (tr_endpoint_t){trigger, 0}, def->name,
                                        def->parallel_iterations, false);
  tr_node_t *merge = tr_graph_add_merge(graph, &origin, TR_BOOL, 2);
  *out_merge = tr_index_add_copy(&partitioner->control_loops, graph->arena, TR_KEY_OF(key), merge->id);

  tr_endpoint_t predicate = {def->loop_cond, 0};
  if (tr_graph_node(graph, predicate.node)->task != task)
    TR_TRY(receive(partitioner, predicate, task, &predicate.node));
  tr_node_t *fork = tr_graph_add_typed(graph, &origin, "switch", "Switch", TR_BOOL, tr_output(merge, 0));
  tr_node_add_input(graph, fork, predicate);
  tr_node_t *next = tr_graph_add_typed(graph, &origin, "next", "NextIteration", TR_BOOL, tr_output(fork, 1));
  tr_node_add_input(graph, merge, tr_output(enter, 0));
  tr_node_add_input(graph, merge, tr_output(next, 0));
  return TR_OK;
}

// Gives the node that has `source` on `task`. A control edge crosses as a token, which is dead if its source is.
static tr_status_t receive(partitioner_t *partitioner, tr_endpoint_t source, int32_t task, int32_t *out_recv) {
  tr_graph_t *graph = partitioner->graph;
  int32_t key[] = {source.node, source.port, task};
  *out_recv = tr_index_add_copy(&partitioner->receives, graph->arena, TR_KEY_OF(key), graph->nodes.count);
  if (*out_recv < graph->nodes.count) return TR_OK;
  const tr_node_t *origin = tr_graph_node(graph, source.node);
  tr_node_t *recv = tr_graph_add_beside(graph, origin, "_recv", "_Recv");
  recv->task = task;
  const char *tensor = source.port == CONTROL_PORT ? tr_arena_printf(graph->arena, "^%s", origin->name)
                                                   : tr_arena_printf(graph->arena, "%s:%d", origin->name, source.port);
  if (source.port == CONTROL_PORT) {
    tr_node_t *token = tr_graph_add_token(graph, origin, "_control");
    tr_node_add_control(graph, token, origin->id);
    source = tr_output(token, 0);
  }
  tr_node_t *send = tr_graph_add_beside(graph, origin, "_send", "_Send");
  tr_node_add_input(graph, send, source);
  tr_dtype_t dtype = tr_type_dtype(tr_graph_type(graph, source));
  int32_t edge = partitioner->next_edge++;
  make_transfer(partitioner, send, tensor, dtype, edge, origin->task, task);
  make_transfer(partitioner, recv, tensor, dtype, edge, origin->task, task);
  if (tr_node_attr(tr_graph_node(graph, source.node), TR_IN_PIECES_ATTR)) {
    tr_node_set_bool(graph, send, TR_IN_PIECES_ATTR, true);
    tr_node_set_bool(graph, recv, TR_IN_PIECES_ATTR, true);
  }

  int32_t frame = partitioner->frames.of_outputs.items[origin->id];
  if (frame == TR_ROOT_FRAME) return TR_OK;
  int32_t each_iteration;
  TR_TRY(control_loop(partitioner, frame, origin->task, &each_iteration));
  TR_TRY(control_loop(partitioner, frame, task, &each_iteration));
  tr_node_add_control(graph, recv, each_iteration);
  return TR_OK;
}

static tr_status_t cut_edges(partitioner_t *partitioner, tr_node_t *node) {
  for (int i = 0; i < tr_node_source_count(node); i++) {
    int32_t *source = tr_node_source(node, i);
    if (tr_graph_node(partitioner->graph, *source)->task == node->task) continue;
    bool is_data = i < node->inputs.count;
    TR_TRY(receive(partitioner, (tr_endpoint_t){*source, is_data ? node->inputs.items[i].port : CONTROL_PORT},
                   node->task, source));
    if (is_data) node->inputs.items[i].port = 0;
  }
  return TR_OK;
}

static tr_status_t connect_to_client(partitioner_t *partitioner, tr_node_t *node, tr_partition_t *partition) {
  tr_role_t role = tr_node_role(node);
  if (role != TR_ROLE_ARG && role != TR_ROLE_RETVAL) return TR_OK;
  TR_REQUIRE(partitioner->frames.of_node.items[node->id] == TR_ROOT_FRAME, "a tensor inside a loop cannot be fetched");
  int32_t index = (int32_t)TR_MIN(tr_attr_int(node, "index"), INT32_MAX);
  tr_dtype_t dtype = tr_attr_dtype(node, "T");
  TR_REQUIRE(role != TR_ROLE_ARG || index < partitioner->feed_count, "it is not in a function");
  if (role == TR_ROLE_ARG) TR_PUSH(partitioner->graph->arena, &partition->feeds, index);
  const char *suffix = strstr(node->name, "/_Arg");
  const char *tensor =
      suffix ? tr_arena_strdup(partitioner->graph->arena, (tr_str_t){node->name, (size_t)(suffix - node->name)})
             : node->name;
  tr_node_change_op(partitioner->graph, node, role == TR_ROLE_ARG ? "_Recv" : "_Send");
  make_transfer(partitioner, node, tensor, dtype, index, node->task, node->task);
  return TR_OK;
}

// Returns each task's position among the partitions, which get room for their nodes.
static int32_t *open_partitions(const partitioner_t *partitioner, tr_partitions_t *partitions) {
  const tr_graph_t *graph = partitioner->graph;
  int32_t *by_task = TR_ARENA_NEW(graph->arena, int32_t, partitioner->cluster->tasks.count);
  for (int32_t id = 0; id < graph->nodes.count; id++) by_task[tr_graph_node(graph, id)->task]++;
  for (int32_t task = 0; task < partitioner->cluster->tasks.count; task++) {
    if (!by_task[task]) continue;
    tr_partition_t partition = {.task = task, .def = tr_message_new(&tensorflow__graph_def__descriptor, graph->arena)};
    partition.def->node = TR_ARENA_NEW(graph->arena, Tensorflow__NodeDef *, by_task[task]);
    by_task[task] = partitions->count;
    TR_PUSH(graph->arena, partitions, partition);
  }
  return by_task;
}

tr_status_t tr_graph_partition(tr_graph_t *graph, const tr_cluster_t *cluster, int32_t feed_count,
                               tr_partitions_t *out_partitions) {
  *out_partitions = (tr_partitions_t){0};
  partitioner_t partitioner = {.graph = graph, .cluster = cluster, .feed_count = feed_count, .next_edge = feed_count};
  for (int i = 0; i < graph->roots.count; i++) {
    tr_node_set_bool(graph, tr_graph_node(graph, graph->roots.items[i]), "_is_root", true);
  }
  tr_graph_mark_collectives(graph);
  TR_TRY(move_to_consumers(&partitioner));
  TR_TRY(tr_frames_analyze(graph, &partitioner.frames));
  for (int32_t id = 0, count = graph->nodes.count; id < count; id++) {
    TR_TRY(tr_node_fault(tr_graph_node(graph, id), cut_edges(&partitioner, tr_graph_node(graph, id))));
  }
  tr_graph_make_names_unique(graph);
  const int32_t *positions = open_partitions(&partitioner, out_partitions);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    tr_partition_t *partition = &out_partitions->items[positions[node->task]];
    TR_TRY(tr_node_fault(node, connect_to_client(&partitioner, node, partition)));
    partition->def->node[partition->def->n_node++] =
        tr_node_export(graph, node, cluster->tasks.items[node->task].device);
  }
  for (int32_t i = 0; i < out_partitions->count; i++) tr_graph_attach_library(graph, out_partitions->items[i].def);
  return TR_OK;
}
