#include "master/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "graph/graph_def.h"
#include "graph/passes/optimize.h"
#include "master/step.h"
#include "master/stock.h"
#include "monitor/log.h"

tr_handle_text_t tr_handle_format(uint64_t id) {
  tr_handle_text_t handle;
  snprintf(handle.text, sizeof handle.text, "%016" PRIx64, id);
  return handle;
}

bool tr_handle_parse(const char *text, uint64_t *out_id) {
  char *end;
  *out_id = strtoull(text, &end, 16);
  return *text && !*end;
}

static void tell_to_close(const tr_session_t *session, int32_t task, uint64_t id) {
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_CLOSE_SESSION;
  request.close_session = id;
  tr_master_tell(session->master, tr_cluster_view_task(&session->roster, task)->address, &request);
}

void tr_session_evict(const tr_session_t *session, uint64_t id) {
  for (int32_t task = 0; task < tr_cluster_view_count(&session->roster); task++) {
    if (!session->placement.is_visible[task]) continue;
    tr_peer_t *link;  // A patient one, as the session's first programs will share it.
    tr_status_free(tr_links_find(session->master->options.links, tr_cluster_view_task(&session->roster, task)->address,
                                 true, &link));
    tell_to_close(session, task, id);
    tr_peer_release(link);
  }
}

// The tasks are told only now, when no request of this session can be under way to them any more.
static void destroy(tr_object_t *object) {
  tr_session_t *session = (tr_session_t *)object;
  tr_master_t *master = session->master;
  for (int32_t task = 0; session->attendance && task < tr_cluster_view_count(&session->roster); task++) {
    if (session->attendance[task].is_stock) {
      tr_stock_tell_to_leave(session, task);
    } else if (session->attendance[task].state != TR_TASK_UNUSED) {
      tell_to_close(session, task, session->entry.hash);
    }
  }
  tr_cluster_deinit(&session->propagated_cluster);
  tr_table_deinit(&session->programs);
  tr_table_deinit(&session->callables);
  tr_arena_deinit(&session->arena);
  tr_free(session);
  tr_device_trim_later(master->options.device);
}

typedef struct {
  tr_session_t *session;
  const Tensorflow__GraphDef *def;
  tr_arena_t scratch;
} growth_t;

static tr_status_t place(void *context) {
  growth_t *growth = context;
  return tr_graph_place(&growth->session->graph, &growth->session->placement, &growth->scratch);
}

static tr_status_t import_and_place(void *context) {
  growth_t *growth = context;
  tr_session_t *session = growth->session;
  int32_t first = session->graph.nodes.count;
  TR_TRY(tr_library_add(&session->library, &session->arena, growth->def ? growth->def->library : NULL));
  TR_TRY(tr_graph_import(&session->graph, &session->names, growth->def));
  TR_TRY(tr_arena_guard(&growth->scratch, place, growth));
  tr_graph_index_names(&session->graph, first, &session->names);
  return TR_OK;
}

static void log_placement(const tr_session_t *session, int32_t first) {
  const tr_cluster_view_t *roster = &session->roster;
  tr_log_event_t event = tr_session_event(roster, session->config, TR_INFO);
  event.is_asked_for = true;
  for (int32_t id = first; id < session->graph.nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(&session->graph, id);
    tr_log_event(event, "%s: (%s): %s", node->name, node->op_name, tr_cluster_view_task(roster, node->task)->device);
  }
}

// Adds all of `def`, which lives in the session's arena, or none of its nodes.
static tr_status_t grow(tr_session_t *session, const Tensorflow__GraphDef *def) {
  int32_t first = session->graph.nodes.count;
  growth_t growth = {.session = session, .def = def};
  tr_status_t status = tr_arena_guard(&session->arena, import_and_place, &growth);
  tr_arena_deinit(&growth.scratch);
  bool names_are_untouched = session->names.count == (size_t)first;
  if (status && names_are_untouched) session->graph.nodes.count = first;
  if (!status && session->config->log_device_placement) log_placement(session, first);
  return status;
}

// As in TensorFlow, a session that brings its own cluster keeps its state apart unless it says otherwise.
static tr_status_t choose_roster(tr_session_t *session, const Tensorflow__CreateSessionRequest *message) {
  const tr_cluster_view_t *own = &session->master->roster;
  Tensorflow__ConfigProto *config = message->config;
  session->roster = *own;
  if (config && config->cluster_def && !config->cluster_def->n_job) config->cluster_def = NULL;
  if (!config || !config->cluster_def) return TR_OK;
  config->isolate_session_state =
      !config->experimental || !config->experimental->share_session_state_in_clusterspec_propagation;
  return tr_cluster_view_propagate(config->cluster_def,
                                   own->own_task < 0 ? NULL : tr_cluster_view_task(own, own->own_task)->address,
                                   message->target, &session->arena, &session->propagated_cluster, &session->roster);
}

