#include "executor/schedule.h"

#include "base/clock.h"
#include "base/heap.h"
#include "executor/cost_model.h"
#include "executor/loops.h"
#include "executor/nodes.h"

enum {
  NODES_PER_CLOCK_CHECK = 256,
  MAX_DELAY_NANOS = 100000,      // How long sends and expensive nodes may wait for cheap nodes.
  NETWORK_SLICE_NANOS = 500000,  // How long the network thread may stay with one step.
  STREAM_SLICE_NANOS = 2000000,  // How long a stream may stay with one step while other work waits.
};

static tr_streams_t *streams_of(const tr_execution_t *execution) { return execution->plan->options.device->streams; }

static tr_policy_t policy_of(const tr_execution_t *execution) { return execution->plan->options.schedule.policy; }

static bool is_cancelled(const tr_execution_t *execution) {
  return tr_cancel_has_fired(execution->run.context->cancel);
}

// Puts the chain from `first` to `last` into the inbox. Returns whether the caller has become the owner.
static bool push_to_inbox(tr_execution_t *execution, tr_node_task_t *first, tr_node_task_t *last) {
  tr_node_task_t *seen = atomic_load_explicit(&execution->inbox, memory_order_relaxed);
  do {
    last->next = seen == TR_UNOWNED(execution) ? NULL : seen;
  } while (!atomic_compare_exchange_weak(&execution->inbox, &seen, first));
  return seen == TR_UNOWNED(execution);
}

// Fails if a node task has come back meanwhile. Otherwise the execution may be gone as soon as this returns.
static bool try_disown(tr_execution_t *execution) {
  tr_node_task_t *empty = NULL;
  return atomic_compare_exchange_strong(&execution->inbox, &empty, TR_UNOWNED(execution));
}

static void empty_inbox(tr_execution_t *execution) {
  if (!atomic_load_explicit(&execution->inbox, memory_order_relaxed)) return;
  tr_node_task_t *oldest_first = NULL;
  for (tr_node_task_t *node_task = atomic_exchange(&execution->inbox, NULL), *next; node_task; node_task = next) {
    next = node_task->next;
    node_task->next = oldest_first;
    oldest_first = node_task;
  }
  for (tr_node_task_t *next; oldest_first; oldest_first = next) {
    next = oldest_first->next;
    tr_node_task_complete(oldest_first);
  }
}

static void hand_over(tr_work_t *work) {
  tr_execution_t *execution = TR_CONTAINER_OF(work, tr_execution_t, resumption);
  if (execution->pinned_stream) {
    tr_stream_enqueue(execution->pinned_stream, work);
  } else {
    tr_streams_submit(streams_of(execution), work);
  }
}

// The caller owns the execution, but may be in the middle of something else.
static void resume_soon(tr_execution_t *execution) {
  bool may_run_here = tr_thread_kind() == TR_THREAD_NETWORK || tr_streams_are_current(streams_of(execution));
  if (policy_of(execution) == TR_POLICY_INLINE)
    may_run_here = execution->pinned_stream && execution->pinned_stream == tr_stream_current();
  if (may_run_here) {
    tr_defer(&execution->resumption);
  } else {
    hand_over(&execution->resumption);
  }
}

void tr_node_task_done(tr_call_t *call, tr_status_t status) {
  tr_node_task_t *node_task = TR_CONTAINER_OF(call, tr_node_task_t, call);
  tr_execution_t *execution = node_task->execution;
  node_task->status = status;
  if (execution->run.trace && !node_task->timing.ended) node_task->timing.ended = tr_now();
  if (push_to_inbox(execution, node_task, node_task)) resume_soon(execution);
}

static void run_batch(tr_work_t *work);

static void submit_batch(tr_execution_t *execution, tr_node_task_t *batch) {
  batch->work.run = run_batch;
  tr_streams_submit(streams_of(execution), &batch->work);
}

static tr_node_task_t *open_batch(tr_execution_t *execution, tr_node_activation_t *activation) {
  tr_node_task_t *node_task = tr_node_task_create(execution, activation, 0);
  if (!node_task) return NULL;
  if (execution->run.trace) node_task->timing.scheduled = tr_now();
  node_task->ends_batch = true;
  execution->batches_in_flight++;
  return node_task;
}

static int room_for_batches(const tr_execution_t *execution) {
  int limit = policy_of(execution) == TR_POLICY_INLINE ? 1 : execution->plan->options.max_parallel_nodes;
  return limit - execution->batches_in_flight;
}

