#include "worker/run.h"

#include "base/alloc.h"
#include "worker/state.h"

static void destroy(tr_object_t *object) {
  tr_keyed_run_t *run = (tr_keyed_run_t *)object;
  tr_worker_t *worker = run->partition->session->worker;
  if (run->depot) tr_cancel_unwatch(&run->depot->failure, &run->depot_watch);
  tr_rendezvous_deinit(&run->rendezvous);
  tr_cancel_deinit(&run->cancel);
  tr_arena_deinit(&run->trace.arena);
  tr_pull_table_release(&run->depot);
  tr_worker_partition_release(&run->partition);
  tr_free(run);
  tr_worker_end_work(worker);
}

void tr_keyed_run_fail(tr_keyed_run_t *run, tr_status_t status) {
  if (tr_try_retain(&run->object)) {
    tr_cancel_fire(&run->cancel, status);
    tr_release(&run->object);
  } else {
    tr_status_free(status);
  }
}

// The run's own end comes first, so that its master is likely to hear of the failure from here and not from a peer.
static void on_failure(tr_watch_t *watch) {
  tr_keyed_run_t *run = TR_CONTAINER_OF(watch, tr_keyed_run_t, own_watch);
  tr_rendezvous_abort(&run->rendezvous, tr_cancel_reason(&run->cancel));
  if (run->depot) tr_cancel_fire(&run->depot->failure, tr_cancel_reason(&run->cancel));
}

static void on_depot_failure(tr_watch_t *watch) {
  tr_keyed_run_t *run = TR_CONTAINER_OF(watch, tr_keyed_run_t, depot_watch);
  tr_keyed_run_fail(run, tr_cancel_reason(&run->depot->failure));
}

static void on_call_cancel(tr_watch_t *watch) {
  tr_keyed_run_t *run = TR_CONTAINER_OF(watch, tr_keyed_run_t, call_watch);
  tr_keyed_run_fail(run, tr_cancel_reason(run->call->cancel));
}

static tr_status_t push(tr_transport_t *transport, TR_UNUSED tr_route_t route, tr_tensor_message_t *message) {
  return tr_rendezvous_send(&TR_CONTAINER_OF(transport, tr_keyed_run_t, transport)->depot->rendezvous, TR_ROUTE_LOCAL,
                            message);
}

static void pull(tr_transport_t *transport, tr_recv_t *recv) {
  tr_keyed_run_t *run = TR_CONTAINER_OF(transport, tr_keyed_run_t, transport);
  tr_partition_pull(run->partition, run->depot, &run->cancel, recv);
}

static void fail_from_node(tr_context_t *context, tr_status_t status) {
  tr_keyed_run_fail(TR_CONTAINER_OF(context, tr_keyed_run_t, context),
                    tr_status_blame(status, (tr_origin_t){.task = tr_services_own_task(context->services)->name}));
}

static void finish(tr_context_t *context) {
  TR_AUTO_KEYED_RUN *run = TR_CONTAINER_OF(context, tr_keyed_run_t, context);
  tr_worker_t *worker = run->partition->session->worker;
  tr_lock(&worker->mutex);
  tr_list_unlink(&run->place_in_worker);
  tr_unlock(&worker->mutex);
  tr_outcomes_add(&worker->outcomes, run->cancel.reason);
  if (tr_cancel_has_fired(&run->cancel)) tr_partition_let_down(run->partition, context);
  tr_partition_call_t *call = run->call;
  if (call) {
    if (call->cancel) tr_cancel_unwatch(call->cancel, &run->call_watch);
    call->done(call, tr_cancel_reason(&run->cancel));
  } else if (!tr_cancel_has_fired(&run->cancel)) {
    tr_status_t status =
        tr_rendezvous_send(&run->rendezvous, TR_ROUTE_LOCAL, &(tr_tensor_message_t){.key = TR_END_OF_RUN});
    if (status) tr_keyed_run_fail(run, status);
  }
}

tr_status_t tr_keyed_run_create(tr_worker_partition_t *partition, uint64_t step_id, tr_pull_table_t *depot,
                                tr_keyed_run_t **out_run) {
  static const tr_class_t type = {"keyed run", destroy};
  *out_run = NULL;
  tr_worker_t *worker = partition->session->worker;
  TR_TRY(tr_worker_begin_work(worker));
  tr_keyed_run_t *run = *out_run = TR_NEW(tr_keyed_run_t);
  if (!run) {
    tr_worker_end_work(worker);
    return tr_out_of_memory();
  }
  tr_object_init(&run->object, &type);
  run->partition = (tr_worker_partition_t *)tr_retain(&partition->object);
  run->depot = (tr_pull_table_t *)tr_retain((tr_object_t *)depot);
  run->transport = (tr_transport_t){push, pull};
  run->rendezvous.transport = &run->transport;
  run->context = (tr_context_t){.step_id = step_id,
                                .device = worker->options.device,
                                .cancel = &run->cancel,
                                .holds = 1,
                                .fail = fail_from_node,
                                .finish = finish};
  tr_worker_session_equip(partition->session, &run->context);
  tr_cancel_watch(&run->cancel, &run->own_watch, on_failure);
  if (depot && !tr_cancel_watch(&depot->failure, &run->depot_watch, on_depot_failure))
    on_depot_failure(&run->depot_watch);
  return TR_OK;
}

void tr_keyed_run_start(tr_keyed_run_t *run, tr_partition_call_t *call, bool is_traced) {
  tr_retain(&run->object);
  tr_worker_t *worker = run->partition->session->worker;
  tr_lock(&worker->mutex);
  tr_list_append(&worker->keyed_runs, &run->place_in_worker);
  tr_unlock(&worker->mutex);
  tr_run_t plan_run = {.context = &run->context,
                       .rendezvous = &run->rendezvous,
                       .trace = is_traced ? &run->trace : NULL,
                       .waits = &run->awaited};
  if ((run->call = call)) {
    plan_run.args = call->args;
    plan_run.arg_count = call->arg_count;
    plan_run.results = call->results;
    plan_run.result_count = call->result_count;
    if (call->cancel && !tr_cancel_watch(call->cancel, &run->call_watch, on_call_cancel))
      on_call_cancel(&run->call_watch);
  }
  if (!tr_cancel_has_fired(&run->cancel)) tr_plan_run(run->partition->plan, &plan_run);
  tr_context_release(&run->context, TR_OK);
}

void tr_partition_run(tr_worker_partition_t *partition, tr_partition_call_t *call) {
  TR_AUTO_PULL_TABLE *depot = NULL;
  TR_AUTO_KEYED_RUN *run = NULL;
  tr_worker_session_t *session = partition->session;
  tr_status_t status =
      partition->pulled_edges.size ? tr_pull_table_open(session->worker, call->step_id, session, &depot) : TR_OK;
  if (!status) status = tr_keyed_run_create(partition, call->step_id, depot, &run);
  if (status) {
    call->done(call, status);
  } else {
    tr_keyed_run_start(run, call, false);
  }
}

void tr_worker_report_keyed_runs_locked(tr_worker_t *worker, tr_report_t *report) {
  TR_LIST_FOR_EACH (link, &worker->keyed_runs) {
    tr_keyed_run_t *run = TR_CONTAINER_OF(link, tr_keyed_run_t, place_in_worker);
    tr_waits_report(&run->awaited, &run->rendezvous, run->context.step_id, report);
  }
}