static tr_status_t set_up(tr_session_t *session, const tr_request_t *request) {
  static const Tensorflow__ConfigProto default_config = TENSORFLOW__CONFIG_PROTO__INIT;
  const tr_master_t *master = session->master;
  Tensorflow__CreateSessionRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__create_session_request__descriptor, &session->arena, &message));
  const Tensorflow__ConfigProto *config = session->config = message->config ? message->config : &default_config;
  session->versions = message->graph_def ? message->graph_def->versions : NULL;
  TR_TRY(choose_roster(session, message));
  const tr_cluster_view_t *roster = &session->roster;
  bool *is_visible = TR_ARENA_NEW(&session->arena, bool, tr_cluster_view_count(roster));
  session->attendance = TR_ARENA_NEW(&session->arena, tr_attendance_t, tr_cluster_view_count(roster));
  if (!is_visible || !session->attendance) return tr_out_of_memory();
  session->placement = (tr_placement_t){roster->cluster, is_visible, .is_soft = config->allow_soft_placement};
  TR_TRY(tr_cluster_view_filter(roster, config->device_filters, config->n_device_filters, is_visible));
  TR_TRY(tr_cluster_view_choose_default(roster, is_visible, &session->placement.default_task));
  session->graph = (tr_graph_t){.arena = &session->arena, .ops = master->options.ops, .library = &session->library};
  session->graph.is_past_grappler = !tr_options_inline_calls(config->graph_options);
  return grow(session, message->graph_def);
}

static tr_status_t create(tr_master_t *master, const tr_request_t *request, bool is_held, uint64_t id) {
  static const tr_class_t type = {"session", destroy};
  TR_AUTO_SESSION *session = TR_NEW(tr_session_t);
  if (!session) return tr_out_of_memory();
  tr_object_init(&session->object, &type);
  session->master = master;
  session->is_held = is_held;
  tr_list_init(&session->steps);
  tr_status_t status = set_up(session, request);
  if (!status) status = tr_cancel_reason(&request->cancel);  // Nobody would ever close it.
  tr_lock(&master->mutex);
  if (!status && master->is_stopping) status = tr_error(TR_UNAVAILABLE, "the master is stopping");
  if (!status && (int64_t)master->sessions.count >= master->options.limits.max_sessions) {
    status = tr_error(TR_RESOURCE_EXHAUSTED, "the master has %zu sessions open, which is its limit (--max-sessions)",
                      master->sessions.count);
  }
  if (!status) {
    tr_retain(&session->object);
    tr_table_insert(&master->sessions, &session->entry, id);
  }
  tr_unlock(&master->mutex);
  if (!status)
    tr_log_event(tr_session_event(&session->roster, session->config, TR_DEBUG), "opened session %016" PRIx64, id);
  return status;
}

tr_status_t tr_session_create(tr_master_t *master, const tr_request_t *request, uint64_t *out_id) {
  *out_id = tr_random_id();
  return create(master, request, false, *out_id);
}

tr_status_t tr_session_open(tr_master_t *master, const Tensorflow__CreateSessionRequest *message,
                            tr_session_t **out_session) {
  return tr_session_open_with_id(master, message, tr_random_id(), out_session);
}

tr_status_t tr_session_open_with_id(tr_master_t *master, const Tensorflow__CreateSessionRequest *message, uint64_t id,
                                    tr_session_t **out_session) {
  TR_AUTO_BUF bytes = {0};
  tr_message_pack(message, &bytes);
  TR_TRY(tr_buf_status(&bytes));
  TR_TRY(create(master, &(tr_request_t){.body = {tr_buf_str(&bytes), .remaining = bytes.size}}, true, id));
  return tr_session_find(master, tr_handle_format(id).text, out_session);
}

tr_status_t tr_session_extend(tr_master_t *master, const tr_request_t *request, int64_t *out_version) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_SESSION *session = NULL;
  Tensorflow__ExtendSessionRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__extend_session_request__descriptor, &arena, &message));
  TR_TRY(tr_session_find(master, message->session_handle, &session));
  tr_lock(&session->graph_mutex);
  tr_status_t status;
  if (message->current_graph_version == session->version) {
    tr_arena_adopt(&session->arena, &arena);
    status = grow(session, message->graph_def);
  } else {
    status = tr_error(TR_ABORTED, "the graph's version is %" PRId64 ", not %" PRId64, session->version,
                      message->current_graph_version);
  }
  if (!status) *out_version = ++session->version;
  tr_unlock(&session->graph_mutex);
  return status;
}