// Empties the list, or its first `limit` activations, into the execution's candidates. NULL if that fails the step.
static tr_candidate_t *take_candidates(tr_execution_t *execution, tr_activation_queue_t *activations, int limit,
                                       int *out_count) {
  execution->candidates.size = 0;
  *out_count = 0;
  for (tr_node_activation_t *activation; *out_count < limit && (activation = tr_activation_queue_pop(activations));
       ++*out_count) {
    const tr_node_details_t *details = activation->node->details;
    tr_candidate_t candidate = {activation, tr_estimate_load(&details->nanos),
                                tr_estimate_load(&details->accumulated_nanos), false, 0};
    tr_buf_append(&execution->candidates, &candidate, sizeof candidate);
  }
  if (!execution->candidates.failed) return (tr_candidate_t *)execution->candidates.data;
  tr_buf_deinit(&execution->candidates);
  tr_execution_fail(execution, NULL, tr_out_of_memory());
  return NULL;
}

// Starts as many expensive nodes as the step's limit allows. With `may_keep`, it returns the one that this thread is to
// run.
static tr_node_task_t *dispatch_expensive(tr_execution_t *execution, bool may_keep) {
  enum { LOOKAHEAD = 16 };
  int room = room_for_batches(execution);
  if (!execution->expensive.first || room <= 0) return NULL;
  int count;
  tr_candidate_t *candidates = take_candidates(execution, &execution->expensive, TR_MAX(room, LOOKAHEAD), &count);
  if (!candidates) return NULL;
  // They were found expensive with their present inputs.
  for (int i = 0; i < count; i++) candidates[i].nanos = TR_EXPENSIVE_NANOS;
  tr_policy_assign(&execution->plan->options.schedule, candidates, count);
  tr_node_task_t *kept = NULL;
  for (int i = 0; i < count; i++) {
    if (i >= room) {
      tr_activation_queue_push(&execution->expensive, candidates[i].node);
      continue;
    }
    tr_node_task_t *node_task = open_batch(execution, candidates[i].node);
    if (node_task && may_keep && candidates[i].batch == TR_STAYS) {
      kept = node_task;
    } else if (node_task) {
      submit_batch(execution, node_task);
    }
  }
  return kept;
}

// Whether the ready nodes are in order already, and all stay. Most rounds are, so this is worth a quick look.
static bool is_round_arranged(const tr_execution_t *execution) {
  float nanos = 0;
  float urgency = __builtin_inff();
  for (tr_node_activation_t *activation = execution->ready.first; activation; activation = activation->next) {
    const tr_node_details_t *details = activation->node->details;
    float accumulated = tr_estimate_load(&details->accumulated_nanos);
    if (accumulated > urgency || nanos >= (float)execution->plan->options.schedule.quota_nanos) return false;
    urgency = accumulated;
    nanos += tr_estimate_load(&details->nanos);
  }
  return true;
}

// For the cost model: sorts the nodes that are ready now, and submits the cheap ones past the quota to other streams in
// batches.
static void arrange_round(tr_execution_t *execution) {
  int count;
  tr_candidate_t *candidates = take_candidates(execution, &execution->ready, INT32_MAX, &count);
  if (!candidates) return;
  bool has_idle_stream = tr_streams_have_idle(streams_of(execution));
  for (int i = 0; i < count; i++) {
    tr_node_activation_t *activation = candidates[i].node;
    // A node that is usually expensive is judged by its actual inputs when it comes to run.
    candidates[i].must_stay = !has_idle_stream || activation->pending & TR_ACTIVATION_DEAD ||
                              !activation->node->is_plain_kernel || candidates[i].nanos >= TR_EXPENSIVE_NANOS;
  }
  tr_policy_assign(&execution->plan->options.schedule, candidates, count);
  tr_node_task_t *batch = NULL;
  tr_node_task_t *last = NULL;
  for (int i = 0, open_number = TR_STAYS; i < count; i++) {
    const tr_candidate_t *candidate = &candidates[i];
    if (candidate->batch != TR_STAYS && candidate->batch != open_number && room_for_batches(execution) > 1) {
      if (batch) submit_batch(execution, batch);
      batch = last = open_batch(execution, candidate->node);
      open_number = candidate->batch;
    } else if (candidate->batch == open_number && last) {
      last = last->next = tr_node_task_create(execution, candidate->node, 0);
    } else {
      tr_activation_queue_push(&execution->ready, candidate->node);
    }
  }
  if (batch) submit_batch(execution, batch);
}

static void begin_round(tr_execution_t *execution) {
  if (!is_round_arranged(execution)) arrange_round(execution);
  if (execution->ready.first) execution->round_end = TR_CONTAINER_OF(execution->ready.end, tr_node_activation_t, next);
}

// A graph can be built so that a node never gets all its inputs. Whoever waits for its tensor would wait for ever.
static void check_sends(tr_execution_t *execution) {
  const tr_plan_t *plan = execution->plan;
  const tr_iteration_t *root = TR_CONTAINER_OF(execution->frames.next, tr_frame_t, link)->oldest;
  for (int i = 0; i < plan->root_sends.count; i++) {
    const tr_plan_node_t *send = plan->root_sends.items[i];
    if (!(root->activations[send - plan->nodes].pending & TR_ACTIVATION_COUNT_MASK)) continue;
    tr_execution_fail(execution, send,
                      tr_invalid("nothing is left to run, but '%s' has no value", send->details->input_names[0]));
    return;
  }
}

