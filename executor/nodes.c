#include "executor/nodes.h"

#include "base/clock.h"
#include "executor/cost_model.h"
#include "executor/loops.h"
#include "executor/parking.h"
#include "executor/profiling.h"
#include "executor/propagate.h"
#include "executor/references.h"
#include "executor/schedule.h"
#include "executor/transfer.h"
#include "tensor/save_copies.h"

// A timed kernel counts as one node for each such time, so that the clock is read about as often whatever runs.
enum { NANOS_PER_COUNTED_NODE = 100 };

enum { MIN_ORDERED_SEND_BYTES = 64 << 10 };

static bool orders_by_cost(const tr_execution_t *execution) {
  return execution->plan->options.schedule.policy == TR_POLICY_COST_MODEL;
}

// The last thing that happens to every node.
TR_ALWAYS_INLINE void count_as_run(tr_execution_t *execution, tr_iteration_t *iteration) {
  iteration->not_yet_run--;
  if (--iteration->outstanding == 0) tr_frame_retire(execution, iteration->frame);
}

TR_ALWAYS_INLINE void retire(tr_execution_t *execution, tr_iteration_t *iteration, const tr_plan_node_t *node) {
  tr_release_all(iteration->slots + node->first_slot, node->input_count);
  count_as_run(execution, iteration);
}

// Consumes `status` and the outputs.
TR_ALWAYS_INLINE void finish(tr_execution_t *execution, tr_iteration_t *iteration, const tr_plan_node_t *node,
                             tr_tensor_t *outputs, tr_status_t status, bool is_dead) {
  if (TR_UNLIKELY(status)) {
    if (execution->call.awaited) {
      tr_node_park(execution, &iteration->activations[node - iteration->frame->def->nodes], status, false);
      return;
    }
    tr_execution_fail(execution, node, status);
  } else {
    tr_propagate(execution, iteration, node, outputs, is_dead);
  }
  tr_release_all(outputs, node->output_count);
  retire(execution, iteration, node);
}

// Feeds the trace and the cost model. `timing` is NULL for a run that was not timed, and `outputs` if there are none.
static void observe(tr_execution_t *execution, tr_node_activation_t *activation, const tr_timing_t *timing,
                    const tr_tensor_t *outputs) {
  const tr_plan_node_t *node = activation->node;
  if (execution->is_measured) {
    bool is_charged = timing && node->def && node->def->compute;
    tr_cost_model_add_sample(execution->plan, node, is_charged ? timing->ended - timing->started : -1);
  }
  if (!execution->run.trace) return;
  tr_status_t status = tr_trace_add_node(execution, activation, timing, outputs);
  if (status) tr_execution_fail(execution, node, status);
}

static tr_status_t compute_timed(tr_call_t *call, const tr_plan_node_t *node, double work, tr_timing_t *timing) {
  timing->thread = tr_thread_id();
  timing->started = tr_now();
  if (!timing->scheduled) timing->scheduled = timing->started;
  const tr_memory_t *memory = tr_call_memory(call);
  bool may_wait = tr_memory_is_saving(memory) && tr_memory_save_copies(memory) && node->details->is_pure;
  tr_status_t status = may_wait ? tr_compute_or_wait_for_room(call) : node->def->compute(call);
  timing->ended = tr_now();
  if (!status) tr_cost_observe(node, work, timing->ended - timing->started);
  if (!status) tr_profile_node(call->context, node, timing);
  return status;
}

void tr_node_task_compute(tr_node_task_t *node_task) {
  node_task->status = tr_cancel_reason(node_task->call.context->cancel);
  if (!node_task->status)
    node_task->status = compute_timed(&node_task->call, node_task->activation->node, tr_cost_work(&node_task->call),
                                      &node_task->timing);
}

void tr_node_task_complete(tr_node_task_t *node_task) {
  tr_execution_t *execution = node_task->execution;
  const tr_plan_node_t *node = node_task->activation->node;
  execution->batches_in_flight -= node_task->ends_batch;
  if (TR_UNLIKELY(node_task->call.awaited)) {
    tr_node_task_park(node_task);
    return;
  }
  if (TR_UNLIKELY(node_task->reads_references) && !node_task->status) {
    tr_activation_queue_push(&execution->ready, node_task->activation);
    tr_node_task_destroy(node_task);
    return;
  }
  bool is_dead = node->role == TR_ROLE_RECV ? !tr_tensor_is_set(&node_task->outputs[0])
                                            : node_task->activation->pending & TR_ACTIVATION_DEAD;
  if (execution->is_observed && !node_task->status)
    observe(execution, node_task->activation, &node_task->timing, node_task->outputs);
  finish(execution, tr_activation_iteration(node_task->activation), node, node_task->outputs, node_task->status,
         is_dead);
  tr_node_task_destroy(node_task);
}