tr_status_t tr_session_add_nodes(tr_session_t *session, const Tensorflow__GraphDef *def) {
  Tensorflow__GraphDef *copy = NULL;
  TR_TRY(tr_message_copy(def, &session->arena, &copy));
  return grow(session, copy);
}

tr_status_t tr_session_extract(const tr_session_t *session, const tr_signature_t *signature, tr_arena_t *arena,
                               tr_graph_t *out_graph) {
  *out_graph = (tr_graph_t){.arena = arena, .ops = session->graph.ops, .library = &session->library};
  tr_dtype_t *feed_dtypes = TR_ARENA_NEW(arena, tr_dtype_t, signature->feeds.count);
  return tr_graph_extract(&session->graph, &session->names, signature, out_graph, feed_dtypes);
}

void tr_session_leave_exchanges(tr_session_t *session) {
  tr_master_t *master = session->master;
  if (!session->config->isolate_session_state || session->resources_of) return;
  for (int32_t task = 0; task < tr_cluster_view_count(&session->roster); task++) {
    tr_lock(&master->mutex);
    tr_attendance_t attendance = session->attendance[task];
    tr_unlock(&master->mutex);
    if (attendance.state == TR_TASK_UNUSED || attendance.is_stock) continue;
    tr_peer_t *link = NULL;
    tr_status_free(
        tr_links_find(master->options.links, tr_cluster_view_task(&session->roster, task)->address, false, &link));
    if (link) tr_peer_notify(link, &(tr_packet_t){.kind = TR_PACKET_LEAVE, .id = session->entry.hash});
    tr_peer_release(link);
  }
}

tr_status_t tr_session_find(tr_master_t *master, const char *handle, tr_session_t **out_session) {
  uint64_t id;
  tr_lock(&master->mutex);
  tr_entry_t *entry = tr_handle_parse(handle, &id) ? tr_table_find(&master->sessions, id) : NULL;
  *out_session = entry ? (tr_session_t *)tr_retain(&TR_CONTAINER_OF(entry, tr_session_t, entry)->object) : NULL;
  if (entry) (*out_session)->idle_sweeps = 0;
  tr_unlock(&master->mutex);
  return entry ? TR_OK
               : tr_error(TR_ABORTED,
                          "Session %s is not found: it was closed or reset or has expired, or the master has restarted",
                          handle);
}

void tr_session_close(tr_session_t *session, tr_status_t reason) {
  tr_master_t *master = session->master;
  tr_lock(&master->mutex);
  bool was_open = !session->is_closed;
  session->is_closed = true;
  if (was_open) tr_table_remove(&master->sessions, &session->entry);
  tr_unlock(&master->mutex);
  if (was_open) {
    tr_log_event(tr_session_event(&session->roster, session->config, TR_DEBUG), "closed session %016" PRIx64 ": %s",
                 session->entry.hash, tr_status_message(reason));
    tr_steps_end_all(session, reason);
    tr_session_leave_exchanges(session);
    tr_prepared_graphs_drop_all(session);
    tr_release(&session->object);
  }
  tr_status_free(reason);
}

static tr_session_t *find_unheld_locked(tr_master_t *master) {
  tr_entry_t *entry = tr_table_next(&master->sessions, NULL);
  while (entry && TR_CONTAINER_OF(entry, tr_session_t, entry)->is_held) entry = tr_table_next(&master->sessions, entry);
  return entry ? TR_CONTAINER_OF(entry, tr_session_t, entry) : NULL;
}

void tr_sessions_close_all(tr_master_t *master, tr_status_t reason) {
  tr_lock(&master->mutex);
  tr_session_t *session;
  for (size_t left = master->sessions.count; left && (session = find_unheld_locked(master)); left--) {
    tr_retain(&session->object);
    tr_unlock(&master->mutex);
    tr_session_close(session, tr_status_clone(reason));
    tr_session_release(&session);
    tr_lock(&master->mutex);
  }
  tr_unlock(&master->mutex);
  tr_status_free(reason);
}

const tr_placement_t *tr_session_placement(const tr_session_t *session) { return &session->placement; }

const tr_graph_t *tr_session_graph(const tr_session_t *session) { return &session->graph; }

int32_t tr_session_find_node(const tr_session_t *session, tr_str_t name) { return tr_index_get(&session->names, name); }