static void finish(tr_execution_t *execution) {
  if (execution->root_sends_left && !is_cancelled(execution)) check_sends(execution);
  if (execution->is_measured) tr_cost_model_end_step(execution->plan, !is_cancelled(execution));
  tr_context_t *context = execution->run.context;
  tr_execution_recycle(execution);
  tr_context_release(context, TR_OK);
}

static bool is_slice_over(const tr_execution_t *execution, int64_t elapsed) {
  if (tr_thread_kind() == TR_THREAD_NETWORK) return elapsed > NETWORK_SLICE_NANOS;
  return elapsed > STREAM_SLICE_NANOS && (execution->pinned_stream || tr_streams_have_backlog(streams_of(execution)));
}

// Runs cheap nodes until there are none. Returns false if it has handed the execution to another thread instead.
static bool run_cheap_nodes(tr_execution_t *execution, int64_t slice_start) {
  int64_t cleared_at = 0;
  for (empty_inbox(execution); execution->ready.first && !is_cancelled(execution); empty_inbox(execution)) {
    if (policy_of(execution) == TR_POLICY_COST_MODEL && !execution->round_end) begin_round(execution);
    tr_run_ready_nodes(execution);
    if (execution->clock_check_countdown > 0) continue;
    execution->clock_check_countdown = NODES_PER_CLOCK_CHECK;
    int64_t now = tr_now();
    if (now - TR_MAX(cleared_at, slice_start) < MAX_DELAY_NANOS) continue;
    cleared_at = now;
    tr_hand_over_deferred();
    if (execution->pinned_stream && execution->expensive.first) break;
    dispatch_expensive(execution, false);
    if (is_slice_over(execution, now - slice_start)) {
      hand_over(&execution->resumption);
      return false;
    }
  }
  return true;
}

// The caller owns the execution, and gives it up here. A kernel that stays runs without an owner, so that others can
// pass on what comes back meanwhile.
static void drive(tr_execution_t *execution) {
  int64_t slice_start = tr_now();
  tr_node_task_t *kept = NULL;
  while (run_cheap_nodes(execution, slice_start)) {
    if (!kept && execution->expensive.first && !is_cancelled(execution)) {
      bool is_over = is_slice_over(execution, tr_now() - slice_start);
      if (is_over && execution->pinned_stream) {
        hand_over(&execution->resumption);
        return;
      }
      kept = dispatch_expensive(execution, tr_thread_kind() == TR_THREAD_COMPUTE && !is_over);
    }
    if (!execution->node_task_count) {
      finish(execution);
      return;
    }
    if (!(kept && execution->pinned_stream) && !try_disown(execution)) continue;
    if (!kept) return;
    bool still_owns = execution->pinned_stream != NULL;
    tr_hand_over_deferred();
    tr_node_task_compute(kept);
    if (!push_to_inbox(execution, kept, kept) && !still_owns) return;
    kept = NULL;
  }
  if (kept) submit_batch(execution, kept);
}

static void run_batch(tr_work_t *work) {
  tr_node_task_t *first = TR_CONTAINER_OF(work, tr_node_task_t, work);
  tr_execution_t *execution = first->execution;
  tr_node_task_t *last = first;
  for (tr_node_task_t *node_task = first; node_task; node_task = node_task->next) {
    tr_node_task_compute(node_task);
    last = node_task;
  }
  if (push_to_inbox(execution, first, last)) drive(execution);
}

static void resume(tr_work_t *work) {
  tr_execution_t *execution = TR_CONTAINER_OF(work, tr_execution_t, resumption);
  if (policy_of(execution) == TR_POLICY_INLINE && !execution->pinned_stream)
    execution->pinned_stream = tr_stream_current();
  drive(execution);
}

void tr_plan_run(tr_plan_t *plan, const tr_run_t *run) {
  tr_context_hold(run->context);
  tr_status_t status = tr_heap_admit();
  tr_execution_t *execution = status ? NULL : tr_execution_acquire(plan);
  if (!execution) {
    tr_context_release(run->context, status ? status : tr_out_of_memory());
    return;
  }
  execution->run = *run;
  execution->call.context = run->context;
  execution->is_measured = tr_cost_model_begin_step(plan);
  execution->is_observed = execution->is_measured || run->trace;
  execution->clock_check_countdown = NODES_PER_CLOCK_CHECK;
  execution->resumption = (tr_work_t){.run = resume, .hand_over = hand_over};
  tr_frames_start(execution);
  resume_soon(execution);
}
