#include <stdio.h>

#include "base/alloc.h"
#include "base/random.h"
#include "base/sweep.h"
#include "rendezvous/global/global_rendezvous.h"
#include "worker/collective/collectives.h"
#include "worker/packets.h"
#include "worker/session_internal.h"

struct tr_session_table {
  const tr_worker_env_t *env;
  tr_mutex_t mutex;  // Guards `by_id`.
  tr_table_t by_id;  // It holds a reference to each session.
};

typedef struct {
  tr_worker_session_t public;
  tr_session_table_t *table;
  bool owns_resources;
  tr_kernel_cache_t stateful_kernels;
  tr_sent_constants_t constants;
  tr_polled_master_t *polled_master;
  tr_pull_keeper_t pull_keeper;
  tr_cancel_t closed;
  atomic_int orphan_sweeps;  // The sweeps that have found no sign of its master.

  // Guarded by the table's mutex.
  tr_entry_t entry;
  bool is_in_table;
  _Atomic(tr_peer_t *) link;  // The one that its Tryst master used last. It may be compared without the lock.
} session_t;

static session_t *private_of(const tr_worker_session_t *session) { return (session_t *)session; }

static void destroy(tr_object_t *object) {
  session_t *session = (session_t *)object;
  tr_kernel_cache_deinit(&session->stateful_kernels);
  tr_sent_constants_deinit(&session->constants);
  tr_functions_close(session->public.functions);
  (session->owns_resources ? tr_resources_destroy : tr_resources_release)(session->public.resources);
  tr_cluster_deinit(&session->public.cluster);
  tr_cancel_deinit(&session->closed);
  tr_peer_release(session->link);
  tr_free(session->polled_master);
  tr_free(session);
}

const tr_worker_env_t *tr_worker_session_env(const tr_worker_session_t *session) {
  return private_of(session)->table->env;
}

tr_sent_constants_t *tr_worker_session_constants(tr_worker_session_t *session) {
  return &private_of(session)->constants;
}

tr_kernel_cache_t *tr_worker_session_kernels(tr_worker_session_t *session) {
  return &private_of(session)->stateful_kernels;
}

tr_cancel_t *tr_worker_session_closed(tr_worker_session_t *session) { return &private_of(session)->closed; }

