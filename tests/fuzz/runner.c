#include "tests/fuzz/runner.h"

#include <assert.h>

#include "base/clock.h"
#include "executor/functions.h"
#include "graph/graph_def.h"
#include "graph/passes/lower.h"
#include "graph/passes/prune.h"
#include "graph/validate.h"
#include "kernels/registry.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/target.h"
#include "tests/support/gate.h"

#define DEVICE_NAME "/job:worker/replica:0/task:0/device:CPU:0"

enum { MAX_STEPS = 8, MAX_FETCHES = 32 };

const tr_ops_t *fuzz_ops(void) {
  static tr_ops_t ops;
  if (!ops.all.count) {
    fuzz_require(tr_ops_add_builtins(&ops));
    fuzz_require(tr_ops_add_standard_kernels(&ops));
  }
  return &ops;
}

static tr_device_t *shared_device(void) {
  static tr_device_t *device;
  static tr_env_t env;
  if (device) return device;
  fuzz_require(tr_env_init(&env));
  fuzz_require(tr_device_create(&env, fuzz_device_options(), &device));
  return device;
}

typedef struct {
  const Tensorflow__GraphDef *def;
  tr_arena_t arena;
  tr_library_t library;
  tr_graph_t graph;
  tr_index_t names;
  bool *is_needed;  // By node.
  tr_optimizer_options_t optimizer;
  tr_kernel_cache_t stateful_kernels;
  tr_plan_options_t options;
} session_t;

typedef struct {
  session_t *session;
  const tr_node_t *sink;
  tr_arena_t arena;
  tr_plan_t *plan;
  tr_context_t context;
  tr_cancel_t cancel;
  tr_watch_t watch;
  tr_timer_t timer;
  tr_rendezvous_t rendezvous;
  test_gate_t has_finished;
  tr_tensor_t results[MAX_FETCHES];
  int32_t result_count;
} step_t;

static tr_status_t import(void *context) {
  session_t *session = context;
  tr_graph_t *graph = &session->graph;
  TR_TRY(tr_library_add(&session->library, &session->arena, session->def->library));
  TR_TRY(tr_graph_import(graph, &session->names, session->def));
  tr_graph_index_names(graph, 0, &session->names);
  session->is_needed = TR_ARENA_NEW(&session->arena, bool, graph->nodes.count);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    for (int32_t i = 0; i < tr_node_source_count(node); i++) session->is_needed[*tr_node_source(node, i)] = true;
  }
  return tr_functions_add(session->options.functions, session->def->library);
}

static tr_status_t compile(void *context) {
  step_t *step = context;
  session_t *session = step->session;
  const char *fetches[MAX_FETCHES];
  step->result_count = TR_MIN(step->sink->output_count, MAX_FETCHES);
  for (int32_t i = 0; i < step->result_count; i++)
    fetches[i] = tr_arena_printf(&step->arena, "%s:%d", step->sink->name, i);
  tr_signature_t signature = {.fetches = {fetches, step->result_count}, .targets = {&step->sink->name, 1}};
  tr_graph_t graph = {.arena = &step->arena, .ops = fuzz_ops(), .library = &session->library};
  TR_TRY(tr_graph_extract(&session->graph, &session->names, &signature, &graph, NULL));
  TR_TRY(tr_graph_lower(&graph, &(bool){false}));
  TR_TRY(tr_graph_check_runnable(&graph));
  TR_TRY(tr_graph_optimize(&graph, &session->optimizer));
  return tr_plan_compile(&graph, &session->options, &step->plan);
}

static void fail(tr_context_t *context, tr_status_t status) { tr_cancel_fire(context->cancel, status); }

static void finish(tr_context_t *context) { test_gate_open(&TR_CONTAINER_OF(context, step_t, context)->has_finished); }

static void on_cancel(tr_watch_t *watch) {
  step_t *step = TR_CONTAINER_OF(watch, step_t, watch);
  tr_rendezvous_abort(&step->rendezvous, tr_cancel_reason(&step->cancel));
}

static void on_timeout(tr_timer_t *timer) {
  fail(&TR_CONTAINER_OF(timer, step_t, timer)->context, tr_error(TR_DEADLINE_EXCEEDED, "time ran out"));
}

