// A step's part on this task. Tensors and aborts may arrive before its start, so the first packet makes it. One that
// is never started expires, and the ids of failed steps are remembered so that stragglers are dropped.
#include "base/alloc.h"
#include "base/sweep.h"
#include "worker/state.h"

typedef struct {
  tr_object_t object;
  tr_entry_t entry;
  tr_worker_t *worker;
  tr_cancel_t cancel;
  tr_watch_t watch;
  tr_rendezvous_t rendezvous;
  tr_transport_t transport;
  tr_timer_t timer;  // The expiry, and from the start on the deadline.
  tr_context_t context;
  tr_trace_t trace;
  tr_waits_t awaited;
  atomic_bool is_reported;

  // Set once under the worker's mutex: either by the start, or when it is too late for that.
  tr_peer_t *master;
  bool is_abandoned;

  // Set by the start, before anything runs.
  tr_worker_partition_t *partition;  // Held for as long as the step is in the worker's table.
  tr_peer_t **peers;                 // By route.
  tr_pull_table_t *depot;            // If the partition has pulled edges.
} step_t;

static void destroy(tr_object_t *object) {
  step_t *step = (step_t *)object;
  tr_rendezvous_deinit(&step->rendezvous);
  tr_cancel_deinit(&step->cancel);
  tr_arena_deinit(&step->trace.arena);
  tr_peer_release(step->master);
  tr_free(step);
}

// Borrows `status`.
static void report(tr_peer_t *master, uint64_t id, tr_status_t status) {
  tr_packet_t packet = {.kind = TR_PACKET_FINISH, .id = id};
  tr_packet_set_status(&packet, status);
  tr_peer_notify(master, &packet);
}

static void report_failure_once(step_t *step, tr_peer_t *master) {
  if (atomic_exchange(&step->is_reported, true)) return;
  const tr_task_t *task =
      step->partition ? tr_worker_session_task(step->partition->session) : step->worker->options.task;
  tr_status_t reason = tr_status_blame(tr_cancel_reason(&step->cancel), (tr_origin_t){.task = task->name});
  report(master, step->entry.hash, reason);
  tr_status_free(reason);
}

// The master hears of a failure at once, and need not wait for kernels that cannot be interrupted.
static void on_cancel(tr_watch_t *watch) {
  step_t *step = TR_CONTAINER_OF(watch, step_t, watch);
  tr_lock(&step->worker->mutex);
  tr_peer_t *master = step->master;
  tr_unlock(&step->worker->mutex);
  if (master) report_failure_once(step, master);
  tr_rendezvous_abort(&step->rendezvous, tr_cancel_reason(&step->cancel));
}

static void retire(step_t *step) {
  tr_worker_t *worker = step->worker;
  tr_timer_stop(worker->options.device->env->timers, &step->timer);
  tr_lock(&worker->mutex);
  tr_table_remove(&worker->steps, &step->entry);
  if (tr_cancel_has_fired(&step->cancel)) tr_recent_add(&worker->failed_steps, step->entry.hash);
  tr_unlock(&worker->mutex);
  tr_release((tr_object_t *)step->partition);
  tr_release(&step->object);
  tr_worker_end_work(worker);
}

// Consumes `reason`. The caller holds a reference. Without `waits_for_start`, a step that has not started never will.
static void fail(step_t *step, tr_status_t reason, bool waits_for_start) {
  tr_cancel_fire(&step->cancel, reason);
  tr_lock(&step->worker->mutex);
  bool abandons = !waits_for_start && !step->master && !step->is_abandoned;
  step->is_abandoned |= abandons;
  tr_unlock(&step->worker->mutex);
  if (abandons) retire(step);
}

static void on_expiry(tr_timer_t *timer) {
  step_t *step = (step_t *)tr_retain(&TR_CONTAINER_OF(timer, step_t, timer)->object);
  fail(step, tr_error(TR_ABORTED, "%s got tensors for the step, but no start", step->worker->options.task->name),
       false);
  tr_release(&step->object);
}

