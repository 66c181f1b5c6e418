#include "graph/passes/tf_compat.h"

#include <ctype.h>
#include <inttypes.h>

#include "graph/cluster_def.h"
#include "graph/communication.h"
#include "graph/graph_def.h"
#include "graph/validate.h"

typedef struct {
  tr_graph_t *graph;
  const tr_cluster_t *cluster;
  const tr_task_identity_t *identities;
  uint64_t id;
} adaptation_t;

static bool is_transfer(const tr_node_t *node) {
  return tr_node_role(node) == TR_ROLE_SEND || tr_node_role(node) == TR_ROLE_RECV;
}

bool tr_node_is_partition_transfer(const tr_node_t *node) {
  return is_transfer(node) && tr_node_optional_attr(node, "_edge", TR_ATTR_KIND(I));
}

static const tr_task_identity_t *end_of(const adaptation_t *job, const tr_node_t *node, const char *attr) {
  int32_t task = tr_cluster_find_name(job->cluster, tr_attr_string(node, attr));
  return &job->identities[task < 0 ? node->task : task];
}

static void adapt_transfer(const adaptation_t *job, tr_node_t *node) {
  tr_graph_t *graph = job->graph;
  const tr_task_identity_t *sender = end_of(job, node, "send_device");
  if (!sender->is_stock && !end_of(job, node, "recv_device")->is_stock) return;
  tr_node_set_bool(graph, node, "_pulled", true);
  if (!tr_node_is_partition_transfer(node)) return;
  tr_node_set_int(graph, node, "send_device_incarnation", (int64_t)sender->incarnation);
  if (!tr_attr_bool(node, "client_terminated")) return;
  tr_node_set_string(graph, node, "tensor_name",
                     tr_arena_printf(graph->arena, "%s_%" PRId64, tr_node_role(node) == TR_ROLE_SEND ? "fetch" : "feed",
                                     tr_attr_int(node, "_edge")));
}

// A stock task keeps the kernel of a stateful node for the whole session, and finds it by the node's name. The sends
// and receives that partitioning adds differ between prepared graphs, so their names must differ too.
static void adapt_name(const adaptation_t *job, tr_node_t *node) {
  tr_arena_t *arena = job->graph->arena;
  char *name = tr_node_is_partition_transfer(node) ? tr_arena_printf(arena, "%s_%" PRIx64, node->name, job->id)
                                                   : tr_arena_strdup(arena, tr_str(node->name));
  for (char *letter = name; *letter; letter++) {
    if (!isalnum((unsigned char)*letter) && !strchr(letter == name ? "." : "._-/", *letter)) *letter = '_';
  }
  node->name = name;
}

// On a stock task, the receive of a dead tensor is not itself dead. Only a node that reads it is.
static void wait_through_identities(const adaptation_t *job, tr_node_t *node, int32_t *identity_of_recv) {
  for (int32_t *source = node->controls.items; source < node->controls.items + node->controls.count; source++) {
    const tr_node_t *recv = tr_graph_node(job->graph, *source);
    if (tr_node_role(recv) != TR_ROLE_RECV || !tr_node_is_partition_transfer(recv)) continue;
    if (!identity_of_recv[*source]) {
      identity_of_recv[*source] = tr_graph_add_typed(job->graph, recv, "relay", "Identity",
                                                     tr_type_dtype(recv->output_types[0]), tr_output(recv, 0))
                                      ->id;
    }
    *source = identity_of_recv[*source];
  }
}

// Makes the function's name the node's op, because TensorFlow allows only that kind of call to be recursive.
static void call_by_name(tr_graph_t *graph, tr_node_t *node) {
  const Tensorflow__NameAttrList *function = tr_node_attr(node, "f")->func;
  node->op_name = function->name;
  node->attrs.count = node->attrs.capacity = 0;
  for (size_t i = 0; i < function->n_attr; i++)
    tr_node_set_attr(graph, node, function->attr[i]->key, function->attr[i]->value);
}

