#include "worker/run.h"

#include "base/alloc.h"

static void destroy(tr_object_t *object) {
  tr_worker_run_t *run = (tr_worker_run_t *)object;
  tr_activity_t *activity = run->env->activity;
  if (run->is_pulled && run->pull_table) tr_cancel_unwatch(&run->pull_table->failure, &run->pull_table_watch);
  if (run->driver->deinit) run->driver->deinit(run);
  tr_step_transport_deinit(&run->transport);
  tr_rendezvous_deinit(&run->rendezvous);
  tr_cancel_deinit(&run->cancel);
  tr_arena_deinit(&run->trace.arena);
  tr_pull_table_release(&run->pull_table);
  tr_worker_partition_release(&run->partition);
  tr_free(run);
  tr_activity_end(activity);
}

void tr_worker_run_fail(tr_worker_run_t *run, tr_status_t status) {
  if (tr_try_retain(&run->object)) {
    tr_cancel_fire(&run->cancel, status);
    tr_release(&run->object);
  } else {
    tr_status_free(status);
  }
}

// The pull table comes last, so that the run's master is likely to hear of the failure from here and not from a peer.
static void on_cancel(tr_watch_t *watch) {
  tr_worker_run_t *run = TR_CONTAINER_OF(watch, tr_worker_run_t, cancel_watch);
  if (run->driver->on_failure) run->driver->on_failure(run);
  tr_rendezvous_abort(&run->rendezvous, tr_cancel_reason(&run->cancel));
  if (run->is_pulled && run->pull_table) tr_cancel_fire(&run->pull_table->failure, tr_cancel_reason(&run->cancel));
}

static void on_pull_table_failure(tr_watch_t *watch) {
  tr_worker_run_t *run = TR_CONTAINER_OF(watch, tr_worker_run_t, pull_table_watch);
  tr_worker_run_fail(run, tr_cancel_reason(&run->pull_table->failure));
}

// The executor has set the origin's node. A send or a receive may have set another task as well, which then stays.
static void fail_from_node(tr_context_t *context, tr_status_t status) {
  tr_worker_run_t *run = TR_CONTAINER_OF(context, tr_worker_run_t, context);
  const tr_task_t *task = tr_worker_session_task(run->partition->session);
  tr_worker_run_fail(run, tr_status_blame(status, (tr_origin_t){.task = task->name}));
}

static void finish(tr_context_t *context) {
  TR_AUTO_WORKER_RUN *run = TR_CONTAINER_OF(context, tr_worker_run_t, context);
  if (run->is_pulled) tr_activity_unlist_run(run->env->activity, &run->listing);
  tr_status_t status = tr_cancel_reason(&run->cancel);
  if (!status && run->driver->on_success && (status = run->driver->on_success(run)))
    tr_cancel_fire(&run->cancel, tr_status_clone(status));
  tr_activity_count_outcome(run->env->activity, status);
  if (status && run->partition) tr_partition_abort_collectives(run->partition, context);
  run->driver->on_end(run, status);
}

tr_status_t tr_worker_run_create(const tr_worker_env_t *env, uint64_t step_id, const tr_run_driver_t *driver,
                                 tr_worker_run_t **out_run) {
  static const tr_class_t type = {"worker run", destroy};
  *out_run = NULL;
  TR_TRY(tr_activity_begin(env->activity));
  tr_worker_run_t *run = *out_run = tr_alloc_array(1, driver->size);
  if (!run) {
    tr_activity_end(env->activity);
    return tr_out_of_memory();
  }
  tr_object_init(&run->object, &type);
  run->env = env;
  run->driver = driver;
  run->rendezvous.transport = &run->transport.transport;
  run->context = (tr_context_t){.step_id = step_id,
                                .device = env->options.device,
                                .cancel = &run->cancel,
                                .holds = 1,
                                .fail = fail_from_node,
                                .finish = finish};
  tr_cancel_watch(&run->cancel, &run->cancel_watch, on_cancel);
  return TR_OK;
}

// Gives the context what it needs of the partition's session, and sets up the transport.
static tr_status_t connect_partition(tr_worker_run_t *run, tr_peer_t *master) {
  const tr_worker_session_t *session = run->partition->session;
  run->context.device_name = tr_worker_session_task(session)->device;
  run->context.resources = session->resources;
  run->context.services = &session->services;
  run->context.max_shard_threads = session->max_shard_threads;
  return tr_step_transport_init(&run->transport, &(tr_step_transport_options_t){.step_id = run->context.step_id,
                                                                                .routes = &run->partition->routes,
                                                                                .cancel = &run->cancel,
                                                                                .links = run->env->options.links,
                                                                                .puller = run->env->puller,
                                                                                .master = master,
                                                                                .pull_table = run->pull_table,
                                                                                .waits_for_pulls = !run->is_pulled});
}

tr_status_t tr_worker_run_bind(tr_worker_run_t *run, tr_worker_partition_t *partition, tr_peer_t *master) {
  run->partition = partition;
  tr_status_t status = tr_routes_have_pulled(&partition->routes)
                           ? tr_pull_table_open(run->env->pull_tables, run->context.step_id, NULL, &run->pull_table)
                           : TR_OK;
  tr_status_keep_first(&status, connect_partition(run, master));
  return status;
}

tr_status_t tr_worker_run_create_pulled(tr_worker_partition_t *partition, uint64_t step_id, tr_pull_table_t *table,
                                        const tr_run_driver_t *driver, tr_worker_run_t **out_run) {
  TR_TRY(tr_worker_run_create(tr_worker_session_env(partition->session), step_id, driver, out_run));
  tr_worker_run_t *run = *out_run;
  run->is_pulled = true;
  run->partition = (tr_worker_partition_t *)tr_retain(&partition->object);
  run->pull_table = (tr_pull_table_t *)tr_retain((tr_object_t *)table);
  run->listing = (tr_listed_run_t){.step_id = step_id, .waits = &run->waits, .rendezvous = &run->rendezvous};
  tr_status_t status = connect_partition(run, NULL);
  if (status) tr_worker_run_fail(run, status);
  if (table && !tr_cancel_watch(&table->failure, &run->pull_table_watch, on_pull_table_failure))
    on_pull_table_failure(&run->pull_table_watch);
  return TR_OK;
}

void tr_worker_run_start(tr_worker_run_t *run, const tr_worker_run_options_t *options) {
  tr_retain(&run->object);
  if (run->is_pulled) tr_activity_list_run(run->env->activity, &run->listing);
  run->trace.is_sample = options->tracing == TR_TRACE_SAMPLE;
  if (!tr_cancel_has_fired(&run->cancel)) {
    tr_plan_run(run->partition->plan, &(tr_run_t){.context = &run->context,
                                                  .rendezvous = &run->rendezvous,
                                                  .trace = options->tracing != TR_TRACE_NOTHING ? &run->trace : NULL,
                                                  .waits = &run->waits,
                                                  .args = options->args,
                                                  .arg_count = options->arg_count,
                                                  .results = options->results,
                                                  .result_count = options->result_count});
  }
  tr_context_release(&run->context, TR_OK);
}
