#include "worker/worker.h"

#include "base/alloc.h"
#include "worker/expiry.h"
#include "worker/modules.h"
#include "worker/pushed_step.h"
#include "worker/requests.h"

struct tr_worker {
  tr_worker_env_t env;
  tr_session_table_t *sessions;
  tr_partition_table_t *partitions;
  tr_pushed_steps_t *steps;
  tr_task_requests_t *requests;
  tr_expiry_t *expiry;
};

static void report_lost_link(void *context, tr_peer_t *peer, tr_status_t reason) {
  tr_worker_t *worker = context;
  if (worker->sessions && !peer->is_stock) tr_session_table_report_lost_link(worker->sessions, peer->address, reason);
}

// The module that is made last is the first to hear of a broken link. So steps fail with that cause before their pulls
// and collectives fail as a result, and other masters are told at the very end.
tr_status_t tr_worker_create(const tr_worker_options_t *options, tr_worker_t **out_worker) {
  tr_worker_t *worker = *out_worker = TR_NEW(tr_worker_t);
  if (!worker) return tr_out_of_memory();
  const tr_worker_env_t *env = &worker->env;
  tr_dispatcher_add(tr_links_dispatcher(options->links), (tr_receiver_t){worker, NULL, report_lost_link});
  TR_TRY(tr_worker_env_init(&worker->env, options));
  TR_TRY(tr_session_table_create(env, &worker->sessions));
  TR_TRY(tr_partition_table_create(options->links, &worker->partitions));
  TR_TRY(tr_pushed_steps_create(env, worker->partitions, &worker->steps));
  TR_TRY(tr_task_requests_create(env, worker->sessions, worker->partitions, &worker->requests));
  return tr_expiry_create(env, worker->sessions, &worker->expiry);
}

tr_worker_modules_t tr_worker_modules(tr_worker_t *worker) {
  return (tr_worker_modules_t){&worker->env, worker->sessions, worker->partitions};
}

uint64_t tr_worker_incarnation(const tr_worker_t *worker) { return worker->env.incarnation; }

tr_status_t tr_worker_session_open(tr_worker_t *worker, const tr_worker_session_spec_t *spec,
                                   tr_worker_session_t **out_session) {
  return tr_session_table_open(worker->sessions, spec, out_session);
}

void tr_worker_clean_up_step(tr_worker_t *worker, uint64_t step_id) {
  tr_pull_tables_clean_up_step(worker->env.pull_tables, step_id);
}

void tr_worker_report(tr_worker_t *worker, tr_report_t *report) {
  tr_pushed_steps_report(worker->steps, report);
  tr_worker_env_report(&worker->env, report);
}

void tr_worker_stop(tr_worker_t *worker) {
  const tr_worker_env_t *env = &worker->env;
  if (!worker->expiry) return;  // Its creation has failed, so it has never had work.
  tr_activity_stop(env->activity);
  tr_status_t reason =
      tr_error(TR_UNAVAILABLE, "%s at %s is stopping", env->options.task->name, env->options.task->address);
  tr_pushed_steps_fail_all(worker->steps, reason);
  tr_pull_tables_close(env->pull_tables, reason);
  tr_status_free(reason);
  tr_activity_wait(env->activity);
}

void tr_worker_destroy(tr_worker_t *worker) {
  if (!worker) return;
  tr_expiry_destroy(worker->expiry);
  tr_task_requests_destroy(worker->requests);
  tr_pushed_steps_destroy(worker->steps);
  tr_session_table_destroy(worker->sessions);  // Closing the sessions empties the partition table.
  tr_partition_table_destroy(worker->partitions);
  tr_worker_env_deinit(&worker->env);
  tr_free(worker);
}
