#include "base/alloc.h"
#include "base/clock.h"
#include "worker/state.h"

enum { SWEEPS_PER_TIMEOUT = 4 };

static void destroy(tr_object_t *object) {
  tr_worker_session_t *session = (tr_worker_session_t *)object;
  tr_kernel_cache_deinit(&session->stateful_kernels);
  tr_release((tr_object_t *)session->functions);
  if (session->resources != session->worker->resources) tr_resources_destroy(session->resources);
  tr_cluster_deinit(&session->cluster);
  tr_peer_release(session->master);
  tr_free(session);
}

static tr_status_t choose_policy(const Tensorflow__ConfigProto *config, tr_policy_t *policy) {
  static const tr_policy_t by_number[] = {TR_POLICY_NORMAL, TR_POLICY_COST_MODEL, TR_POLICY_INLINE};
  static const char *const names[] = {"NORMAL", "COST_MODEL", "INLINE"};
  if (config->executor_policy_choice_case) {
    TR_REQUIRE((size_t)config->executor_policy < TR_COUNT_OF(by_number), "executor_policy is %d, but must be 0, 1 or 2",
               config->executor_policy);
    *policy = by_number[config->executor_policy];
  }
  const char *type = config->experimental ? config->experimental->executor_type : "";
  if (!*type || strcmp(type, "DEFAULT") == 0) return TR_OK;
  for (size_t i = 0; i < TR_COUNT_OF(names); i++) {
    if (strcmp(type, names[i]) != 0) continue;
    *policy = by_number[i];
    return TR_OK;
  }
  if (strcmp(type, "SINGLE_THREADED_EXECUTOR") != 0) {
    return tr_error(TR_NOT_FOUND, "executor_type '%s' is not one of NORMAL, INLINE and COST_MODEL", type);
  }
  *policy = TR_POLICY_INLINE;
  return TR_OK;
}

static tr_status_t configure(tr_worker_session_t *session, const Tryst__V1__RegisterPartition *request) {
  const tr_worker_options_t *options = &session->worker->options;
  const Tensorflow__ConfigProto *config = request->config;
  TR_TRY(tr_cluster_parse(request->cluster, &session->cluster));
  TR_REQUIRE(config && request->task >= 0 && request->task < session->cluster.tasks.count, "the request is incomplete");
  session->task = request->task;
  const tr_task_t *task = &session->cluster.tasks.items[session->task];
  if (strcmp(task->name, options->task->name) != 0) {
    return tr_error(TR_FAILED_PRECONDITION, "the process at %s was started as %s", task->address, options->task->name);
  }
  session->optimizer = tr_optimizer_from_options(config->graph_options);
  session->optimizer.evaluate = tr_kernel_evaluate;
  session->optimizer.context = options->device;
  session->optimizer.memory = options->device->memory;
  session->schedule = options->schedule;
  TR_TRY(choose_policy(config, &session->schedule.policy));
  session->max_parallel_nodes = config->inter_op_parallelism_threads < 0 ? 1 : config->inter_op_parallelism_threads;
  session->max_shard_threads = tr_streams_count(options->device->streams);
  if (config->intra_op_parallelism_threads > 0)
    session->max_shard_threads = TR_MIN(session->max_shard_threads, config->intra_op_parallelism_threads);
  if (session->schedule.policy == TR_POLICY_INLINE) session->max_shard_threads = 1;
  session->resources = session->worker->resources;
  if (config->isolate_session_state) TR_TRY(tr_resources_create(task->device, task->job, &session->resources));
  tr_plan_options_t plans = {.device = options->device,
                             .resources = session->resources,
                             .schedule = session->schedule,
                             .max_parallel_nodes = session->max_parallel_nodes};
  return tr_functions_create(options->ops, &session->optimizer, &plans, &session->functions);
}

tr_status_t tr_worker_missing_session(const tr_worker_t *worker) {
  return tr_error(TR_ABORTED,
                  "%s has restarted, or was cut off from the master for too long, and has lost this session",
                  worker->options.task->name);
}

static tr_status_t add_session_locked(tr_worker_t *worker, const Tryst__V1__RegisterPartition *request) {
  static const tr_class_t type = {"worker session", destroy};
  if (request->expects_session) return tr_worker_missing_session(worker);
  tr_worker_session_t *session = TR_NEW(tr_worker_session_t);
  if (!session) return tr_out_of_memory();
  tr_object_init(&session->object, &type);
  session->worker = worker;
  tr_list_init(&session->partitions);
  tr_status_t status = configure(session, request);
  if (status) {
    tr_release(&session->object);
  } else {
    tr_table_insert(&worker->sessions, &session->entry, request->session);
  }
  return status;
}

static tr_worker_session_t *find_locked(tr_worker_t *worker, uint64_t id) {
  tr_entry_t *entry = tr_table_find(&worker->sessions, id);
  return entry ? TR_CONTAINER_OF(entry, tr_worker_session_t, entry) : NULL;
}

tr_peer_t *tr_worker_session_touch_locked(tr_worker_session_t *session, tr_peer_t *master) {
  tr_peer_t *former = session->master;
  if (former == master) return NULL;
  session->master = tr_peer_retain(master);
  session->orphan_sweeps = 0;
  return former;
}

