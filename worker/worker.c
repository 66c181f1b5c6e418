#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/random.h"
#include "worker/state.h"

enum { REMEMBERED_STEPS = 1 << 14, REMEMBERED_REQUESTS = 10000, DEFAULT_ORPHAN_SECONDS = 120 };

uint64_t tr_worker_incarnation(const tr_worker_t *worker) { return worker->incarnation; }

tr_status_t tr_worker_claim_request_id(tr_worker_t *worker, int64_t id) {
  if (!id) return TR_OK;
  tr_lock(&worker->mutex);
  bool is_new = tr_recent_add(&worker->request_ids, (uint64_t)id);
  tr_unlock(&worker->mutex);
  return is_new ? TR_OK : tr_error(TR_ABORTED, "%s got request %" PRId64 " twice", worker->options.task->name, id);
}

tr_status_t tr_worker_check_running_locked(const tr_worker_t *worker) {
  return worker->is_stopping ? tr_error(TR_UNAVAILABLE, "%s is stopping", worker->options.task->name) : TR_OK;
}

tr_status_t tr_worker_begin_work_locked(tr_worker_t *worker) {
  TR_TRY(tr_worker_check_running_locked(worker));
  worker->busy_count++;
  return TR_OK;
}

tr_status_t tr_worker_begin_work(tr_worker_t *worker) {
  tr_lock(&worker->mutex);
  tr_status_t status = tr_worker_begin_work_locked(worker);
  tr_unlock(&worker->mutex);
  return status;
}

void tr_worker_end_work(tr_worker_t *worker) {
  tr_device_trim_later(worker->options.device);
  tr_lock(&worker->mutex);
  if (--worker->busy_count == 0 && worker->is_stopping) tr_broadcast(&worker->idle);
  tr_unlock(&worker->mutex);
}

void tr_worker_report(tr_worker_t *worker, tr_report_t *report) {
  tr_lock(&worker->mutex);
  tr_worker_report_steps_locked(worker, report);
  tr_worker_report_keyed_runs_locked(worker, report);
  tr_unlock(&worker->mutex);
  report->fields.task_steps = tr_outcomes_total(&worker->outcomes);
  tr_report_outcomes(report,
                     (tr_metric_t){"tryst_task_steps_total", "Parts of steps that have ended on this task.", {0}},
                     &worker->outcomes);
  tr_collectives_report(worker->collectives, report);
  tr_global_rendezvous_report(worker->global_rendezvous, report);
}

void tr_worker_stop(tr_worker_t *worker) {
  tr_lock(&worker->mutex);
  worker->is_stopping = true;
  tr_unlock(&worker->mutex);
  tr_status_t reason =
      tr_error(TR_UNAVAILABLE, "%s at %s is stopping", worker->options.task->name, worker->options.task->address);
  tr_worker_fail_steps(worker, NULL, reason);
  tr_pull_tables_clean_up_all(worker, reason);
  tr_status_free(reason);
  tr_lock(&worker->mutex);
  while (worker->busy_count) tr_wait(&worker->idle, &worker->mutex);
  tr_unlock(&worker->mutex);
}

void tr_worker_destroy(tr_worker_t *worker) {
  if (!worker) return;
  for (tr_entry_t *entry; (entry = tr_table_next(&worker->sessions, NULL));)
    tr_worker_close_session(worker, entry->hash);
  tr_collectives_destroy(worker->collectives);
  tr_global_rendezvous_destroy(worker->global_rendezvous);
  tr_resources_destroy(worker->resources);
  tr_table_deinit(&worker->sessions);
  tr_table_deinit(&worker->partitions);
  tr_table_deinit(&worker->steps);
  tr_table_deinit(&worker->depots);
  tr_table_deinit(&worker->pulls);
  tr_table_deinit(&worker->orders);
  tr_recent_deinit(&worker->failed_steps);
  tr_recent_deinit(&worker->request_ids);
  tr_free(worker);
}