// The step must not retire meanwhile.
static const char *describe_awaited(step_t *step, tr_buf_t *storage) {
  tr_waits_describe(&step->awaited, &step->rendezvous, storage);
  return storage->size && !storage->failed ? storage->data : "running nodes";
}

// The master gives up a little earlier, so this is for when it cannot.
static void on_deadline(tr_timer_t *timer) {
  step_t *step = (step_t *)tr_retain(&TR_CONTAINER_OF(timer, step_t, timer)->object);
  TR_AUTO_BUF text = {0};
  fail(step,
       tr_error(TR_DEADLINE_EXCEEDED, "time ran out while waiting for %s on %s", describe_awaited(step, &text),
                step->worker->options.task->name),
       false);
  tr_release(&step->object);
}

// Gives a new reference.
static tr_status_t find_or_add_locked(tr_worker_t *worker, uint64_t id, bool is_starting, step_t **out_step) {
  static const tr_class_t type = {"step", destroy};
  *out_step = NULL;
  tr_entry_t *entry = tr_table_find(&worker->steps, id);
  step_t *step = entry ? TR_CONTAINER_OF(entry, step_t, entry) : NULL;
  if (step ? step->is_abandoned : tr_recent_has(&worker->failed_steps, id)) {
    return tr_error(TR_ABORTED, "the step has already ended on %s", worker->options.task->name);
  }
  if (!step) {
    if (!(step = TR_NEW(step_t))) return tr_out_of_memory();
    tr_status_t status = tr_worker_begin_work_locked(worker);
    if (status) {
      tr_free(step);
      return status;
    }
    tr_object_init(&step->object, &type);
    step->worker = worker;
    step->rendezvous.transport = &step->transport;
    tr_cancel_watch(&step->cancel, &step->watch, on_cancel);
    tr_table_insert(&worker->steps, &step->entry, id);
    if (!is_starting)
      tr_timer_start(worker->options.device->env->timers, &step->timer,
                     tr_deadline_after(worker->options.orphan_timeout, 1), on_expiry);
  }
  *out_step = (step_t *)tr_retain(&step->object);
  return TR_OK;
}

// A new reference, or NULL if the step has failed. One that there is no memory for fails here and now.
static step_t *find_for_packet(tr_worker_t *worker, uint64_t id) {
  step_t *step;
  tr_lock(&worker->mutex);
  tr_status_free(find_or_add_locked(worker, id, false, &step));
  if (!step) tr_recent_add(&worker->failed_steps, id);
  tr_unlock(&worker->mutex);
  return step;
}

void tr_worker_deliver_tensor(tr_worker_t *worker, tr_packet_t *packet) {
  step_t *step = find_for_packet(worker, packet->id);
  if (!step) return;
  tr_tensor_message_t message = {.key = TR_FIELDS(tensor, packet)->key,
                                 .wants_ack = TR_FIELDS(tensor, packet)->wants_ack};
  tr_tensor_move(&packet->payload, &message.value);
  tr_status_t status = packet->failure ? tr_status_clone(packet->failure)
                                       : tr_rendezvous_send(&step->rendezvous, TR_ROUTE_LOCAL, &message);
  if (status) fail(step, tr_status_annotate(status, "%s cannot receive a tensor", worker->options.task->name), true);
  tr_release(&step->object);
}

void tr_worker_abort_step(tr_worker_t *worker, const tr_packet_t *packet) {
  step_t *step = find_for_packet(worker, packet->id);
  if (!step) return;
  step->is_reported = true;  // The master knows.
  tr_status_t reason = tr_packet_status(packet);
  fail(step, reason ? reason : tr_error(TR_CANCELLED, "the step was cancelled"), false);
  tr_release(&step->object);
}

