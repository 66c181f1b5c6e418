#include "master/master.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "master/expiry.h"
#include "master/prepared_graph_internal.h"
#include "master/service.h"
#include "master/session_internal.h"
#include "master/step_internal.h"
#include "master/step_monitor.h"

enum { DEFAULT_SESSION_SECONDS = 24 * 60 * 60, DEFAULT_MAX_SESSIONS = 10000, DEFAULT_MAX_STEPS = 10000 };

// Nothing here changes once the master is created. Each module guards its own state.
struct tr_master {
  tr_master_options_t options;
  tr_master_modules_t modules;
  tr_request_ids_t request_ids;
  tr_step_monitor_t *monitor;
  tr_master_expiry_t *expiry;
  tr_service_t service;
};

static tr_master_limits_t with_defaults(tr_master_limits_t limits) {
  if (!limits.session_timeout) limits.session_timeout = DEFAULT_SESSION_SECONDS * TR_SECOND;
  if (!limits.max_sessions) limits.max_sessions = DEFAULT_MAX_SESSIONS;
  if (!limits.max_steps) limits.max_steps = DEFAULT_MAX_STEPS;
  if (!limits.max_request_size) limits.max_request_size = INT32_MAX;  // That is protobuf's own limit.
  return limits;
}

static tr_status_t create_modules(tr_master_t *master) {
  tr_master_modules_t *modules = &master->modules;
  const tr_master_options_t *options = modules->options = &master->options;
  tr_request_ids_init(&master->request_ids, "the master");
  modules->request_ids = &master->request_ids;
  TR_TRY(tr_fan_outs_create(options, &modules->fan_outs));
  TR_TRY(tr_graph_cache_create(modules->fan_outs, &modules->graphs));
  TR_TRY(tr_step_monitor_create(&master->monitor));
  TR_TRY(tr_step_manager_create(options, master->monitor, &modules->steps));
  TR_TRY(tr_session_manager_create(options, modules->graphs, modules->steps, &modules->sessions));
  return tr_master_expiry_create(options, modules->sessions, &master->expiry);
}

tr_status_t tr_master_create(const tr_master_options_t *options, tr_listener_t *listener, tr_master_t **out_master) {
  tr_master_t *master = *out_master = TR_NEW(tr_master_t);
  if (!master) return tr_out_of_memory();
  master->options = *options;
  master->options.limits = with_defaults(options->limits);
  TR_TRY(create_modules(master));
  master->service =
      (tr_service_t){&master->modules, options->env->blocking_streams, master->options.limits.max_request_size};
  TR_TRY(tr_master_add_session_methods(&master->service, listener));
  TR_TRY(tr_master_add_callable_methods(&master->service, listener));
  TR_TRY(tr_master_add_run_methods(&master->service, listener));
  return tr_master_add_cluster_methods(&master->service, listener);
}

void tr_master_stop(tr_master_t *master) {
  if (master->expiry) tr_master_expiry_stop(master->expiry);
  if (master->modules.sessions) tr_session_manager_stop(master->modules.sessions);
}

void tr_master_destroy(tr_master_t *master) {
  if (!master) return;
  tr_master_expiry_destroy(master->expiry);
  tr_session_manager_destroy(master->modules.sessions);
  tr_step_manager_destroy(master->modules.steps);
  tr_step_monitor_destroy(master->monitor);
  tr_graph_cache_destroy(master->modules.graphs);
  tr_fan_outs_destroy(master->modules.fan_outs);
  tr_request_ids_deinit(&master->request_ids);
  tr_free(master);
}

tr_master_limits_t tr_master_limits(const tr_master_t *master) { return master->options.limits; }

const tr_task_t *tr_master_own_task(const tr_master_t *master) {
  tr_cluster_view_t view = tr_cluster_view_of_master(&master->options);
  return tr_cluster_view_own_task(&view);
}

// The request is encoded and read again, which gives the session a copy of its own.
tr_status_t tr_master_open_session(tr_master_t *master, const Tensorflow__CreateSessionRequest *request,
                                   tr_session_options_t options, tr_session_t **out_session) {
  *out_session = NULL;
  TR_AUTO_BUF bytes = {0};
  tr_message_pack(request, &bytes);
  TR_TRY(tr_buf_status(&bytes));
  TR_AUTO_SESSION *session = NULL;
  TR_TRY(tr_session_create(&master->options, (tr_reader_t){tr_buf_str(&bytes), .remaining = bytes.size}, options,
                           &session));
  TR_TRY(tr_session_manager_add(master->modules.sessions, session, true));
  *out_session = tr_session_retain(session);
  return TR_OK;
}

void tr_master_close_session(tr_master_t *master, tr_session_t *session, tr_status_t reason) {
  tr_session_manager_close(master->modules.sessions, session, reason);
}

tr_status_t tr_master_prepare_graph(tr_master_t *master, tr_session_t *session, const tr_prepared_graph_spec_t *spec,
                                    tr_prepared_graph_t **out_prepared) {
  return tr_graph_cache_prepare(master->modules.graphs, session, spec, out_prepared);
}

tr_status_t tr_master_create_step(tr_master_t *master, tr_prepared_graph_t *prepared, tr_step_t **out_step) {
  return tr_step_create(master->modules.steps, prepared, out_step);
}

static tr_status_t create_callable_step(tr_master_t *master, const char *session_handle, int64_t handle,
                                        tr_run_call_t *call, tr_step_t **out_step) {
  TR_AUTO_SESSION *session = NULL;
  TR_AUTO_PREPARED_GRAPH *prepared = NULL;
  tr_step_options_t options;
  TR_TRY(tr_session_manager_find(master->modules.sessions, session_handle, &session));
  TR_TRY(tr_graph_cache_find_callable(master->modules.graphs, session, handle, &options, &prepared));
  call->is_traced = options.is_traced;
  int32_t copy_count = tr_prepared_graph_may_keep_feeds(prepared) ? call->feed_count : 0;
  for (int32_t i = 0; i < copy_count; i++) {
    tr_status_t status = tr_tensor_make_writable(master->options.memory, &call->feeds[i].value);
    TR_TRY(tr_status_annotate(status, "feeding '%s'", tr_prepared_graph_signature(prepared)->feeds.items[i]));
  }
  return tr_master_create_step(master, prepared, out_step);
}

void tr_master_run_callable(tr_master_t *master, const char *session_handle, int64_t handle, tr_run_call_t *call) {
  TR_AUTO_STEP *step = NULL;
  tr_status_t status = create_callable_step(master, session_handle, handle, call, &step);
  if (status) {
    call->done(call, status, NULL);
  } else {
    tr_step_run(step, call);
  }
}

void tr_master_report(tr_master_t *master, tr_report_t *report) {
  tr_session_manager_report(master->modules.sessions, report);
  tr_step_manager_report(master->modules.steps, report);
  tr_step_monitor_report(master->monitor, report);
}

void tr_master_sample_every(tr_master_t *master, int64_t period) {
  tr_step_monitor_sample_every(master->monitor, period);
}

tr_status_t tr_master_timeline(tr_master_t *master, tr_arena_t *arena, Tryst__V1__Timeline **out_timeline) {
  return tr_step_monitor_timeline(master->monitor, arena, out_timeline);
}