tr_status_t tr_worker_open_session(tr_worker_t *worker, tr_peer_t *master, const Tryst__V1__RegisterPartition *request,
                                   tr_worker_session_t **out_session) {
  tr_lock(&worker->mutex);
  tr_status_t status = find_locked(worker, request->session) ? TR_OK : add_session_locked(worker, request);
  *out_session = (tr_worker_session_t *)tr_retain((tr_object_t *)find_locked(worker, request->session));
  tr_peer_t *former = status ? NULL : tr_worker_session_touch_locked(*out_session, master);
  tr_unlock(&worker->mutex);
  tr_peer_release(former);
  return status;
}

void tr_worker_close_session(tr_worker_t *worker, uint64_t id) {
  tr_list_t partitions;
  tr_list_init(&partitions);
  tr_lock(&worker->mutex);
  tr_worker_session_t *session = find_locked(worker, id);
  if (session) tr_table_remove(&worker->sessions, &session->entry);
  for (tr_list_t *link; session && (link = tr_list_pop(&session->partitions));) {
    tr_table_remove(&worker->partitions, &TR_CONTAINER_OF(link, tr_worker_partition_t, place_in_session)->entry);
    tr_list_append(&partitions, link);
  }
  tr_unlock(&worker->mutex);
  TR_LIST_FOR_EACH (link, &partitions)
    tr_release(&TR_CONTAINER_OF(link, tr_worker_partition_t, place_in_session)->object);
  tr_release((tr_object_t *)session);
}

void tr_worker_claim_sessions(tr_worker_t *worker, tr_peer_t *master, const Tryst__V1__ClaimSessions *request) {
  for (size_t i = 0; i < request->n_session; i++) {
    tr_lock(&worker->mutex);
    tr_worker_session_t *session = master->is_lost ? NULL : find_locked(worker, request->session[i]);
    tr_peer_t *former = session ? tr_worker_session_touch_locked(session, master) : NULL;
    tr_unlock(&worker->mutex);
    tr_peer_release(former);
  }
}

static void sweep(tr_work_t *work) {
  tr_worker_t *worker = TR_CONTAINER_OF(work, tr_worker_t, sweep);
  TR_AUTO_BUF expired = {0};
  tr_lock(&worker->mutex);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&worker->sessions, entry));) {
    tr_worker_session_t *session = TR_CONTAINER_OF(entry, tr_worker_session_t, entry);
    if (session->master->is_lost && ++session->orphan_sweeps > SWEEPS_PER_TIMEOUT)
      tr_buf_append(&expired, &entry->hash, sizeof entry->hash);
  }
  tr_unlock(&worker->mutex);
  for (size_t i = 0; i < expired.size / sizeof(uint64_t); i++)
    tr_worker_close_session(worker, ((const uint64_t *)expired.data)[i]);
  tr_worker_sweep_later(worker);
  tr_worker_end_work(worker);
}

// Closing a session may take long, which a timer must not.
static void on_sweep_timer(tr_timer_t *timer) {
  tr_worker_t *worker = TR_CONTAINER_OF(timer, tr_worker_t, sweep_timer);
  tr_lock(&worker->mutex);
  tr_status_t status = tr_worker_begin_work_locked(worker);
  tr_unlock(&worker->mutex);
  if (!status) tr_streams_submit(worker->options.device->blocking_streams, &worker->sweep);
  tr_status_free(status);
}

void tr_worker_sweep_later(tr_worker_t *worker) {
  worker->sweep.run = sweep;
  tr_timer_start(worker->options.device->timers, &worker->sweep_timer,
                 tr_deadline_after(worker->options.orphan_timeout / SWEEPS_PER_TIMEOUT, 1), on_sweep_timer);
}

typedef struct {
  tr_peer_t *master;
  tr_packet_t packet;
} report_t;

// Tensors may have been lost on the link after their sender's part of a step had ended, or before their receiver's
// had begun. So only the master can tell which steps must fail.
void tr_worker_report_lost_link(tr_worker_t *worker, const char *address, tr_status_t reason) {
  TR_AUTO_BUF reports = {0};
  tr_lock(&worker->mutex);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&worker->sessions, entry));) {
    const tr_worker_session_t *session = TR_CONTAINER_OF(entry, tr_worker_session_t, entry);
    for (int32_t task = 0; task < session->cluster.tasks.count; task++) {
      report_t *report = strcmp(session->cluster.tasks.items[task].address, address) == 0
                             ? tr_buf_extend(&reports, sizeof *report)
                             : NULL;
      if (!report) continue;
      *report = (report_t){tr_peer_retain(session->master),
                           {.kind = TR_PACKET_LOST,
                            .id = entry->hash,
                            .lost = {.reporter = (uint64_t)session->task, .task = (uint64_t)task}}};
    }
  }
  tr_unlock(&worker->mutex);
  for (size_t i = 0; i < reports.size / sizeof(report_t); i++) {
    report_t *report = (report_t *)reports.data + i;
    tr_packet_set_status(&report->packet, reason);
    tr_peer_notify(report->master, &report->packet);
    tr_peer_release(report->master);
  }
}