void tr_worker_probe_step(tr_worker_t *worker, tr_peer_t *master, const tr_packet_t *packet) {
  TR_AUTO_BUF storage = {0};
  tr_lock(&worker->mutex);
  tr_entry_t *entry = tr_table_find(&worker->steps, packet->id);
  const char *text = entry ? describe_awaited(TR_CONTAINER_OF(entry, step_t, entry), &storage) : "its results";
  tr_unlock(&worker->mutex);
  tr_packet_t answer = {.kind = TR_PACKET_AWAITED, .id = packet->id};
  tr_packet_set_text(&answer, tr_str(text));
  tr_peer_notify(master, &answer);
}

void tr_worker_report_steps_locked(tr_worker_t *worker, tr_report_t *report) {
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&worker->steps, entry));) {
    step_t *step = TR_CONTAINER_OF(entry, step_t, entry);
    tr_waits_report(&step->awaited, &step->rendezvous, entry->hash, report);
  }
}

typedef struct {
  const tr_peer_t *master;
  tr_status_t reason;
} loss_t;

static void *retain_if_concerned(tr_entry_t *entry, void *context) {
  const loss_t *loss = context;
  step_t *step = TR_CONTAINER_OF(entry, step_t, entry);
  bool is_over = step->is_abandoned || (step->master && tr_cancel_has_fired(&step->cancel));
  return !is_over && (!loss->master || step->master == loss->master) ? tr_retain(&step->object) : NULL;
}

static void fail_retained(void *step, void *context) {
  fail(step, tr_status_clone(((const loss_t *)context)->reason), false);
  tr_release(step);
}

void tr_worker_fail_steps(tr_worker_t *worker, const tr_peer_t *master, tr_status_t reason) {
  tr_table_sweep(&worker->steps, &worker->mutex, retain_if_concerned, fail_retained, &(loss_t){master, reason});
}

static tr_status_t blame_link(const tr_task_t *task, tr_status_t status) {
  return tr_status_code(status) == TR_UNAVAILABLE
             ? tr_status_blame(tr_status_annotate(status, "cannot reach %s at %s", task->name, task->address),
                               (tr_origin_t){.task = task->name})
             : status;
}

static tr_status_t push(tr_transport_t *transport, tr_route_t route, tr_tensor_message_t *message) {
  step_t *step = TR_CONTAINER_OF(transport, step_t, transport);
  if (route <= TR_ROUTE_PULLED) {
    message->wants_ack = true;  // No clean-up call comes, so the step keeps its depot until all has been pulled.
    return tr_rendezvous_send(&step->depot->rendezvous, TR_ROUTE_LOCAL, message);
  }
  tr_packet_t packet = {.kind = TR_PACKET_TENSOR,
                        .may_be_overtaken = true,
                        .id = step->entry.hash,
                        .fields = TR_MAKE_FIELDS(tensor, message->key, message->wants_ack)};
  tr_tensor_move(&message->value, &packet.payload);
  if (route != TR_ROUTE_CLIENT)
    return blame_link(tr_partition_route(step->partition, route),
                      step->peers[route]->send(step->peers[route], &packet));
  packet.kind = TR_PACKET_FETCH;
  return step->master->send(step->master, &packet);
}

static void pull(tr_transport_t *transport, tr_recv_t *recv) {
  step_t *step = TR_CONTAINER_OF(transport, step_t, transport);
  tr_partition_pull(step->partition, step->depot, &step->cancel, recv);
}

static void fail_from_node(tr_context_t *context, tr_status_t status) { tr_cancel_fire(context->cancel, status); }

static tr_status_t report_success(step_t *step) {
  tr_packet_t packet = {.kind = TR_PACKET_FINISH, .id = step->entry.hash};
  if (step->trace.events.count) {
    Tensorflow__DeviceStepStats stats = tr_trace_stats(&step->trace, step->context.device_name);
    TR_TRY(tr_packet_set_message(&packet, step->context.device->memory, &stats));
  }
  return step->master->send(step->master, &packet);
}

