#include "base/alloc.h"
#include "graph/exchanges.h"
#include "graph/graph_def.h"
#include "graph/passes/lower.h"
#include "graph/passes/prune.h"
#include "graph/passes/roots.h"
#include "graph/validate.h"
#include "worker/state.h"

static void destroy(tr_object_t *object) {
  tr_worker_partition_t *partition = (tr_worker_partition_t *)object;
  tr_plan_destroy(partition->plan);
  tr_kernel_cache_deinit(&partition->own_kernels);
  tr_buf_deinit(&partition->original);
  tr_buf_deinit(&partition->routes);
  tr_buf_deinit(&partition->open_groups);
  tr_buf_deinit(&partition->pulled_edges);
  tr_arena_deinit(&partition->edge_names);
  tr_release((tr_object_t *)partition->functions);
  tr_worker_session_release(&partition->session);
  tr_free(partition);
}

static tr_worker_partition_t *create(tr_worker_session_t *session, tr_functions_t *functions, bool is_keyed) {
  static const tr_class_t type = {"partition", destroy};
  tr_worker_partition_t *partition = TR_NEW(tr_worker_partition_t);
  if (!partition) return NULL;
  tr_object_init(&partition->object, &type);
  partition->session = (tr_worker_session_t *)tr_retain(&session->object);
  partition->functions = (tr_functions_t *)tr_retain((tr_object_t *)(functions ? functions : session->functions));
  partition->is_keyed = is_keyed;
  partition->peers = tr_partition_peers();
  return partition;
}

typedef struct {
  tr_worker_partition_t *partition;
  tr_graph_t *graph;
  tr_kernel_cache_t *stateful_kernels;
  const Tensorflow__GraphDef *def;  // Unless the graph is ready.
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

void tr_partition_let_down(const tr_worker_partition_t *partition, const tr_context_t *context) {
  for (size_t i = 0; i < partition->open_groups.size / sizeof(int32_t); i++)
    tr_collectives_let_down(&partition->session->services, context, ((const int32_t *)partition->open_groups.data)[i]);
}

static tr_status_t compile(void *context) {
  compilation_t *job = context;
  tr_worker_partition_t *partition = job->partition;
  tr_worker_session_t *session = partition->session;
  TR_TRY(tr_graph_check_runnable(job->graph));
  TR_TRY(find_open_groups(partition, job->graph));
  TR_TRY(tr_graph_optimize(job->graph, &session->optimizer));
  tr_plan_options_t options = {.device = session->worker->options.device,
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

// A stock master leaves calls in its partitions, and such control flow as it is told not to lower.
static tr_status_t import_and_compile(void *context) {
  compilation_t *job = context;
  tr_graph_t *graph = job->graph;
  bool is_keyed = job->partition->is_keyed;
  const Tensorflow__FunctionDefLibrary *definitions = job->def ? job->def->library : NULL;
  tr_library_t *library = TR_ARENA_NEW(graph->arena, tr_library_t, 1);
  if (is_keyed) TR_TRY(tr_library_add(library, graph->arena, definitions));
  graph->library = library;
  graph->is_past_grappler = true;
  TR_TRY(tr_graph_import(graph, &(tr_index_t){0}, job->def));
  TR_TRY(tr_functions_add(job->partition->functions, definitions));
  tr_graph_find_roots(graph);
  TR_TRY(tr_graph_prune(graph));
  bool has_new_nodes = false;
  if (is_keyed) TR_TRY(tr_graph_lower(graph, &has_new_nodes));
  if (has_new_nodes) tr_graph_make_names_unique(graph);
  return compile(job);
}

static tr_status_t add_partition(tr_worker_partition_t *partition, uint64_t id) {
  tr_worker_session_t *session = partition->session;
  tr_worker_t *worker = session->worker;
  tr_lock(&worker->mutex);
  bool is_added = !session->is_closed && !tr_table_find(&worker->partitions, id);
  if (is_added) {
    tr_retain(&partition->object);
    tr_table_insert(&worker->partitions, &partition->entry, id);
    tr_list_append(&session->partitions, &partition->place_in_session);
  }
  tr_unlock(&worker->mutex);
  return is_added ? TR_OK : tr_error(TR_ABORTED, "the session was closed, or has this partition already");
}

tr_status_t tr_worker_register_partition(tr_worker_session_t *session, const tr_registration_t *registration) {
  TR_AUTO_PARTITION *partition = create(session, NULL, registration->is_keyed);
  if (!partition) return tr_out_of_memory();
  if (registration->is_keyed && registration->def) tr_message_pack(registration->def, &partition->original);
  TR_TRY(tr_buf_status(&partition->original));
  tr_graph_t graph = {.arena = registration->arena, .ops = session->worker->options.ops};
  compilation_t job = {partition, &graph,
                       registration->has_own_kernels ? &partition->own_kernels : &session->stateful_kernels,
                       registration->def};
  TR_TRY(tr_arena_guard(graph.arena, import_and_compile, &job));
  return add_partition(partition, registration->id);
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