static void start_kernel(tr_node_task_t *node_task) {
  if (tr_times_all_nodes(node_task->execution)) node_task->timing.scheduled = node_task->timing.started = tr_now();
  node_task->call.def->start(&node_task->call);
}

static void run_blocking(tr_work_t *work) {
  tr_node_task_t *node_task = TR_CONTAINER_OF(work, tr_node_task_t, work);
  if (node_task->call.def->start) {
    start_kernel(node_task);
  } else {
    tr_node_task_compute(node_task);
    tr_node_task_done(&node_task->call, node_task->status);
  }
}

static void run_as_node_task(tr_execution_t *execution, tr_node_activation_t *activation, const tr_kernel_def_t *def) {
  tr_node_task_t *node_task = tr_node_task_create(execution, activation, def->scratch_size);
  if (!node_task) return;
  node_task->call.done = tr_node_task_done;
  if (def->flags & TR_KERNEL_BLOCKING) {
    node_task->work.run = run_blocking;
    tr_streams_submit(execution->plan->options.device->env->blocking_streams, &node_task->work);
  } else {
    start_kernel(node_task);
  }
}

// The execution's call is bound to the node.
static void run_kernel_here(tr_execution_t *execution, tr_node_activation_t *activation, double work, bool is_quick) {
  const tr_plan_node_t *node = activation->node;
  tr_call_t *call = &execution->call;
  bool is_timed = tr_times_all_nodes(execution) || !is_quick ||
                  (execution->is_measured && tr_cost_model_wants_timing(execution->plan, node));
  tr_timing_t timing = {0};
  tr_status_t status = is_timed ? compute_timed(call, node, work, &timing) : node->def->compute(call);
  execution->clock_check_countdown -= (int)TR_MIN((timing.ended - timing.started) / NANOS_PER_COUNTED_NODE, INT16_MAX);
  if (execution->is_observed && !status) observe(execution, activation, is_timed ? &timing : NULL, call->outputs);
  finish(execution, tr_activation_iteration(activation), node, call->outputs, status, false);
}

void tr_run_cheap_kernel(tr_execution_t *execution, tr_node_activation_t *activation) {
  tr_call_bind(&execution->call, activation->node, tr_activation_iteration(activation));
  run_kernel_here(execution, activation, tr_cost_work(&execution->call), false);
}

static void postpone(tr_execution_t *execution, tr_backlog_t *backlog, tr_node_activation_t *activation, float nanos) {
  if (!tr_backlog_push(backlog, activation, tr_estimate_load(&activation->node->details->accumulated_nanos), nanos))
    tr_execution_fail(execution, activation->node, tr_out_of_memory());
}

// For kernels that are not plain, not quick, or observed.
static void run_kernel_slow_path(tr_execution_t *execution, tr_node_activation_t *activation, tr_iteration_t *iteration,
                                 const tr_plan_node_t *node) {
  if (node->def->start || node->def->flags & TR_KERNEL_BLOCKING) {
    run_as_node_task(execution, activation, node->def);
    return;
  }
  tr_call_bind(&execution->call, node, iteration);
  double work = tr_cost_work(&execution->call);
  float nanos = tr_cost_predict(node, work);
  bool is_quick = work < tr_estimate_load(&node->quick_work);
  if (!(nanos < TR_EXPENSIVE_NANOS)) {
    postpone(execution, &execution->expensive, activation, TR_EXPENSIVE_NANOS);
  } else if (!is_quick && orders_by_cost(execution)) {
    postpone(execution, &execution->cheap, activation, nanos);
  } else {
    run_kernel_here(execution, activation, work, is_quick);
  }
}

TR_ALWAYS_INLINE bool run_kernel_if_quick(tr_execution_t *execution, tr_iteration_t *iteration,
                                          const tr_plan_node_t *node) {
  tr_call_t *call = &execution->call;
  tr_call_bind(call, node, iteration);
  int64_t elements = 0;
  for (int32_t i = 0; i < node->input_count; i++) elements += call->inputs[i].count;
  float work = node->def->work ? (float)node->def->work(call) : (float)elements;
  if (TR_UNLIKELY(!(work < tr_estimate_load(&node->quick_work)))) return false;
  finish(execution, iteration, node, call->outputs, node->def->compute(call), false);
  return true;
}

