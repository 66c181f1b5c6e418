#include "master/session.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/random.h"
#include "graph/graph_def.h"
#include "graph/passes/lower.h"
#include "graph/passes/optimize.h"
#include "graph/passes/random_streams.h"
#include "graph/validate.h"
#include "master/session_internal.h"
#include "master/session_tasks.h"

struct tr_session {
  tr_object_t object;

  // Fixed once the session is created.
  const tr_master_options_t *master;
  tr_session_options_t options;
  const Tensorflow__ConfigProto *config;
  tr_cluster_view_t view;
  tr_cluster_t propagated_cluster;
  tr_placement_t placement;
  tr_session_tasks_t *tasks;

  atomic_bool is_closed;
  atomic_int call_count;
  atomic_int idle_periods;

  tr_mutex_t graph_mutex;  // Guards the fields below it. It is held for long, and so only on the blocking streams.
  tr_arena_t arena;
  tr_library_t library;
  tr_graph_t graph;
  tr_index_t names;
  int64_t version;
};

// The tasks are told only now, when no request of this session can be under way to them any more.
static void destroy(tr_object_t *object) {
  tr_session_t *session = (tr_session_t *)object;
  const tr_master_options_t *master = session->master;
  tr_session_tasks_destroy(session->tasks);
  tr_cluster_deinit(&session->propagated_cluster);
  tr_arena_deinit(&session->arena);
  tr_free(session);
  if (master->trim_memory) master->trim_memory(master->trim_context);
}

const tr_session_options_t *tr_session_options(const tr_session_t *session) { return &session->options; }
const Tensorflow__ConfigProto *tr_session_config(const tr_session_t *session) { return session->config; }
const tr_cluster_view_t *tr_session_view(const tr_session_t *session) { return &session->view; }
const tr_placement_t *tr_session_placement(const tr_session_t *session) { return &session->placement; }
const tr_graph_t *tr_session_graph(const tr_session_t *session) { return &session->graph; }
const tr_master_options_t *tr_session_master_options(const tr_session_t *session) { return session->master; }
tr_session_tasks_t *tr_session_tasks(const tr_session_t *session) { return session->tasks; }

int32_t tr_session_find_node(const tr_session_t *session, tr_str_t name) { return tr_index_get(&session->names, name); }

const char *tr_session_name(const tr_session_t *session) {
  const Tensorflow__ConfigProto__Experimental *experimental = session->config->experimental;
  return experimental && experimental->session_metadata ? experimental->session_metadata->name : "";
}

tr_log_event_t tr_session_log_event(const tr_session_t *session, tr_log_level_t level) {
  const tr_task_t *own = tr_cluster_view_own_task(&session->view);
  return (tr_log_event_t){level, own ? own->name : "master", .session = tr_session_name(session)};
}

typedef struct {
  tr_session_t *session;
  const Tensorflow__GraphDef *def;
  tr_arena_t scratch;
} extension_t;

static tr_status_t place(void *context) {
  extension_t *extension = context;
  return tr_graph_place(&extension->session->graph, &extension->session->placement, &extension->scratch);
}

static tr_status_t import_and_place(void *context) {
  extension_t *extension = context;
  tr_session_t *session = extension->session;
  int32_t first = session->graph.nodes.count;
  TR_TRY(tr_library_add(&session->library, &session->arena, extension->def ? extension->def->library : NULL));
  TR_TRY(tr_graph_import(&session->graph, &session->names, extension->def));
  TR_TRY(tr_arena_guard(&extension->scratch, place, extension));
  tr_graph_index_names(&session->graph, first, &session->names);
  return TR_OK;
}

static void log_placement(const tr_session_t *session, int32_t first) {
  tr_log_event_t event = tr_session_log_event(session, TR_INFO);
  event.is_asked_for = true;
  for (int32_t id = first; id < session->graph.nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(&session->graph, id);
    tr_log_event(event, "%s: (%s): %s", node->name, node->op_name,
                 tr_cluster_view_task(&session->view, node->task)->device);
  }
}