// A request may take long, so it is served on a blocking stream.
typedef struct {
  tr_work_t work;
  tr_worker_t *worker;
  tr_peer_t *master;
  tr_packet_t packet;
} request_t;

void tr_worker_clear_containers(tr_worker_t *worker, char *const *containers, size_t count) {
  for (size_t i = 0; i < count; i++) tr_resources_clear(worker->resources, containers[i]);
  if (!count) tr_resources_clear(worker->resources, "");
  tr_collectives_reset(worker->collectives);
  tr_global_rendezvous_clear(worker->global_rendezvous,
                             tr_error(TR_CANCELLED, "%s has been reset", worker->options.task->name));
}

static tr_status_t register_partition(const request_t *request, const Tryst__V1__RegisterPartition *message,
                                      tr_arena_t *arena) {
  TR_AUTO_WORKER_SESSION *session = NULL;
  TR_TRY(tr_worker_join_session(request->worker, request->master, message, &session));
  return tr_worker_register_partition(
      session, &(tr_registration_t){.id = message->partition, .def = message->graph, .arena = arena});
}

static tr_status_t serve_request(request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__TaskRequest *message;
  TR_TRY(tr_message_unpack(&tryst__v1__task_request__descriptor, tr_packet_bytes(&request->packet), &arena, &message));
  tr_packet_deinit(&request->packet);
  tr_worker_t *worker = request->worker;
  switch (message->request_case) {
    case TRYST__V1__TASK_REQUEST__REQUEST_REGISTER_PARTITION:
      return register_partition(request, message->register_partition, &arena);
    case TRYST__V1__TASK_REQUEST__REQUEST_RELEASE_PARTITION:
      tr_worker_release_partition(worker, message->release_partition);
      break;
    case TRYST__V1__TASK_REQUEST__REQUEST_CLOSE_SESSION: tr_worker_close_session(worker, message->close_session); break;
    case TRYST__V1__TASK_REQUEST__REQUEST_CLEAR_CONTAINERS:
      tr_worker_clear_containers(worker, message->clear_containers->container, message->clear_containers->n_container);
      break;
    case TRYST__V1__TASK_REQUEST__REQUEST_CLAIM_SESSIONS:
      tr_worker_claim_sessions(worker, request->master, message->claim_sessions);
      break;
    default: break;
  }
  return TR_OK;
}

static void reply(tr_worker_t *worker, tr_peer_t *master, uint64_t id, tr_status_t status) {
  tr_packet_t packet = {.kind = TR_PACKET_REPLY,
                        .id = id,
                        .fields = TR_MAKE_FIELDS(reply, .incarnation = worker->incarnation,
                                                 .memory_limit = tr_memory_limit(worker->options.device->memory))};
  status = tr_status_blame(status, (tr_origin_t){.task = worker->options.task->name});
  tr_packet_set_status(&packet, status);
  tr_status_free(status);
  tr_peer_notify(master, &packet);
}

static void run_request(tr_work_t *work) {
  request_t *request = TR_CONTAINER_OF(work, request_t, work);
  tr_worker_t *worker = request->worker;
  reply(worker, request->master, request->packet.id, serve_request(request));
  tr_packet_deinit(&request->packet);
  tr_peer_release(request->master);
  tr_free(request);
  tr_worker_end_work(worker);
}

static void queue_request(tr_worker_t *worker, tr_peer_t *master, tr_packet_t *packet) {
  request_t *request = TR_NEW(request_t);
  tr_status_t status = request ? tr_status_clone(packet->failure) : tr_out_of_memory();
  if (!status) status = tr_worker_begin_work(worker);
  if (status) {
    tr_free(request);
    reply(worker, master, packet->id, status);
    return;
  }
  *request =
      (request_t){.work.run = run_request, .worker = worker, .master = tr_peer_retain(master), .packet.id = packet->id};
  tr_tensor_move(&packet->payload, &request->packet.payload);
  tr_streams_submit(worker->options.device->env->blocking_streams, &request->work);
}

