#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/random.h"
#include "base/sweep.h"
#include "worker/state.h"

static void destroy(tr_object_t *object) {
  tr_worker_session_t *session = (tr_worker_session_t *)object;
  tr_kernel_cache_deinit(&session->stateful_kernels);
  tr_functions_close(session->functions);
  (session->owns_resources ? tr_resources_destroy : tr_resources_release)(session->resources);
  tr_cluster_deinit(&session->cluster);
  tr_peer_release(session->master);
  tr_free(session->stock_master);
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

tr_status_t tr_worker_session_configure(tr_worker_session_t *session, const Tensorflow__ConfigProto *config) {
  const tr_worker_options_t *options = &session->worker->options;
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
  tr_plan_options_t plans = {.device = options->device,
                             .resources = session->resources,
                             .schedule = session->schedule,
                             .max_parallel_nodes = session->max_parallel_nodes};
  tr_functions_close(session->functions);
  return tr_functions_create(options->ops, &session->optimizer, &plans, &session->functions);
}

tr_status_t tr_worker_session_create(tr_worker_t *worker, const tr_worker_session_spec_t *spec,
                                     tr_worker_session_t **out_session) {
  static const tr_class_t type = {"worker session", destroy};
  static const Tensorflow__ConfigProto default_config = TENSORFLOW__CONFIG_PROTO__INIT;
  tr_worker_session_t *session = *out_session = TR_NEW(tr_worker_session_t);
  if (!session) return tr_out_of_memory();
  tr_object_init(&session->object, &type);
  session->worker = worker;
  tr_list_init(&session->partitions);
  tr_list_init(&session->depots);
  TR_TRY(tr_cluster_parse(spec->cluster, &session->cluster));
  session->task = spec->position;
  if (spec->task) TR_TRY(tr_cluster_find(&session->cluster, spec->task, &session->task));
  TR_REQUIRE(session->task >= 0 && session->task < session->cluster.tasks.count, "the cluster has no task number %d",
             session->task);
  const tr_task_t *task = tr_worker_session_task(session);
  session->services = (tr_services_t){&session->cluster, session->task, tr_random_id(), worker->collectives,
                                      .global_rendezvous = worker->global_rendezvous};
  session->owns_resources = spec->is_isolated;
  if (spec->is_isolated) {
    TR_TRY(tr_resources_create(task->device, task->job, &session->resources));
  } else {
    session->resources = tr_resources_retain(spec->resources ? spec->resources : worker->resources);
  }
  return tr_worker_session_configure(session, spec->config ? spec->config : &default_config);
}

void tr_worker_session_set_owner(tr_worker_session_t *session, uint64_t id, const char *job, const char *name) {
  tr_owner_t *owner = &session->services.owner;
  owner->id = id;
  owner->job = *job ? tr_str_hash(tr_str(job)) : 0;
  snprintf(owner->name, sizeof owner->name, "%s %s", *job ? "job" : "session", *job ? job : name);
}

void tr_worker_add_session_locked(tr_worker_session_t *session, uint64_t id) {
  tr_retain(&session->object);
  tr_table_insert(&session->worker->sessions, &session->entry, id);
}

tr_worker_session_t *tr_worker_find_session_locked(tr_worker_t *worker, uint64_t id) {
  tr_entry_t *entry = tr_table_find(&worker->sessions, id);
  return entry ? TR_CONTAINER_OF(entry, tr_worker_session_t, entry) : NULL;
}

tr_status_t tr_worker_session_open(tr_worker_t *worker, const tr_worker_session_spec_t *spec,
                                   tr_worker_session_t **out_session) {
  *out_session = NULL;
  TR_AUTO_WORKER_SESSION *session = NULL;
  TR_TRY(tr_worker_session_create(worker, spec, &session));
  uint64_t id = spec->id ? spec->id : tr_random_id();
  tr_lock(&worker->mutex);
  bool is_new = !tr_worker_find_session_locked(worker, id);
  if (is_new) tr_worker_add_session_locked(session, id);
  tr_unlock(&worker->mutex);
  if (!is_new) return tr_error(TR_ALREADY_EXISTS, "%s has this session already", worker->options.task->name);
  *out_session = (tr_worker_session_t *)tr_retain(&session->object);
  return TR_OK;
}

tr_status_t tr_worker_missing_session(const tr_worker_t *worker) {
  return tr_error(TR_ABORTED,
                  "%s has restarted, or was cut off from the master for too long, and has lost this session",
                  worker->options.task->name);
}

static tr_status_t add_for_master_locked(tr_worker_t *worker, const Tryst__V1__RegisterPartition *request,
                                         tr_worker_session_t **out_session) {
  if (request->expects_session) return tr_worker_missing_session(worker);
  const Tensorflow__ConfigProto *config = request->config;
  TR_REQUIRE(config, "the request is incomplete");
  const tr_worker_session_t *lender =
      request->resources_of ? tr_worker_find_session_locked(worker, request->resources_of) : NULL;
  if (request->resources_of && !lender) {
    return tr_error(TR_ABORTED, "%s has no such eager context: it was closed or has expired, or the task has restarted",
                    worker->options.task->name);
  }
  tr_worker_session_spec_t spec = {.cluster = request->cluster,
                                   .position = request->task,
                                   .config = config,
                                   .is_isolated = config->isolate_session_state && !lender,
                                   .resources = lender ? lender->resources : NULL};
  TR_TRY(tr_worker_session_create(worker, &spec, out_session));
  const tr_task_t *task = tr_worker_session_task(*out_session);
  if (!config->cluster_def && strcmp(task->name, worker->options.task->name) != 0) {
    return tr_error(TR_FAILED_PRECONDITION, "the process at %s was started as %s", task->address,
                    worker->options.task->name);
  }
  const Tensorflow__SessionMetadata *metadata = config->experimental ? config->experimental->session_metadata : NULL;
  char name[TR_OWNER_NAME_SIZE];
  snprintf(name, sizeof name, metadata && *metadata->name ? "%016" PRIx64 " (%.64s)" : "%016" PRIx64 "%s",
           request->session, metadata ? metadata->name : "");
  if (spec.is_isolated) tr_worker_session_set_owner(*out_session, request->session, request->job, name);
  tr_worker_add_session_locked(*out_session, request->session);
  return TR_OK;
}

tr_status_t tr_worker_join_session(tr_worker_t *worker, tr_peer_t *master, const Tryst__V1__RegisterPartition *request,
                                   tr_worker_session_t **out_session) {
  tr_lock(&worker->mutex);
  *out_session =
      (tr_worker_session_t *)tr_retain((tr_object_t *)tr_worker_find_session_locked(worker, request->session));
  tr_status_t status = *out_session ? TR_OK : add_for_master_locked(worker, request, out_session);
  tr_peer_t *former = status ? NULL : tr_worker_session_touch_locked(*out_session, master);
  tr_unlock(&worker->mutex);
  tr_peer_release(former);
  return status;
}

// Borrows `reason`.
static void leave_exchanges(tr_worker_session_t *session, tr_status_t reason) {
  if (atomic_exchange(&session->services.owner.has_left, true)) return;
  tr_collectives_leave(&session->services, reason);
  if (!session->services.owner.job) return;
  tr_global_rendezvous_leave(&session->services);
  tr_device_trim_later(session->worker->options.device);
}

static tr_worker_session_t *retain_session(tr_worker_t *worker, uint64_t id) {
  tr_lock(&worker->mutex);
  tr_object_t *session = tr_retain((tr_object_t *)tr_worker_find_session_locked(worker, id));
  tr_unlock(&worker->mutex);
  return (tr_worker_session_t *)session;
}

void tr_worker_leave_exchanges(tr_worker_t *worker, uint64_t id) {
  TR_AUTO_WORKER_SESSION *session = retain_session(worker, id);
  if (!session) return;
  tr_status_t reason = tr_error(TR_CANCELLED, "%s has ended", session->services.owner.name);
  leave_exchanges(session, reason);
  tr_status_free(reason);
}

typedef struct {
  const tr_peer_t *master;
  tr_status_t reason;
} loss_t;

static void *retain_if_lost_job(tr_entry_t *entry, void *context) {
  tr_worker_session_t *session = TR_CONTAINER_OF(entry, tr_worker_session_t, entry);
  bool is_lost = session->master == ((const loss_t *)context)->master && session->services.owner.job;
  return is_lost && !session->services.owner.has_left ? tr_retain(&session->object) : NULL;
}

static void lose_job(void *retained, void *context) {
  TR_AUTO_WORKER_SESSION *session = retained;
  leave_exchanges(session, ((const loss_t *)context)->reason);
}

void tr_worker_lose_jobs(tr_worker_t *worker, tr_peer_t *master, tr_status_t reason) {
  tr_table_sweep(&worker->sessions, &worker->mutex, retain_if_lost_job, lose_job, &(loss_t){master, reason});
}

void tr_worker_session_close(tr_worker_session_t *session) {
  if (!session) return;
  tr_worker_t *worker = session->worker;
  tr_list_t partitions;
  tr_list_init(&partitions);
  tr_lock(&worker->mutex);
  bool was_open = !session->is_closed;
  session->is_closed = true;
  if (was_open) tr_table_remove(&worker->sessions, &session->entry);
  for (tr_list_t *link; (link = tr_list_pop(&session->partitions));) {
    tr_table_remove(&worker->partitions, &TR_CONTAINER_OF(link, tr_worker_partition_t, place_in_session)->entry);
    tr_list_append(&partitions, link);
  }
  tr_unlock(&worker->mutex);
  tr_status_t reason = tr_error(TR_ABORTED, "the session has been closed on %s", worker->options.task->name);
  leave_exchanges(session, reason);
  tr_pull_tables_clean_up_kept(session, reason);
  tr_status_free(reason);
  TR_LIST_FOR_EACH (link, &partitions)
    tr_release(&TR_CONTAINER_OF(link, tr_worker_partition_t, place_in_session)->object);
  if (was_open) tr_release(&session->object);
  tr_release(&session->object);
}

void tr_worker_close_session(tr_worker_t *worker, uint64_t id) { tr_worker_session_close(retain_session(worker, id)); }