static void finish(tr_context_t *context) {
  step_t *step = TR_CONTAINER_OF(context, step_t, context);
  tr_cancel_unwatch(&step->cancel, &step->watch);
  tr_status_t status = tr_cancel_has_fired(&step->cancel) ? tr_cancel_reason(&step->cancel) : report_success(step);
  tr_outcomes_add(&step->worker->outcomes, status);
  if (status) {
    tr_cancel_fire(&step->cancel, status);
    if (step->partition) tr_partition_let_down(step->partition, context);
    report_failure_once(step, step->master);
  }
  for (tr_route_t route = 0; step->peers && route < tr_partition_route_count(step->partition); route++)
    tr_peer_release(step->peers[route]);
  tr_free(step->peers);
  tr_pull_table_release(&step->depot);
  retire(step);
}

static tr_status_t run(step_t *step, const tr_packet_t *packet) {
  const tr_worker_options_t *options = &step->worker->options;
  tr_worker_partition_t *partition = step->partition;
  if (!partition) return tr_worker_missing_session(step->worker);
  int32_t route_count = tr_partition_route_count(partition);
  if (route_count && !(step->peers = tr_alloc_array((size_t)route_count, sizeof(tr_peer_t *))))
    return tr_out_of_memory();
  for (tr_route_t route = 0; route < route_count; route++) {
    const tr_task_t *task = tr_partition_route(partition, route);
    TR_TRY(blame_link(task, tr_links_find(options->links, task->address, false, &step->peers[route])));
  }
  if (TR_FIELDS(start, packet)->timeout_nanos) {
    int64_t deadline = tr_deadline_after((int64_t)TR_MIN(TR_FIELDS(start, packet)->timeout_nanos, INT64_MAX), 1);
    tr_timer_start(options->device->env->timers, &step->timer, deadline, on_deadline);
  }
  if (partition->pulled_edges.size) TR_TRY(tr_pull_table_open(step->worker, packet->id, NULL, &step->depot));
  tr_worker_session_equip(partition->session, &step->context);
  step->trace.is_sample = TR_FIELDS(start, packet)->is_traced == TR_TRACE_SAMPLE;
  tr_plan_run(partition->plan, &(tr_run_t){.context = &step->context,
                                           .rendezvous = &step->rendezvous,
                                           .waits = &step->awaited,
                                           .trace = TR_FIELDS(start, packet)->is_traced ? &step->trace : NULL});
  return TR_OK;
}

void tr_worker_start_step(tr_worker_t *worker, tr_peer_t *master, const tr_packet_t *packet) {
  step_t *step;
  tr_peer_t *former_master = NULL;
  tr_lock(&worker->mutex);
  tr_status_t status = find_or_add_locked(worker, packet->id, true, &step);
  if (!status && step->master) status = tr_error(TR_ABORTED, "the step has already started");
  if (!status) {
    step->master = tr_peer_retain(master);
    step->partition = tr_worker_find_partition_locked(worker, TR_FIELDS(start, packet)->partition);
    if (step->partition) former_master = tr_worker_session_touch_locked(step->partition->session, master);
  }
  tr_unlock(&worker->mutex);
  tr_peer_release(former_master);
  if (status) {
    status = tr_status_blame(status, (tr_origin_t){.task = worker->options.task->name});
    report(master, packet->id, status);
    tr_status_free(status);
  } else {
    tr_timer_stop(worker->options.device->env->timers, &step->timer);
    step->transport = (tr_transport_t){push, pull};
    step->context = (tr_context_t){.step_id = packet->id,
                                   .device = worker->options.device,
                                   .cancel = &step->cancel,
                                   .holds = 1,
                                   .fail = fail_from_node,
                                   .finish = finish};
    tr_context_release(&step->context, run(step, packet));
  }
  tr_release((tr_object_t *)step);
}
