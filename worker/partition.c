#include "base/alloc.h"
#include "graph/communication.h"
#include "graph/graph_def.h"
#include "graph/passes/lower.h"
#include "graph/passes/prune.h"
#include "graph/passes/roots.h"
#include "graph/validate.h"
#include "worker/collective/collectives.h"
#include "worker/packets.h"
#include "worker/partition_internal.h"

static void destroy(tr_object_t *object) {
  tr_worker_partition_t *partition = (tr_worker_partition_t *)object;
  tr_plan_destroy(partition->plan);
  tr_kernel_cache_deinit(&partition->own_kernels);
  tr_buf_deinit(&partition->graph_def);
  tr_detached_deinit(&partition->constants);
  tr_buf_deinit(&partition->open_groups);
  tr_routes_deinit(&partition->routes);
  tr_release((tr_object_t *)partition->functions);
  tr_worker_session_release(&partition->session);
  tr_free(partition);
}

static tr_status_t find_route(tr_peers_t *peers, const tr_node_t *node, uint64_t *edge, tr_route_t *route) {
  tr_worker_partition_t *partition = TR_CONTAINER_OF(peers, tr_worker_partition_t, peers);
  if (partition->pulls_all_edges || tr_node_attr(node, "_pulled"))
    return tr_routes_add_pulled(&partition->routes, node, edge, route);
  return route->kind == TR_ROUTE_CLIENT ? TR_OK : tr_routes_add_pushed(&partition->routes, node, route);
}

static void report_cost(tr_peers_t *peers, tr_route_t route, uint64_t edge, int64_t nanos) {
  tr_worker_partition_t *partition = TR_CONTAINER_OF(peers, tr_worker_partition_t, peers);
  tr_links_t *links = tr_worker_session_env(partition->session)->options.links;
  tr_peer_t *sender;
  tr_status_free(tr_links_find(links, tr_routes_pushed_task(&partition->routes, route.index)->address, false, &sender));
  if (!sender) return;
  tr_peer_notify(
      sender, &(tr_packet_t){
                  .kind = TR_PACKET_COST, .id = partition->id, .fields = TR_MAKE_FIELDS(cost, edge, (uint64_t)nanos)});
  tr_peer_release(sender);
}

static tr_worker_partition_t *create(tr_worker_session_t *session, tr_functions_t *functions, bool pulls_all_edges) {
  static const tr_class_t type = {"partition", destroy};
  tr_worker_partition_t *partition = TR_NEW(tr_worker_partition_t);
  if (!partition) return NULL;
  tr_object_init(&partition->object, &type);
  partition->session = (tr_worker_session_t *)tr_retain(&session->object);
  partition->routes = (tr_routes_t){.cluster = &session->cluster, .own_task = session->task};
  partition->functions = (tr_functions_t *)tr_retain((tr_object_t *)(functions ? functions : session->functions));
  partition->pulls_all_edges = pulls_all_edges;
  partition->peers = (tr_peers_t){find_route, report_cost};
  return partition;
}

typedef struct {
  tr_worker_partition_t *partition;
  tr_graph_t *graph;
  tr_kernel_cache_t *stateful_kernels;
  const tr_partition_spec_t *spec;  // NULL if the graph need not be imported.
} compilation_t;

static tr_status_t find_open_groups(tr_worker_partition_t *partition, const tr_graph_t *graph) {
  tr_index_t seen = {0};
  for (int32_t id = 0, key; id < graph->nodes.count; id++) {
    if (tr_node_find_open_group(tr_graph_node(graph, id), &key) &&
        tr_index_add_copy(&seen, graph->arena, TR_KEY_OF(key), id) == id)
      tr_buf_append(&partition->open_groups, &key, sizeof key);
  }
  return tr_buf_status(&partition->open_groups);
}

void tr_partition_abort_collectives(const tr_worker_partition_t *partition, const tr_context_t *context) {
  for (size_t i = 0; i < partition->open_groups.size / sizeof(int32_t); i++)
    tr_collectives_abort_group(&partition->session->services, context,
                               ((const int32_t *)partition->open_groups.data)[i]);
}