tr_status_t tr_worker_session_open_pull_table(tr_worker_session_t *session, uint64_t step_id,
                                              tr_pull_table_t **out_table) {
  return tr_pull_table_open(tr_worker_session_env(session)->pull_tables, step_id, &private_of(session)->pull_keeper,
                            out_table);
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
  const tr_worker_options_t *options = &tr_worker_session_env(session)->options;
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

tr_status_t tr_worker_session_create(tr_session_table_t *table, const tr_worker_session_spec_t *spec,
                                     tr_worker_session_t **out_session) {
  static const tr_class_t type = {"worker session", destroy};
  static const Tensorflow__ConfigProto default_config = TENSORFLOW__CONFIG_PROTO__INIT;
  const tr_worker_env_t *env = table->env;
  tr_worker_session_t *session = *out_session = (tr_worker_session_t *)TR_NEW(session_t);
  if (!session) return tr_out_of_memory();
  tr_object_init(&session->object, &type);
  private_of(session)->table = table;
  TR_TRY(tr_cluster_parse(spec->cluster, &session->cluster));
  session->task = spec->position;
  if (spec->task) TR_TRY(tr_cluster_find(&session->cluster, spec->task, &session->task));
  TR_REQUIRE(session->task >= 0 && session->task < session->cluster.tasks.count, "the cluster has no task number %d",
             session->task);
  const tr_task_t *task = tr_worker_session_task(session);
  session->services = (tr_services_t){&session->cluster, session->task, tr_random_id(), env->collectives,
                                      .global_rendezvous = env->global_rendezvous};
  private_of(session)->owns_resources = spec->is_isolated;
  if (spec->is_isolated) {
    TR_TRY(tr_resources_create(task->device, task->job, &session->resources));
  } else {
    session->resources = tr_resources_retain(spec->resources ? spec->resources : env->resources);
  }
  return tr_worker_session_configure(session, spec->config ? spec->config : &default_config);
}

void tr_worker_session_set_owner(tr_worker_session_t *session, uint64_t id, const char *job, const char *name) {
  tr_owner_t *owner = &session->services.owner;
  owner->id = id;
  owner->job = *job ? tr_str_hash(tr_str(job)) : 0;
  snprintf(owner->name, sizeof owner->name, "%s %s", *job ? "job" : "session", *job ? job : name);
}

void tr_worker_session_set_polled_master(tr_worker_session_t *session, tr_polled_master_t *master) {
  private_of(session)->polled_master = master;
}

tr_polled_master_t *tr_worker_session_polled_master(const tr_worker_session_t *session) {
  return private_of(session)->polled_master;
}

void tr_worker_session_keep_alive(tr_worker_session_t *session) { private_of(session)->orphan_sweeps = 0; }

// The session holds a reference to its link, so no other peer can have that address while it is compared.
void tr_worker_session_set_link(tr_worker_session_t *session, tr_peer_t *master) {
  session_t *whole = private_of(session);
  if (atomic_load_explicit(&whole->link, memory_order_relaxed) == master) return;
  tr_lock(&whole->table->mutex);
  tr_peer_t *former = NULL;
  if (!whole->link || !master->is_lost) {  // Checked under the lock, so that no newer link can be set in between.
    former = atomic_exchange(&whole->link, tr_peer_retain(master));
    whole->orphan_sweeps = 0;
  }
  tr_unlock(&whole->table->mutex);
  tr_peer_release(former);
}

static session_t *session_of(tr_entry_t *entry) { return TR_CONTAINER_OF(entry, session_t, entry); }

static tr_worker_session_t *retain(session_t *session) {
  return (tr_worker_session_t *)tr_retain(&session->public.object);
}

tr_worker_session_t *tr_session_table_find(tr_session_table_t *table, uint64_t id) {
  tr_lock(&table->mutex);
  tr_entry_t *entry = tr_table_find(&table->by_id, id);
  tr_worker_session_t *session = entry ? retain(session_of(entry)) : NULL;
  tr_unlock(&table->mutex);
  return session;
}

tr_worker_session_t *tr_session_table_add(tr_session_table_t *table, uint64_t id, tr_worker_session_t *session) {
  tr_lock(&table->mutex);
  tr_entry_t *entry = tr_table_find(&table->by_id, id);
  if (!entry) {
    tr_retain(&session->object);
    private_of(session)->is_in_table = true;
    tr_table_insert(&table->by_id, entry = &private_of(session)->entry, id);
  }
  tr_worker_session_t *added = retain(session_of(entry));
  tr_unlock(&table->mutex);
  return added;
}

tr_status_t tr_session_table_open(tr_session_table_t *table, const tr_worker_session_spec_t *spec,
                                  tr_worker_session_t **out_session) {
  *out_session = NULL;
  TR_AUTO_WORKER_SESSION *session = NULL;
  TR_TRY(tr_worker_session_create(table, spec, &session));
  TR_AUTO_WORKER_SESSION *added = tr_session_table_add(table, spec->id ? spec->id : tr_random_id(), session);
  if (added != session)
    return tr_error(TR_ALREADY_EXISTS, "%s has this session already", table->env->options.task->name);
  *out_session = retain(private_of(session));
  return TR_OK;
}

tr_status_t tr_worker_session_missing(const tr_worker_env_t *env) {
  return tr_error(TR_ABORTED,
                  "%s has restarted, or was cut off from the master for too long, and has lost this session",
                  env->options.task->name);
}

// Gives up the session's places in collective groups, and what it has parked in the global rendezvous if it is a job's.
// Borrows `reason`.
static void leave_exchanges(tr_worker_session_t *session, tr_status_t reason) {
  if (atomic_exchange(&session->services.owner.has_left, true)) return;
  tr_collectives_leave(&session->services, reason);
  if (!session->services.owner.job) return;
  tr_global_rendezvous_abort_job(session->services.global_rendezvous, &session->services.owner);
  tr_device_trim_later(tr_worker_session_env(session)->options.device);
}

void tr_worker_session_close(tr_worker_session_t *session) {
  if (!session) return;
  session_t *whole = private_of(session);
  tr_session_table_t *table = whole->table;
  tr_lock(&table->mutex);
  bool was_in_table = whole->is_in_table;
  whole->is_in_table = false;
  if (was_in_table) tr_table_remove(&table->by_id, &whole->entry);
  tr_unlock(&table->mutex);
  tr_status_t reason = tr_error(TR_ABORTED, "the session has been closed on %s", table->env->options.task->name);
  leave_exchanges(session, reason);
  tr_pull_keeper_close(table->env->pull_tables, &whole->pull_keeper, reason);
  tr_cancel_fire(&whole->closed, reason);  // This comes last, since destroying the partitions may take long.
  if (was_in_table) tr_release(&session->object);
  tr_release(&session->object);
}

typedef struct {
  bool (*matches)(const tr_worker_session_t *session, void *context);
  void *context;
} filter_t;

static void *retain_if_matching(tr_entry_t *entry, void *context) {
  const filter_t *filter = context;
  return filter->matches(&session_of(entry)->public, filter->context) ? retain(session_of(entry)) : NULL;
}

static void close_retained(void *session, TR_UNUSED void *context) { tr_worker_session_close(session); }

void tr_session_table_close_if(tr_session_table_t *table,
                               bool (*matches)(const tr_worker_session_t *session, void *context), void *context) {
  tr_table_sweep(&table->by_id, &table->mutex, retain_if_matching, close_retained, &(filter_t){matches, context});
}

static bool may_be_orphan_locked(const session_t *session) {
  const tr_peer_t *link = session->link;
  return link ? link->is_lost : session->polled_master && session->polled_master->poll;
}

typedef struct {
  tr_worker_session_t *session;
  bool has_expired;
} candidate_t;

void tr_session_table_expire(tr_session_table_t *table, int max_sweeps) {
  TR_AUTO_BUF candidates = {0};
  tr_lock(&table->mutex);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&table->by_id, entry));) {
    session_t *session = session_of(entry);
    candidate_t *candidate = may_be_orphan_locked(session) ? tr_buf_extend(&candidates, sizeof *candidate) : NULL;
    if (candidate) *candidate = (candidate_t){retain(session), ++session->orphan_sweeps > max_sweeps};
  }
  tr_unlock(&table->mutex);
  for (size_t i = 0; i < candidates.size / sizeof(candidate_t); i++) {
    candidate_t *candidate = (candidate_t *)candidates.data + i;
    if (candidate->has_expired) {
      tr_worker_session_close(candidate->session);
      continue;
    }
    const tr_polled_master_t *master = tr_worker_session_polled_master(candidate->session);
    if (master && master->poll) master->poll(candidate->session);
    tr_worker_session_release(&candidate->session);
  }
}

