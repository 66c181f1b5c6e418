#include "worker/env.h"

#include "base/random.h"
#include "rendezvous/global/global_rendezvous.h"
#include "worker/collective/collectives.h"

enum { DEFAULT_ORPHAN_SECONDS = 120 };

tr_status_t tr_worker_env_init(tr_worker_env_t *env, const tr_worker_options_t *options) {
  *env = (tr_worker_env_t){.options = *options, .incarnation = tr_random_id()};
  if (!options->orphan_timeout) env->options.orphan_timeout = DEFAULT_ORPHAN_SECONDS * TR_SECOND;
  TR_TRY(tr_activity_create(options->task->name, options->device, &env->activity));
  TR_TRY(tr_collectives_create(options->device, options->links, &env->collectives));
  TR_TRY(tr_global_rendezvous_create(options->device, options->links, &env->global_rendezvous));
  TR_TRY(tr_pull_tables_create(options->task->name, env->incarnation, &env->pull_tables));
  TR_TRY(tr_pull_server_create(options->links, env->pull_tables, &env->pull_server));
  TR_TRY(tr_puller_create(options->links, options->device->memory, &env->puller));
  return tr_resources_create(options->task->device, options->task->job, &env->resources);
}

void tr_worker_env_deinit(tr_worker_env_t *env) {
  tr_collectives_destroy(env->collectives);
  tr_global_rendezvous_destroy(env->global_rendezvous);
  tr_resources_destroy(env->resources);
  tr_puller_destroy(env->puller);
  tr_pull_server_destroy(env->pull_server);
  tr_pull_tables_destroy(env->pull_tables);
  tr_activity_destroy(env->activity);
}

void tr_worker_env_reset(const tr_worker_env_t *env, char *const *containers, size_t count) {
  for (size_t i = 0; i < count; i++) tr_resources_clear(env->resources, containers[i]);
  if (!count) tr_resources_clear(env->resources, "");
  tr_collectives_reset(env->collectives);
  tr_global_rendezvous_clear(env->global_rendezvous,
                             tr_error(TR_CANCELLED, "%s has been reset", env->options.task->name));
}

void tr_worker_env_report(const tr_worker_env_t *env, tr_report_t *report) {
  tr_activity_report(env->activity, report);
  tr_collectives_report(env->collectives, report);
  tr_global_rendezvous_report(env->global_rendezvous, report);
}