static tr_status_t compile(void *context) {
  compilation_t *job = context;
  tr_worker_partition_t *partition = job->partition;
  tr_worker_session_t *session = partition->session;
  TR_TRY(tr_graph_check_runnable(job->graph));
  TR_TRY(find_open_groups(partition, job->graph));
  TR_TRY(tr_graph_optimize(job->graph, &session->optimizer));
  tr_plan_options_t options = {.device = tr_worker_session_env(session)->options.device,
                               .resources = session->resources,
                               .stateful_kernels = job->stateful_kernels,
                               .instance_kernels = &partition->own_kernels,
                               .functions = partition->functions,
                               .peers = &partition->peers,
                               .schedule = session->schedule,
                               .max_parallel_nodes = session->max_parallel_nodes};
  return tr_plan_compile(job->graph, &options, &partition->plan);
}

tr_status_t tr_partition_compile(tr_worker_session_t *session, tr_graph_t *graph, tr_functions_t *functions,
                                 tr_worker_partition_t **out_partition) {
  *out_partition = NULL;
  TR_AUTO_PARTITION *partition = create(session, functions, true);
  if (!partition) return tr_out_of_memory();
  TR_TRY(tr_arena_guard(graph->arena, compile, &(compilation_t){partition, graph, &partition->own_kernels, NULL}));
  *out_partition = (tr_worker_partition_t *)tr_retain(&partition->object);
  return TR_OK;
}

static tr_status_t import_and_compile(void *context) {
  compilation_t *job = context;
  tr_graph_t *graph = job->graph;
  const tr_partition_spec_t *spec = job->spec;
  const Tensorflow__FunctionDefLibrary *definitions = spec->def ? spec->def->library : NULL;
  tr_library_t *library = TR_ARENA_NEW(graph->arena, tr_library_t, 1);
  if (spec->needs_lowering) TR_TRY(tr_library_add(library, graph->arena, definitions));
  graph->library = library;
  graph->is_past_grappler = true;
  TR_TRY(tr_graph_import(graph, &(tr_index_t){0}, spec->def));
  TR_TRY(tr_functions_add(job->partition->functions, definitions));
  tr_graph_find_roots(graph);
  TR_TRY(tr_graph_prune(graph));
  bool has_new_nodes = false;
  if (spec->needs_lowering) TR_TRY(tr_graph_lower(graph, &has_new_nodes));
  if (has_new_nodes) tr_graph_make_names_unique(graph);
  return compile(job);
}

static tr_status_t keep_graph_def(tr_worker_partition_t *partition, Tensorflow__GraphDef *def) {
  TR_TRY(tr_constants_detach(tr_worker_session_env(partition->session)->options.device->constants, def,
                             &partition->constants));
  tr_message_pack(def, &partition->graph_def);
  TR_TRY(tr_buf_status(&partition->graph_def));
  return tr_constants_attach(&partition->constants, def, NULL);
}

tr_status_t tr_partition_pack_graph(const tr_worker_partition_t *partition, tr_buf_t *out_bytes) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__GraphDef *def;
  TR_TRY(tr_message_unpack(&tensorflow__graph_def__descriptor, tr_buf_str(&partition->graph_def), &arena, &def));
  TR_TRY(tr_constants_attach(&partition->constants, def, NULL));
  tr_message_pack(def, out_bytes);
  return tr_buf_status(out_bytes);
}

tr_status_t tr_partition_import(tr_worker_session_t *session, const tr_partition_spec_t *spec,
                                tr_worker_partition_t **out_partition) {
  *out_partition = NULL;
  TR_AUTO_PARTITION *partition = create(session, NULL, spec->pulls_all_edges);
  if (!partition) return tr_out_of_memory();
  partition->id = spec->id;
  if (spec->keeps_graph_def && spec->def) TR_TRY(keep_graph_def(partition, spec->def));
  tr_graph_t graph = {.arena = spec->arena, .ops = tr_worker_session_env(session)->options.ops};
  compilation_t job = {partition, &graph,
                       spec->has_own_kernels ? &partition->own_kernels : tr_worker_session_kernels(session), spec};
  TR_TRY(tr_arena_guard(graph.arena, import_and_compile, &job));
  *out_partition = (tr_worker_partition_t *)tr_retain(&partition->object);
  return TR_OK;
}
