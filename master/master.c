#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/random.h"
#include "master/expiry.h"
#include "master/fan_out.h"
#include "master/service.h"
#include "master/step.h"

enum {
  REMEMBERED_REQUESTS = 10000,
  DEFAULT_SESSION_SECONDS = 24 * 60 * 60,
  DEFAULT_MAX_SESSIONS = 10000,
  DEFAULT_MAX_STEPS = 10000,
};

static tr_master_limits_t with_defaults(tr_master_limits_t limits) {
  if (!limits.session_timeout) limits.session_timeout = DEFAULT_SESSION_SECONDS * TR_SECOND;
  if (!limits.max_sessions) limits.max_sessions = DEFAULT_MAX_SESSIONS;
  if (!limits.max_steps) limits.max_steps = DEFAULT_MAX_STEPS;
  if (!limits.max_request_size) limits.max_request_size = INT32_MAX;  // Protobuf's own.
  return limits;
}

static void receive(void *master, tr_peer_t *from, tr_packet_t *packet) {
  switch (packet->kind) {
    case TR_PACKET_REPLY: tr_fan_out_receive_reply(master, packet); break;
    case TR_PACKET_FETCH: tr_step_receive_fetch(master, packet); break;
    case TR_PACKET_FINISH: tr_step_receive_finish(master, from, packet); break;
    case TR_PACKET_AWAITED: tr_step_receive_awaited(master, from, packet); break;
    case TR_PACKET_LOST: tr_steps_lose_link_between_tasks(master, packet); break;
    default: break;
  }
}

static void lose(void *master, tr_peer_t *peer, tr_status_t reason) {
  tr_steps_lose_peer(master, peer, reason);
  tr_fan_outs_lose_peer(master, peer, reason);
  if (!peer->is_stock) tr_master_claim_later(master, peer->address);
}

static const tr_packet_handler_t handlers[] = {
    {TR_PACKET_REPLY, .receive = receive},  {TR_PACKET_FETCH, .receive = receive},
    {TR_PACKET_FINISH, .receive = receive}, {TR_PACKET_AWAITED, .receive = receive},
    {TR_PACKET_LOST, .receive = receive},   {0},
};

tr_status_t tr_master_create(const tr_master_options_t *options, tr_listener_t *listener, tr_master_t **out_master) {
  tr_master_t *master = *out_master = TR_NEW(tr_master_t);
  if (!master) return tr_out_of_memory();
  master->options = *options;
  master->options.limits = with_defaults(options->limits);
  master->roster = (tr_cluster_view_t){options->cluster_spec, options->cluster, options->own_task, false};
  master->request_ids.capacity = REMEMBERED_REQUESTS;
  master->next_id = tr_random_id();
  tr_dispatcher_add(tr_links_dispatcher(options->links), (tr_receiver_t){master, handlers, lose});
  tr_master_sweep_later(master);
  return tr_master_add_service(master, listener);
}

tr_status_t tr_master_claim_request_id(tr_master_t *master, int64_t id) {
  if (!id) return TR_OK;
  tr_lock(&master->mutex);
  bool is_new = tr_recent_add(&master->request_ids, (uint64_t)id);
  tr_unlock(&master->mutex);
  return is_new ? TR_OK : tr_error(TR_ABORTED, "request %" PRId64 " was received twice", id);
}

tr_status_t tr_master_blame_link(const tr_task_t *task, const tr_peer_t *link, tr_status_t status) {
  if (tr_status_code(status) == TR_UNAVAILABLE && link && link->is_stock) {
    tr_status_free(status);
    status = tr_error(TR_ABORTED, "%s at %s has restarted as a stock server, and has lost this session", task->name,
                      task->address);
  } else if (tr_status_code(status) == TR_UNAVAILABLE) {
    status = tr_status_annotate(status, "cannot reach %s at %s", task->name, task->address);
  }
  return tr_status_blame(status, (tr_origin_t){.task = task->name});
}

void tr_master_stop(tr_master_t *master) {
  tr_lock(&master->mutex);
  master->is_stopping = true;
  tr_unlock(&master->mutex);
  tr_timer_stop(master->options.device->env->timers, &master->sweep_timer);
  tr_timer_stop(master->options.device->env->timers, &master->claim_timer);
  tr_sessions_close_all(master, tr_error(TR_UNAVAILABLE, "the master is stopping"));
}

void tr_master_destroy(tr_master_t *master) {
  if (!master) return;
  tr_table_deinit(&master->sessions);
  tr_table_deinit(&master->steps);
  tr_table_deinit(&master->questions);
  tr_recent_deinit(&master->request_ids);
  tr_record_deinit(&master->record);
  tr_free(master);
}

tr_master_limits_t tr_master_limits(const tr_master_t *master) { return master->options.limits; }

const tr_task_t *tr_master_own_task(const tr_master_t *master) {
  return master->roster.own_task < 0 ? NULL : tr_cluster_view_task(&master->roster, master->roster.own_task);
}

tr_status_t tr_master_open_session(tr_master_t *master, const Tensorflow__CreateSessionRequest *request,
                                   tr_session_options_t options, tr_session_t **out_session) {
  TR_TRY(tr_session_open_with_id(master, request, options.id ? options.id : tr_random_id(), out_session));
  (*out_session)->resources_of = options.resources_of;
  if (options.job) snprintf((*out_session)->job, sizeof(*out_session)->job, "%s", options.job);
  return TR_OK;
}

void tr_master_close_session(TR_UNUSED tr_master_t *master, tr_session_t *session, tr_status_t reason) {
  tr_session_close(session, reason);
}

tr_status_t tr_master_prepare_graph(TR_UNUSED tr_master_t *master, tr_session_t *session,
                                    const tr_prepared_graph_spec_t *spec, tr_prepared_graph_t **out_prepared) {
  return tr_prepared_graph_find_or_create(session, spec, out_prepared);
}

tr_status_t tr_master_create_step(TR_UNUSED tr_master_t *master, tr_prepared_graph_t *prepared, tr_step_t **out_step) {
  return tr_step_create(prepared, out_step);
}
