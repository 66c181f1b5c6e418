#include "executor/parking.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "executor/locking.h"
#include "executor/nodes.h"
#include "executor/propagate.h"
#include "executor/references.h"
#include "executor/schedule.h"
#include "tensor/save_copies.h"

// A reader lets go of a buffer by dropping a reference, which tells nobody. So a node that waits for room tries again
// at intervals.
enum { RETRY_MILLISECONDS = 5, MAX_RETRIES_WITHOUT_SAVE = 400 };

static void run_again(tr_node_task_t *node_task) {
  tr_call_t *call = &node_task->call;
  if (call->awaited->count) tr_lock_count_wait(TR_LOCK_SITE(), call->awaited->parked_at);
  call->granted = call->awaited;
  call->awaited = NULL;
  if (node_task->reads_references) {
    node_task->status = tr_cancel_reason(call->context->cancel);
    if (!node_task->status) node_task->status = tr_resolve_references(node_task->activation->node, call);
  } else {
    tr_node_task_compute(node_task);
  }
  tr_lock_request_destroy(call->granted);
  call->granted = NULL;
  tr_node_task_done(call, node_task->status);
}

// Takes the locks that are free. Returns false if it has begun to wait for one.
static bool take_locks(tr_lock_request_t *request) {
  for (; request->held_count < request->count; request->held_count++) {
    tr_group_lock_t *lock = request->locks[request->held_count];
    if (tr_group_lock_try(lock, request->waiter.group)) continue;
    tr_group_lock_wait(lock, &request->waiter);
    return false;
  }
  return true;
}

static void resume(tr_work_t *work) {
  tr_node_task_t *node_task = TR_CONTAINER_OF(work, tr_node_task_t, work);
  tr_lock_request_t *request = node_task->call.awaited;
  // A cancelled node does not get as far as its kernel, so it needs no more locks.
  if (tr_cancel_has_fired(request->waiter.cancel) || take_locks(request)) run_again(node_task);
}

static void submit(tr_node_task_t *node_task) {
  const tr_execution_t *execution = node_task->execution;
  node_task->work.run = resume;
  if (node_task->call.awaited->needs_blocking_stream) {
    tr_streams_submit(execution->plan->options.device->env->blocking_streams, &node_task->work);
  } else if (execution->pinned_stream) {
    tr_stream_enqueue(execution->pinned_stream, &node_task->work);
  } else {
    tr_streams_submit(execution->plan->options.device->streams, &node_task->work);
  }
}

static void on_wait_done(tr_lock_waiter_t *waiter, bool is_admitted) {
  tr_lock_request_t *request = TR_CONTAINER_OF(waiter, tr_lock_request_t, waiter);
  request->held_count += is_admitted;
  submit(TR_CONTAINER_OF(request->call, tr_node_task_t, call));
}

static void on_retry_due(tr_timer_t *timer) {
  submit(TR_CONTAINER_OF(TR_CONTAINER_OF(timer, tr_lock_request_t, timer)->call, tr_node_task_t, call));
}

static void wait_for_room(tr_node_task_t *node_task) {
  tr_call_t *call = &node_task->call;
  const tr_device_t *device = call->context->device;
  if (tr_memory_is_saving(device->memory) || node_task->retry_count++ < MAX_RETRIES_WITHOUT_SAVE) {
    tr_timer_start(device->env->timers, &call->awaited->timer, tr_deadline_after(RETRY_MILLISECONDS, TR_MILLISECOND),
                   on_retry_due);
    return;
  }
  tr_status_t refusal = tr_status_clone(call->awaited->refusal);
  tr_lock_request_destroy(call->awaited);
  call->awaited = NULL;
  tr_node_task_done(call, refusal);
}

void tr_node_task_park(tr_node_task_t *node_task) {
  tr_status_free(node_task->status);
  node_task->status = TR_OK;
  node_task->ends_batch = false;
  tr_release_all(node_task->outputs, node_task->call.output_count);
  tr_lock_request_t *request = node_task->call.awaited;
  request->call = &node_task->call;
  request->parked_at = tr_read_clock(CLOCK_MONOTONIC);
  request->waiter.cancel = node_task->call.context->cancel;
  request->waiter.done = on_wait_done;
  if (request->refusal) {
    wait_for_room(node_task);
  } else if (take_locks(request)) {
    submit(node_task);
  }
}

void tr_node_park(tr_execution_t *execution, tr_node_activation_t *activation, tr_status_t status,
                  bool reads_references) {
  tr_lock_request_t *request = execution->call.awaited;
  execution->call.awaited = NULL;
  tr_release_all(execution->call.outputs, activation->node->output_count);
  tr_status_free(status);
  tr_node_task_t *node_task = tr_node_task_create(execution, activation, 0);
  if (!node_task) {
    tr_lock_request_destroy(request);
    return;
  }
  node_task->call.awaited = request;
  node_task->reads_references = reads_references;
  tr_node_task_park(node_task);
}

// The kernel gets second references to its inputs, so it cannot overwrite them.
tr_status_t tr_compute_or_wait_for_room(tr_call_t *call) {
  TR_AUTO_FREE tr_tensor_t *inputs = tr_alloc_array((size_t)call->input_count + 1, sizeof *inputs);
  if (!inputs) return tr_out_of_memory();
  tr_tensor_t *originals = call->inputs;
  for (int32_t i = 0; i < call->input_count; i++) {
    if (originals[i].flags & TR_TENSOR_CONSTANT) {
      inputs[i] = originals[i];
    } else {
      tr_tensor_share(&originals[i], &inputs[i]);
    }
  }
  call->inputs = inputs;
  tr_memory_set_need(TR_NEED_CAN_WAIT);
  tr_status_t status = call->def->compute(call);
  tr_memory_set_need(TR_NEED_AT_ONCE);
  call->inputs = originals;
  tr_release_all(inputs, call->input_count);
  return tr_call_wait_for_room(call, &(tr_locks_t){0}, status);
}
