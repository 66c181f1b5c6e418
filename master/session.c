#include "master/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/random.h"
#include "graph/graph_def.h"
#include "master/inquiry.h"
#include "master/step.h"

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

// The tasks are told only now, when no request of this session can be under way to them any more.
static void destroy(tr_object_t *object) {
  tr_session_t *session = (tr_session_t *)object;
  tr_master_t *master = session->master;
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_CLOSE_SESSION;
  request.close_session = session->entry.hash;
  for (int32_t task = 0; session->task_states && task < tr_master_task_count(master); task++) {
    if (session->task_states[task] != TR_TASK_UNUSED) tr_master_tell(master, task, &request);
  }
  tr_table_deinit(&session->programs);
  tr_table_deinit(&session->callables);
  tr_arena_deinit(&session->arena);
  tr_free(session);
  tr_device_trim_later(master->options.device);
}

tr_status_t tr_master_filter_tasks(const tr_master_t *master, char *const *filters, size_t count,
                                   bool *out_is_visible) {
  for (int32_t task = 0; task < tr_master_task_count(master); task++)
    out_is_visible[task] = !count || task == master->options.own_task;
  for (size_t i = 0; i < count; i++) {
    tr_device_spec_t filter;
    TR_TRY(tr_status_annotate(tr_device_spec_parse(filters[i], &filter), "device filter"));
    for (int32_t task = 0; task < tr_master_task_count(master); task++)
      out_is_visible[task] |= tr_device_spec_matches_task(&filter, tr_master_task(master, task));
  }
  return TR_OK;
}

// Nodes that ask for nothing go to the master's own task; without one, to the first that is not a parameter server.
static tr_status_t choose_default_task(const tr_master_t *master, const bool *is_visible, int32_t *out_task) {
  *out_task = master->options.own_task;
  for (int pass = 0; pass < 2; pass++) {
    for (int32_t task = 0; *out_task < 0 && task < tr_master_task_count(master); task++) {
      if (is_visible[task] && (pass || strcmp(tr_master_task(master, task)->job, "ps") != 0)) *out_task = task;
    }
  }
  return *out_task < 0 ? tr_invalid("the device filters match no task") : TR_OK;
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
  const tr_master_t *master = session->master;
  const char *own_name =
      master->options.own_task < 0 ? "master" : tr_master_task(master, master->options.own_task)->name;
  for (int32_t id = first; id < session->graph.nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(&session->graph, id);
    tr_log(TR_INFO, own_name, "%s: (%s): %s", node->name, node->op_name, tr_master_task(master, node->task)->device);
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

static tr_status_t set_up(tr_session_t *session, const tr_request_t *request) {
  static const Tensorflow__ConfigProto default_config = TENSORFLOW__CONFIG_PROTO__INIT;
  const tr_master_t *master = session->master;
  Tensorflow__CreateSessionRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__create_session_request__descriptor, &session->arena, &message));
  const Tensorflow__ConfigProto *config = session->config = message->config ? message->config : &default_config;
  size_t task_count = (size_t)tr_master_task_count(master);
  bool *is_visible = TR_ARENA_NEW(&session->arena, bool, task_count);
  session->task_states = tr_arena_alloc_array(&session->arena, task_count, sizeof *session->task_states);
  if (!is_visible || !session->task_states) return tr_out_of_memory();
  session->placement = (tr_placement_t){master->options.cluster, is_visible, .is_soft = config->allow_soft_placement};
  TR_TRY(tr_master_filter_tasks(master, config->device_filters, config->n_device_filters, is_visible));
  TR_TRY(choose_default_task(master, is_visible, &session->placement.default_task));
  session->graph = (tr_graph_t){.arena = &session->arena, .ops = master->options.ops, .library = &session->library};
  return grow(session, message->graph_def);
}

tr_status_t tr_session_create(tr_master_t *master, const tr_request_t *request, uint64_t *out_id) {
  static const tr_class_t type = {"session", destroy};
  TR_AUTO_SESSION *session = TR_NEW(tr_session_t);
  if (!session) return tr_out_of_memory();
  tr_object_init(&session->object, &type);
  session->master = master;
  tr_list_init(&session->steps);
  tr_status_t status = set_up(session, request);
  if (!status) status = tr_cancel_reason(&request->cancel);  // Nobody would ever close it.
  *out_id = tr_random_id();
  tr_lock(&master->mutex);
  if (!status && master->is_stopping) status = tr_error(TR_UNAVAILABLE, "the master is stopping");
  if (!status && (int64_t)master->sessions.count >= master->options.limits.max_sessions) {
    status = tr_error(TR_RESOURCE_EXHAUSTED, "the master has %zu sessions open, which is its limit (--max-sessions)",
                      master->sessions.count);
  }
  if (!status) {
    tr_retain(&session->object);
    tr_table_insert(&master->sessions, &session->entry, *out_id);
  }
  tr_unlock(&master->mutex);
  return status;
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
    tr_steps_end_all(session, reason);
    tr_programs_drop_all(session);
    tr_release(&session->object);
  }
  tr_status_free(reason);
}

void tr_sessions_close_all(tr_master_t *master, tr_status_t reason) {
  tr_lock(&master->mutex);
  for (size_t left = master->sessions.count; left && master->sessions.count; left--) {
    tr_session_t *session = TR_CONTAINER_OF(tr_table_next(&master->sessions, NULL), tr_session_t, entry);
    tr_retain(&session->object);
    tr_unlock(&master->mutex);
    tr_session_close(session, tr_status_clone(reason));
    tr_session_release(&session);
    tr_lock(&master->mutex);
  }
  tr_unlock(&master->mutex);
  tr_status_free(reason);
}