// Adds all nodes of `def`, or none. `def` lives in the session's arena.
static tr_status_t extend_graph(tr_session_t *session, const Tensorflow__GraphDef *def) {
  TR_TRY(tr_known_constants_index(tr_session_tasks_constants(session->tasks), def));
  int32_t first = session->graph.nodes.count;
  extension_t extension = {.session = session, .def = def};
  tr_status_t status = tr_arena_guard(&session->arena, import_and_place, &extension);
  tr_arena_deinit(&extension.scratch);
  bool names_are_untouched = session->names.count == (size_t)first;
  if (status && names_are_untouched) session->graph.nodes.count = first;
  if (!status && session->config->log_device_placement) log_placement(session, first);
  return status;
}

// As in TensorFlow, a session that brings its own cluster keeps its state apart unless it says otherwise.
static tr_status_t choose_view(tr_session_t *session, const Tensorflow__CreateSessionRequest *request) {
  Tensorflow__ConfigProto *config = request->config;
  session->view = tr_cluster_view_of_master(session->master);
  if (config && config->cluster_def && !config->cluster_def->n_job) config->cluster_def = NULL;
  if (!config || !config->cluster_def) return TR_OK;
  config->isolate_session_state =
      !config->experimental || !config->experimental->share_session_state_in_clusterspec_propagation;
  const tr_task_t *own = tr_cluster_view_own_task(&session->view);
  return tr_cluster_view_propagate(config->cluster_def, own ? own->address : NULL, request->target, &session->arena,
                                   &session->propagated_cluster, &session->view);
}

static tr_status_t set_up(tr_session_t *session, const Tensorflow__CreateSessionRequest *request) {
  static const Tensorflow__ConfigProto default_config = TENSORFLOW__CONFIG_PROTO__INIT;
  const Tensorflow__ConfigProto *config = session->config = request->config ? request->config : &default_config;
  TR_TRY(choose_view(session, request));
  const tr_cluster_view_t *view = &session->view;
  TR_TRY(tr_session_tasks_create(session->master, view, session->options.id, config,
                                 request->graph_def ? request->graph_def->versions : NULL, &session->tasks));
  bool *is_visible = TR_ARENA_NEW(&session->arena, bool, tr_cluster_view_count(view));
  if (!is_visible) return tr_out_of_memory();
  session->placement = (tr_placement_t){view->cluster, is_visible, .is_soft = config->allow_soft_placement};
  TR_TRY(tr_cluster_view_filter(view, config->device_filters, config->n_device_filters, is_visible));
  TR_TRY(tr_cluster_view_choose_default(view, is_visible, &session->placement.default_task));
  session->graph = (tr_graph_t){.arena = &session->arena, .ops = session->master->ops, .library = &session->library};
  session->graph.is_past_grappler = !tr_options_inline_calls(config->graph_options);
  return extend_graph(session, request->graph_def);
}

tr_status_t tr_session_create(const tr_master_options_t *master, tr_reader_t request, tr_session_options_t options,
                              tr_session_t **out_session) {
  static const tr_class_t type = {"session", destroy};
  tr_session_t *session = *out_session = TR_NEW(tr_session_t);
  if (!session) return tr_out_of_memory();
  tr_object_init(&session->object, &type);
  session->master = master;
  session->options = options;
  if (!options.id) session->options.id = tr_random_id();
  session->options.job = options.job ? tr_arena_strdup(&session->arena, tr_str(options.job)) : "";
  if (!session->options.job) return tr_out_of_memory();
  Tensorflow__CreateSessionRequest *message;
  TR_TRY(tr_message_read(&tensorflow__create_session_request__descriptor, request, &session->arena, &message));
  return set_up(session, message);
}

tr_status_t tr_session_extend(tr_session_t *session, const Tensorflow__ExtendSessionRequest *request, tr_arena_t *arena,
                              int64_t *out_version) {
  tr_lock(&session->graph_mutex);
  tr_status_t status;
  if (request->current_graph_version == session->version) {
    tr_arena_adopt(&session->arena, arena);
    status = extend_graph(session, request->graph_def);
  } else {
    status = tr_error(TR_ABORTED, "the graph's version is %" PRId64 ", not %" PRId64, session->version,
                      request->current_graph_version);
  }
  if (!status) *out_version = ++session->version;
  tr_unlock(&session->graph_mutex);
  return status;
}

