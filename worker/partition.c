#include "base/alloc.h"
#include "graph/graph_def.h"
#include "graph/prune.h"
#include "graph/validate.h"
#include "worker/state.h"

static void destroy(tr_object_t *object) {
  tr_worker_partition_t *partition = (tr_worker_partition_t *)object;
  tr_plan_destroy(partition->plan);
  tr_buf_deinit(&partition->routes);
  tr_release((tr_object_t *)partition->session);
  tr_free(partition);
}

static tr_status_t find_route(tr_peers_t *peers, tr_str_t device, tr_route_t *out_route) {
  tr_worker_partition_t *partition = TR_CONTAINER_OF(peers, tr_worker_partition_t, peers);
  const tr_worker_session_t *session = partition->session;
  for (*out_route = 0; *out_route < tr_partition_route_count(partition); ++*out_route) {
    if (tr_str_is(device, tr_partition_route(partition, *out_route)->device)) return TR_OK;
  }
  int32_t task = 0;
  while (task < session->cluster.tasks.count && !tr_str_is(device, session->cluster.tasks.items[task].device)) task++;
  if (task == session->task || task == session->cluster.tasks.count) {
    *out_route = TR_ROUTE_LOCAL;  // A graph's own Send and Recv nodes may name any device that they like.
    return TR_OK;
  }
  tr_buf_append(&partition->routes, &task, sizeof task);
  return tr_buf_status(&partition->routes);
}

static void report_cost(tr_peers_t *peers, tr_route_t route, uint64_t edge, int64_t nanos) {
  tr_worker_partition_t *partition = TR_CONTAINER_OF(peers, tr_worker_partition_t, peers);
  tr_peer_t *sender;
  tr_status_free(tr_links_find(partition->session->worker->options.links, tr_partition_route(partition, route)->address,
                               false, &sender));
  if (sender)
    tr_peer_notify(
        sender, &(tr_packet_t){.kind = TR_PACKET_COST, .id = partition->entry.hash, .cost = {edge, (uint64_t)nanos}});
  tr_peer_release(sender);
}

typedef struct {
  tr_worker_partition_t *partition;
  const Tryst__V1__RegisterPartition *request;
  tr_graph_t graph;
} compilation_t;

// Besides the targets, every node that nothing waits for is a root: a send, or a part of a control loop.
static void find_roots(tr_graph_t *graph) {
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

static tr_status_t compile(void *context) {
  compilation_t *job = context;
  tr_graph_t *graph = &job->graph;
  tr_worker_partition_t *partition = job->partition;
  tr_worker_session_t *session = partition->session;
  TR_TRY(tr_graph_import(graph, &(tr_index_t){0}, job->request->graph));
  TR_TRY(tr_graph_check_runnable(graph));
  if (job->request->graph) TR_TRY(tr_functions_add(session->functions, job->request->graph->library));
  find_roots(graph);
  TR_TRY(tr_graph_prune(graph));
  TR_TRY(tr_graph_optimize(graph, &session->optimizer));
  tr_plan_options_t options = {.device = session->worker->options.device,
                               .resources = session->resources,
                               .stateful_kernels = &session->stateful_kernels,
                               .functions = session->functions,
                               .peers = &partition->peers,
                               .schedule = session->schedule,
                               .max_parallel_nodes = session->max_parallel_nodes};
  return tr_plan_compile(graph, &options, &partition->plan);
}

static tr_status_t add_partition(tr_worker_t *worker, tr_worker_partition_t *partition, uint64_t id) {
  tr_worker_session_t *session = partition->session;
  tr_lock(&worker->mutex);
  bool is_added = tr_table_find(&worker->sessions, session->entry.hash) == &session->entry &&
                  !tr_table_find(&worker->partitions, id);
  if (is_added) {
    tr_table_insert(&worker->partitions, &partition->entry, id);
    tr_list_append(&session->partitions, &partition->place_in_session);
  }
  tr_unlock(&worker->mutex);
  return is_added ? TR_OK : tr_error(TR_ABORTED, "the session was closed, or has this partition already");
}

tr_status_t tr_worker_register_partition(tr_worker_t *worker, tr_peer_t *master,
                                         const Tryst__V1__RegisterPartition *request, tr_arena_t *arena) {
  static const tr_class_t type = {"partition", destroy};
  tr_worker_partition_t *partition = TR_NEW(tr_worker_partition_t);
  if (!partition) return tr_out_of_memory();
  tr_object_init(&partition->object, &type);
  partition->peers = (tr_peers_t){find_route, report_cost};
  compilation_t job = {partition, request, {.arena = arena, .ops = worker->options.ops}};
  tr_status_t status = tr_worker_open_session(worker, master, request, &partition->session);
  if (!status) status = tr_arena_guard(arena, compile, &job);
  if (!status) status = add_partition(worker, partition, request->partition);
  if (status) tr_release(&partition->object);
  return status;
}

tr_worker_partition_t *tr_worker_find_partition_locked(tr_worker_t *worker, uint64_t id) {
  tr_entry_t *entry = tr_table_find(&worker->partitions, id);
  return entry ? (tr_worker_partition_t *)tr_retain(&TR_CONTAINER_OF(entry, tr_worker_partition_t, entry)->object)
               : NULL;
}

void tr_worker_release_partition(tr_worker_t *worker, uint64_t id) {
  tr_lock(&worker->mutex);
  tr_entry_t *entry = tr_table_find(&worker->partitions, id);
  tr_worker_partition_t *partition = entry ? TR_CONTAINER_OF(entry, tr_worker_partition_t, entry) : NULL;
  if (partition) {
    tr_table_remove(&worker->partitions, entry);
    tr_list_unlink(&partition->place_in_session);
  }
  tr_unlock(&worker->mutex);
  tr_release((tr_object_t *)partition);
}