// A Switch's input goes straight along the edges of the chosen output.
TR_ALWAYS_INLINE void run_switch(tr_execution_t *execution, tr_iteration_t *iteration, const tr_plan_node_t *node) {
  tr_tensor_t *value = iteration->slots + node->first_slot;
  tr_tensor_t *selector = value + 1;
  if (TR_UNLIKELY(selector->rank)) {
    tr_execution_fail(execution, node,
                      tr_invalid("the predicate must be a scalar, but has shape %s", TR_TENSOR_SHAPE_TEXT(selector)));
    return;
  }
  int64_t port = selector->dtype == TR_BOOL ? *(const bool *)tr_tensor_data(selector) : tr_tensor_int(selector, 0);
  if (port < 0 || port >= node->output_count) port = node->output_count - 1;
  for (const tr_edge_t *edge = node->edges, *end = edge + node->data_edge_count; edge < end; edge++) {
    if (edge->port == port) {
      tr_carry(execution, iteration, node, edge, value);
    } else {
      tr_carry_death(execution, iteration, edge);
    }
  }
  tr_signal_controls(execution, iteration, node, false);
  tr_tensor_release(value);
  tr_tensor_release(selector);
  count_as_run(execution, iteration);
}

TR_ALWAYS_INLINE void run_merge(const tr_plan_node_t *node, tr_tensor_t *inputs, tr_tensor_t *outputs) {
  int32_t chosen = 0;
  while (chosen < node->input_count - 1 && !tr_tensor_is_set(&inputs[chosen])) chosen++;
  tr_tensor_move(&inputs[chosen], &outputs[0]);
  tr_tensor_t index;
  memcpy(index.inline_bytes, &chosen, sizeof chosen);
  tr_copy_plain_scalar(&index, TR_INT32, &outputs[1]);
}

static tr_status_t run_terminal(tr_execution_t *execution, const tr_plan_node_t *node, tr_tensor_t *inputs,
                                tr_tensor_t *outputs) {
  const tr_run_t *run = &execution->run;
  uint64_t index = node->details->edge;
  switch (node->role) {
    case TR_ROLE_CONST:
      for (int32_t i = 0; i < node->output_count; i++) tr_tensor_share(&node->details->constants[i], &outputs[i]);
      return TR_OK;
    case TR_ROLE_ARG:
      TR_REQUIRE(index < (uint64_t)run->arg_count, "there is no such argument");
      tr_tensor_share(&run->args[index], outputs);
      return TR_OK;
    case TR_ROLE_RETVAL:
      TR_REQUIRE(index < (uint64_t)run->result_count && !tr_tensor_is_set(&run->results[index]),
                 "there is no room for this result");
      tr_tensor_move(inputs, &run->results[index]);
      return TR_OK;
    case TR_ROLE_PLACEHOLDER: return tr_invalid("%s", node->details->unfed_message);
    default: return TR_OK;
  }
}

// Runs a dead node, or one that has no kernel.
TR_ALWAYS_INLINE void run_builtin(tr_execution_t *execution, tr_node_activation_t *activation,
                                  tr_iteration_t *iteration, const tr_plan_node_t *node, bool is_dead) {
  tr_tensor_t *inputs = iteration->slots + node->first_slot;
  tr_tensor_t *outputs = execution->call.outputs;
  tr_tensor_t *value = is_dead ? NULL : inputs;
  tr_status_t status = TR_OK;
  switch (node->role) {
    case TR_ROLE_RECV: tr_run_recv(execution, activation); return;
    case TR_ROLE_SEND:
      if (!tr_run_send(execution, activation, value)) return;
      tr_propagate(execution, iteration, node, outputs, is_dead);
      break;
    case TR_ROLE_ENTER: tr_loop_enter(execution, iteration, node, value); break;
    case TR_ROLE_EXIT: tr_loop_exit(execution, iteration, node, value); break;
    case TR_ROLE_NEXT_ITERATION: tr_loop_continue(execution, iteration, node, value); break;
    case TR_ROLE_IDENTITY:
    case TR_ROLE_LOOP_COND: tr_propagate(execution, iteration, node, inputs, is_dead); break;
    default:
      if (is_dead) {
        tr_propagate(execution, iteration, node, NULL, true);
        break;
      }
      if (node->role == TR_ROLE_SWITCH) {
        run_switch(execution, iteration, node);
        return;
      }
      if (node->role == TR_ROLE_MERGE) {
        run_merge(node, inputs, outputs);
      } else {
        status = run_terminal(execution, node, inputs, outputs);
      }
      finish(execution, iteration, node, outputs, status, false);
      return;
  }
  retire(execution, iteration, node);
}