bool tr_session_table_has_eager_session(tr_session_table_t *table) {
  bool is_found = false;
  tr_lock(&table->mutex);
  for (tr_entry_t *entry = NULL; !is_found && (entry = tr_table_next(&table->by_id, entry));)
    is_found = !session_of(entry)->link && !session_of(entry)->polled_master;
  tr_unlock(&table->mutex);
  return is_found;
}

typedef struct {
  tr_peer_t *master;
  tr_packet_t packet;
} loss_report_t;

// Tensors may have been lost on the link after their sender's part of a step had ended, or before their receiver's
// part had begun. So only the master can tell which steps must fail.
void tr_session_table_report_lost_link(tr_session_table_t *table, const char *address, tr_status_t reason) {
  TR_AUTO_BUF reports = {0};
  tr_lock(&table->mutex);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&table->by_id, entry));) {
    const tr_worker_session_t *session = &session_of(entry)->public;
    tr_peer_t *master = session_of(entry)->link;
    for (int32_t task = 0; master && task < session->cluster.tasks.count; task++) {
      if (strcmp(session->cluster.tasks.items[task].address, address) != 0) continue;
      loss_report_t *report = tr_buf_extend(&reports, sizeof *report);
      if (!report) continue;
      *report = (loss_report_t){
          tr_peer_retain(master),
          {.kind = TR_PACKET_LOST,
           .id = entry->hash,
           .fields = TR_MAKE_FIELDS(lost, .reporter = (uint64_t)session->task, .task = (uint64_t)task)}};
    }
  }
  tr_unlock(&table->mutex);
  for (size_t i = 0; i < reports.size / sizeof(loss_report_t); i++) {
    loss_report_t *report = (loss_report_t *)reports.data + i;
    tr_packet_set_status(&report->packet, reason);
    tr_peer_notify(report->master, &report->packet);
    tr_peer_release(report->master);
  }
}

static void receive_leave(void *table, TR_UNUSED tr_peer_t *from, tr_packet_t *packet) {
  TR_AUTO_WORKER_SESSION *session = tr_session_table_find(table, packet->id);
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
  session_t *session = session_of(entry);
  const tr_owner_t *owner = &session->public.services.owner;
  return session->link == ((const loss_t *)context)->master && owner->job && !owner->has_left ? retain(session) : NULL;
}

static void lose_job(void *retained, void *context) {
  TR_AUTO_WORKER_SESSION *session = retained;
  leave_exchanges(session, ((const loss_t *)context)->reason);
}

// A job's session leaves its exchanges as soon as the link to its master breaks.
static void lose(void *context, tr_peer_t *peer, tr_status_t reason) {
  tr_session_table_t *table = context;
  tr_table_sweep(&table->by_id, &table->mutex, retain_if_lost_job, lose_job, &(loss_t){peer, reason});
}

tr_status_t tr_session_table_create(const tr_worker_env_t *env, tr_session_table_t **out_table) {
  static const tr_packet_handler_t handlers[] = {{TR_PACKET_LEAVE, .receive = receive_leave}, {0}};
  tr_session_table_t *table = *out_table = TR_NEW(tr_session_table_t);
  if (!table) return tr_out_of_memory();
  table->env = env;
  tr_dispatcher_add(tr_links_dispatcher(env->options.links), (tr_receiver_t){table, handlers, lose});
  return TR_OK;
}

void tr_session_table_destroy(tr_session_table_t *table) {
  if (!table) return;
  for (tr_entry_t *entry; (entry = tr_table_next(&table->by_id, NULL));)
    tr_worker_session_close(retain(session_of(entry)));
  tr_table_deinit(&table->by_id);
  tr_free(table);
}