// TensorFlow has no kernels for ParallelConcat and AccumulateNV2, since its own master replaces them. Each input of a
// ParallelConcat has one row.
static void replace_parallel_concat(tr_graph_t *graph, tr_node_t *node) {
  tr_dtype_t dtype = tr_attr_dtype(node, "T");
  tr_node_t *pack = tr_graph_add_beside(graph, node, "pack", "Pack");
  tr_node_set_dtype(graph, pack, "T", dtype);
  tr_node_set_int(graph, pack, "N", node->inputs.count);
  for (int32_t i = 0; i < node->inputs.count; i++) tr_node_add_input(graph, pack, node->inputs.items[i]);
  tr_node_seal(graph, pack);
  tr_node_change_op(graph, node, "Squeeze");
  tr_node_set_dtype(graph, node, "T", dtype);
  tr_attr_list_t *axes = tr_node_new_attr(graph, node, "squeeze_dims", TR_ATTR_KIND(LIST))->list;
  axes->i = tr_arena_copy(graph->arena, &(int64_t){1}, sizeof(int64_t));
  axes->n_i = 1;
  node->inputs.count = 0;
  tr_node_add_input(graph, node, tr_output(pack, 0));
  tr_node_seal(graph, node);
}

static void replace_accumulate(tr_graph_t *graph, tr_node_t *node) {
  tr_dtype_t dtype = tr_attr_dtype(node, "T");
  tr_node_change_op(graph, node, "AddN");
  tr_node_set_dtype(graph, node, "T", dtype);
  tr_node_set_int(graph, node, "N", node->inputs.count);
  tr_node_seal(graph, node);
}

static void export_again(const adaptation_t *job, const tr_partitions_t *partitions) {
  const tr_graph_t *graph = job->graph;
  int32_t *counts = TR_ARENA_NEW(graph->arena, int32_t, job->cluster->tasks.count);
  int32_t *positions = TR_ARENA_NEW(graph->arena, int32_t, job->cluster->tasks.count);
  for (int32_t id = 0; id < graph->nodes.count; id++) counts[tr_graph_node(graph, id)->task]++;
  for (int32_t i = 0; i < partitions->count; i++) {
    const tr_partition_t *partition = &partitions->items[i];
    positions[partition->task] = i;
    partition->def->node = TR_ARENA_NEW(graph->arena, Tensorflow__NodeDef *, counts[partition->task]);
    partition->def->n_node = 0;
  }
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    Tensorflow__GraphDef *def = partitions->items[positions[node->task]].def;
    def->node[def->n_node++] = tr_node_export(graph, node, job->cluster->tasks.items[node->task].device);
  }
}

static tr_status_t refuse_exchange(const adaptation_t *job, const tr_node_t *node) {
  return tr_node_fault(node, tr_error(TR_FAILED_PRECONDITION,
                                      "it is placed on %s, a stock TensorFlow server, but collectives and the global "
                                      "rendezvous work only among Tryst tasks",
                                      job->cluster->tasks.items[node->task].name));
}

tr_status_t tr_partitions_adapt_to_stock(tr_graph_t *graph, const tr_cluster_t *cluster,
                                         const tr_task_identity_t *identities, uint64_t id,
                                         tr_partitions_t *partitions) {
  const adaptation_t *job = &(adaptation_t){graph, cluster, identities, id};
  int32_t *identity_of_recv = TR_ARENA_NEW(graph->arena, int32_t, graph->nodes.count);
  for (int32_t i = 0; i < graph->nodes.count; i++) {
    tr_node_t *node = tr_graph_node(graph, i);
    if (is_transfer(node)) adapt_transfer(job, node);
    if (!job->identities[node->task].is_stock) continue;
    if (tr_node_needs_tryst(node)) return refuse_exchange(job, node);
    if (tr_node_is(node, "ParallelConcat")) replace_parallel_concat(graph, node);
    if (tr_node_is(node, "AccumulateNV2")) replace_accumulate(graph, node);
    if (tr_node_is(node, "_Call")) call_by_name(graph, node);
    adapt_name(job, node);
    wait_through_identities(job, node, identity_of_recv);
  }
  tr_graph_make_names_unique(graph);
  export_again(job, partitions);
  return TR_OK;
}