// Returns whether the node can run now. If not, it has been parked or has failed.
static bool resolve_references(tr_execution_t *execution, tr_node_activation_t *activation) {
  tr_call_bind(&execution->call, activation->node, tr_activation_iteration(activation));
  tr_status_t status = tr_resolve_references(activation->node, &execution->call);
  if (!status) return true;
  if (execution->call.awaited) {
    tr_node_park(execution, activation, status, true);
  } else {
    tr_execution_fail(execution, activation->node, status);
  }
  return false;
}

// This is out of line, so that the fast path keeps the registers.
__attribute__((noinline)) static void run_node(tr_execution_t *execution, tr_node_activation_t *activation) {
  tr_iteration_t *iteration = tr_activation_iteration(activation);
  const tr_plan_node_t *node = activation->node;
  bool is_dead = activation->pending & TR_ACTIVATION_DEAD;
  if (TR_UNLIKELY(node->handles_references) && !is_dead && !resolve_references(execution, activation)) return;
  if (node->role == TR_ROLE_KERNEL && !is_dead) {
    run_kernel_slow_path(execution, activation, iteration, node);
  } else if (node->role == TR_ROLE_SEND && !is_dead && orders_by_cost(execution) &&
             tr_tensor_bytes(iteration->slots + node->first_slot) >= MIN_ORDERED_SEND_BYTES) {
    postpone(execution, &execution->sends, activation, 0);
  } else {
    if (TR_UNLIKELY(execution->is_observed) && !is_dead && node->role != TR_ROLE_RECV)
      observe(execution, activation, NULL, NULL);
    run_builtin(execution, activation, iteration, node, is_dead);
  }
}

void tr_run_postponed_sends(tr_execution_t *execution) {
  while (!tr_backlog_is_empty(&execution->sends) && !tr_cancel_has_fired(execution->run.context->cancel)) {
    tr_node_activation_t *activation = tr_backlog_pop(&execution->sends);
    if (execution->is_observed) observe(execution, activation, NULL, NULL);
    run_builtin(execution, activation, tr_activation_iteration(activation), activation->node, false);
  }
}

// Runs a live node of the kinds that most steps and loops consist of. Returns false for any other.
TR_ALWAYS_INLINE bool try_fast_path(tr_execution_t *execution, tr_node_activation_t *activation) {
  tr_iteration_t *iteration = tr_activation_iteration(activation);
  const tr_plan_node_t *node = activation->node;
  if (node->is_plain_kernel) return run_kernel_if_quick(execution, iteration, node);
  if (node->role != TR_ROLE_SWITCH || node->handles_references) return false;
  run_switch(execution, iteration, node);
  return true;
}

// Between two steps, kernels and other tasks push a large plan out of the cache. So what the next ready node needs is
// fetched while this one runs, and so is the description of the node after that.
TR_ALWAYS_INLINE void prefetch_next(tr_node_activation_t *next) {
  if (!next || !next->next) return;
  __builtin_prefetch(next->next->node);
  const tr_plan_node_t *node = next->node;
  const tr_tensor_t *inputs = tr_activation_iteration(next)->slots + node->first_slot;
  __builtin_prefetch(node->edges);
  __builtin_prefetch(node->is_plain_kernel ? node->state : (void *)&node->details->route);
  __builtin_prefetch(inputs);
  __builtin_prefetch(inputs + 1);
}

void tr_run_ready_nodes(tr_execution_t *execution) {
  const tr_cancel_t *cancel = execution->run.context->cancel;
  const bool is_observed = execution->is_observed || tr_profile_of(execution->run.context);
  for (tr_node_activation_t *activation;
       !tr_cancel_has_fired(cancel) && (activation = tr_activation_queue_pop(&execution->ready));) {
    prefetch_next(execution->ready.first);
    if (is_observed || activation->pending & TR_ACTIVATION_DEAD || !try_fast_path(execution, activation))
      run_node(execution, activation);
    if (--execution->clock_check_countdown <= 0 || atomic_load_explicit(&execution->inbox, memory_order_relaxed))
      return;
  }
}