tr_status_t tr_session_add_nodes(tr_session_t *session, const Tensorflow__GraphDef *def) {
  Tensorflow__GraphDef *copy = NULL;
  TR_TRY(tr_message_copy(def, &session->arena, &copy));
  return extend_graph(session, copy);
}

static tr_status_t extract(const tr_session_t *session, const tr_signature_t *signature, tr_arena_t *arena,
                           tr_graph_t *out_graph, tr_dtype_t *out_feed_dtypes) {
  *out_graph = (tr_graph_t){.arena = arena, .ops = session->graph.ops, .library = &session->library};
  return tr_graph_extract(&session->graph, &session->names, signature, out_graph, out_feed_dtypes);
}

tr_status_t tr_session_extract(const tr_session_t *session, const tr_signature_t *signature, tr_arena_t *arena,
                               tr_graph_t *out_graph) {
  return extract(session, signature, arena, out_graph, TR_ARENA_NEW(arena, tr_dtype_t, signature->feeds.count));
}

typedef struct {
  const tr_session_t *session;
  const tr_signature_t *signature;
  tr_arena_t *arena;
  tr_graph_t *graph;
  tr_dtype_t *feed_dtypes;
} extraction_t;

static tr_status_t extract_and_lower(void *context) {
  const extraction_t *extraction = context;
  tr_graph_t *graph = extraction->graph;
  TR_TRY(extract(extraction->session, extraction->signature, extraction->arena, graph, extraction->feed_dtypes));
  bool has_new_nodes;
  TR_TRY(tr_graph_lower(graph, &has_new_nodes));
  TR_TRY(tr_graph_check_runnable(graph));
  if (*extraction->session->options.job) tr_graph_name_random_streams(graph, extraction->signature);
  return has_new_nodes ? tr_graph_place_lowered(graph, &extraction->session->placement) : TR_OK;
}

tr_status_t tr_session_build_step_graph(tr_session_t *session, const tr_signature_t *signature, tr_arena_t *arena,
                                        tr_graph_t *out_graph, tr_dtype_t *out_feed_dtypes) {
  tr_lock(&session->graph_mutex);
  tr_status_t status =
      tr_arena_guard(arena, extract_and_lower, &(extraction_t){session, signature, arena, out_graph, out_feed_dtypes});
  tr_unlock(&session->graph_mutex);
  return status;
}

void tr_session_leave_exchanges(tr_session_t *session) {
  if (session->config->isolate_session_state && !session->options.resources_of)
    tr_session_tasks_send_leave(session->tasks);
}

bool tr_session_task_is_stock(const tr_session_t *session, int32_t task) {
  return tr_session_tasks_is_stock(session->tasks, task);
}

void tr_session_evict(const tr_session_t *session, uint64_t id) {
  for (int32_t task = 0; task < tr_cluster_view_count(&session->view); task++) {
    if (session->placement.is_visible[task]) tr_session_tasks_evict(session->tasks, task, id);
  }
}

void tr_session_mark_closed(tr_session_t *session) { atomic_store(&session->is_closed, true); }

bool tr_session_is_closed(const tr_session_t *session) { return atomic_load(&session->is_closed); }

tr_status_t tr_session_check_open(const tr_session_t *session) {
  return tr_session_is_closed(session) ? tr_error(TR_CANCELLED, "the session has been closed") : TR_OK;
}

// Relaxed: the count guards no other data.
void tr_session_touch(tr_session_t *session) { atomic_store_explicit(&session->idle_periods, 0, memory_order_relaxed); }

void tr_session_begin_call(tr_session_t *session) { atomic_fetch_add(&session->call_count, 1); }

// The touch comes first, so whoever sees that the call has ended also sees the new count.
void tr_session_end_call(tr_session_t *session) {
  tr_session_touch(session);
  atomic_fetch_sub(&session->call_count, 1);
}

int32_t tr_session_count_idle_period(tr_session_t *session) {
  return atomic_load(&session->call_count) ? 0 : atomic_fetch_add(&session->idle_periods, 1) + 1;
}