// Cheap nodes run on this thread, as they would on the network thread.
static tr_status_t run(step_t *step, int64_t timeout) {
  tr_device_t *device = shared_device();
  step->context = (tr_context_t){.device = device,
                                 .device_name = DEVICE_NAME,
                                 .resources = step->session->options.resources,
                                 .cancel = &step->cancel,
                                 .max_shard_threads = 2,
                                 .fail = fail,
                                 .finish = finish};
  tr_cancel_watch(&step->cancel, &step->watch, on_cancel);
  tr_timer_start(device->env->timers, &step->timer, tr_now() + timeout, on_timeout);
  tr_plan_run(step->plan, &(tr_run_t){.context = &step->context,
                                      .rendezvous = &step->rendezvous,
                                      .results = step->results,
                                      .result_count = step->result_count});
  tr_run_deferred();
  test_gate_wait(&step->has_finished);
  tr_timer_stop(device->env->timers, &step->timer);
  tr_cancel_unwatch(&step->cancel, &step->watch);
  return tr_cancel_reason(&step->cancel);
}

// Copying shows the sanitizer every element.
static void check_result(const tr_tensor_t *result) {
  if (!tr_tensor_is_set(result)) return;
  int64_t count;
  fuzz_require(tr_shape_count(tr_tensor_shape(result), &count));
  assert(count == result->count);
  TR_AUTO_TENSOR copy = {0};
  tr_status_free(tr_tensor_clone(NULL, result, &copy));
}

static tr_status_t run_step(session_t *session, const tr_node_t *sink, int64_t timeout, tr_tensor_t *out_result) {
  step_t step = {.session = session, .sink = sink};
  tr_status_t status = tr_arena_guard(&step.arena, compile, &step);
  tr_arena_deinit(&step.arena);
  if (!status) status = run(&step, timeout);
  for (int32_t i = 0; i < step.result_count; i++) check_result(&step.results[i]);
  if (out_result) {
    tr_tensor_release(out_result);
    tr_tensor_move(&step.results[0], out_result);
  }
  for (int32_t i = 0; i < step.result_count; i++) tr_tensor_release(&step.results[i]);
  tr_plan_destroy(step.plan);
  tr_rendezvous_deinit(&step.rendezvous);
  tr_cancel_deinit(&step.cancel);
  return status;
}

static tr_status_t run_steps(session_t *session, int64_t timeout, tr_tensor_t *out_result) {
  TR_TRY(tr_arena_guard(&session->arena, import, session));
  tr_status_t first_failure = TR_OK;
  for (int32_t id = 0, steps = 0; id < session->graph.nodes.count && steps < MAX_STEPS; id++) {
    if (session->is_needed[id]) continue;
    tr_status_keep_first(&first_failure, run_step(session, tr_graph_node(&session->graph, id), timeout, out_result));
    steps++;
  }
  return first_failure;
}

// Input pipelines wind down in the background.
static void await_background(tr_device_t *device) {
  tr_run_deferred();
  tr_lock(&device->mutex);
  while (device->background_count) tr_wait(&device->background_ended, &device->mutex);
  tr_unlock(&device->mutex);
}

tr_status_t fuzz_run_graph(const Tensorflow__GraphDef *def, int64_t timeout, tr_tensor_t *out_result) {
  tr_device_t *device = shared_device();
  session_t session = {.def = def};
  session.graph = (tr_graph_t){.arena = &session.arena, .ops = fuzz_ops(), .library = &session.library};
  if (def->version & FUZZ_OPTIMIZED) session.optimizer = tr_optimizer_from_options(NULL);
  session.optimizer.evaluate = tr_kernel_evaluate;
  session.optimizer.context = device;
  session.optimizer.memory = device->memory;
  tr_schedule_options_t schedule = {.policy = def->version & FUZZ_COST_MODEL ? TR_POLICY_COST_MODEL : TR_POLICY_NORMAL};
  tr_plan_options_t *options = &session.options;
  *options = (tr_plan_options_t){
      .device = device, .stateful_kernels = &session.stateful_kernels, .schedule = tr_schedule_with_defaults(schedule)};
  fuzz_require(tr_resources_create(DEVICE_NAME, "worker", &options->resources));
  tr_functions_t *functions;
  fuzz_require(tr_functions_create(fuzz_ops(), &session.optimizer, options, &functions));
  options->functions = functions;

  tr_thread_set_kind(TR_THREAD_NETWORK);
  tr_status_t status = run_steps(&session, timeout, out_result);
  tr_kernel_cache_deinit(&session.stateful_kernels);
  tr_functions_close(functions);
  tr_resources_destroy(options->resources);
  await_background(device);
  tr_thread_set_kind(TR_THREAD_OTHER);
  tr_arena_deinit(&session.arena);
  return status;
}