static void note_remote_cost(tr_worker_t *worker, const tr_packet_t *packet) {
  tr_lock(&worker->mutex);
  tr_worker_partition_t *partition = tr_worker_find_partition_locked(worker, packet->id);
  tr_unlock(&worker->mutex);
  if (partition)
    tr_plan_set_remote_cost(partition->plan, TR_FIELDS(cost, packet)->edge, (int64_t)TR_FIELDS(cost, packet)->nanos);
  tr_release((tr_object_t *)partition);
}

static void receive(void *worker, tr_peer_t *from, tr_packet_t *packet) {
  switch (packet->kind) {
    case TR_PACKET_REQUEST: queue_request(worker, from, packet); break;
    case TR_PACKET_START: tr_worker_start_step(worker, from, packet); break;
    case TR_PACKET_TENSOR: tr_worker_deliver_tensor(worker, packet); break;
    case TR_PACKET_ABORT: tr_worker_abort_step(worker, packet); break;
    case TR_PACKET_PROBE: tr_worker_probe_step(worker, from, packet); break;
    case TR_PACKET_LEAVE: tr_worker_leave_exchanges(worker, packet->id); break;
    case TR_PACKET_COST: note_remote_cost(worker, packet); break;
    case TR_PACKET_PULL: tr_orders_receive(worker, from, packet); break;
    case TR_PACKET_WITHDRAW: tr_orders_withdraw(worker, from, packet); break;
    case TR_PACKET_PULLED: tr_pulls_receive_answer(worker, packet); break;
    default: break;
  }
}

static void lose(void *worker, tr_peer_t *peer, tr_status_t reason) {
  tr_worker_fail_steps(worker, peer, reason);
  tr_worker_lose_jobs(worker, peer, reason);
  tr_pulls_lose_peer(worker, peer, reason);
  tr_orders_lose_peer(worker, peer);
}

static void report_loss(void *worker, tr_peer_t *peer, tr_status_t reason) {
  if (!peer->is_stock) tr_worker_report_lost_link(worker, peer->address, reason);
}

static const tr_packet_handler_t handlers[] = {
    {TR_PACKET_REQUEST, .receive = receive},
    {TR_PACKET_START, .receive = receive},
    {TR_PACKET_TENSOR, .receive = receive},
    {TR_PACKET_ABORT, .receive = receive},
    {TR_PACKET_PROBE, .receive = receive},
    {TR_PACKET_LEAVE, .receive = receive},
    {TR_PACKET_COST, .receive = receive},
    {TR_PACKET_PULL, .receive = receive},
    {TR_PACKET_WITHDRAW, .receive = receive},
    {TR_PACKET_PULLED, .receive = receive},
    {0},
};

tr_status_t tr_worker_create(const tr_worker_options_t *options, tr_worker_t **out_worker) {
  tr_worker_t *worker = *out_worker = TR_NEW(tr_worker_t);
  if (!worker) return tr_out_of_memory();
  worker->options = *options;
  if (!options->orphan_timeout) worker->options.orphan_timeout = DEFAULT_ORPHAN_SECONDS * TR_SECOND;
  worker->incarnation = tr_random_id();
  worker->failed_steps.capacity = REMEMBERED_STEPS;
  worker->request_ids.capacity = REMEMBERED_REQUESTS;
  tr_list_init(&worker->keyed_runs);
  tr_worker_sweep_later(worker);
  tr_dispatcher_t *dispatcher = tr_links_dispatcher(options->links);
  tr_dispatcher_add(dispatcher, (tr_receiver_t){worker, NULL, report_loss});
  TR_TRY(tr_collectives_create(options->device, options->links, &worker->collectives));
  TR_TRY(tr_global_rendezvous_create(options->device, options->links, &worker->global_rendezvous));
  tr_dispatcher_add(dispatcher, (tr_receiver_t){worker, handlers, lose});
  return tr_resources_create(options->task->device, options->task->job, &worker->resources);
}
