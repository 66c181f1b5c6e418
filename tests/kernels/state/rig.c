#include "tests/kernels/state/rig.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "graph/graph_def.h"
#include "graph/passes/prune.h"
#include "kernels/array/family.h"
#include "kernels/indexing/family.h"
#include "kernels/io/family.h"
#include "kernels/saving/family.h"
#include "kernels/state/family.h"
#include "kernels/tables/family.h"
#include "kernels/training/family.h"
#include "tests/support/graphs.h"

void rig_init(rig_t *rig, int stream_count) {
  *rig = (rig_t){0};
  assert_ok(tr_env_init(&rig->env));
  assert_ok(tr_device_create(&rig->env, (tr_device_options_t){.stream_count = stream_count}, &rig->device));
  assert_ok(tr_resources_create("/here", "localhost", &rig->resources));
  assert_ok(tr_ops_add_builtins(&rig->ops));
  const tr_kernel_def_t *const *families[] = {tr_array_family,    tr_indexing_family, tr_state_family, tr_tables_family,
                                              tr_training_family, tr_io_family,       tr_saving_family};
  for (size_t i = 0; i < TR_COUNT_OF(families); i++) {
    for (int table = 0; families[i][table]; table++) assert_ok(tr_ops_add_kernels(&rig->ops, families[i][table]));
  }
}

void rig_deinit(rig_t *rig) {
  tr_device_drain(rig->device);
  for (int i = 0; i < rig->plan_count; i++) {
    tr_plan_destroy(rig->plans[i]);
    tr_kernel_cache_deinit(&rig->caches[i]);
  }
  tr_resources_destroy(rig->resources);
  assert_int_equal(tr_memory_in_use(rig->device->memory), 0);
  tr_device_destroy(rig->device);
  tr_env_deinit(&rig->env);
  tr_ops_deinit(&rig->ops);
}

tr_plan_t *rig_compile(rig_t *rig, const char *format, ...) {
  char text[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  tr_arena_t arena = {0};
  tr_graph_t graph = {.arena = &arena, .ops = &rig->ops};
  assert_ok(tr_graph_import(&graph, &(tr_index_t){0}, test_graph_def(&arena, text)));
  for (int32_t id = 0; id < graph.nodes.count; id++) TR_PUSH(&arena, &graph.roots, id);
  assert_ok(tr_graph_prune(&graph));
  int index = rig->plan_count++;
  assert(index < MAX_PLANS);
  tr_plan_options_t options = {
      .device = rig->device, .resources = rig->resources, .stateful_kernels = &rig->caches[index]};
  assert_ok(tr_plan_compile(&graph, &options, &rig->plans[index]));
  tr_arena_deinit(&arena);
  return rig->plans[index];
}

static void fail_step(tr_context_t *context, tr_status_t status) { tr_cancel_fire(context->cancel, status); }

static void finish_step(tr_context_t *context) {
  step_t *step = TR_CONTAINER_OF(context, step_t, context);
  step->has_finished = true;
  test_gate_open(&step->finished);
}

void step_start(rig_t *rig, step_t *step, tr_plan_t *plan, const tr_tensor_t *args, int arg_count) {
  *step = (step_t){.context = {.device = rig->device,
                               .device_name = "/here",
                               .resources = rig->resources,
                               .cancel = &step->cancel,
                               .max_shard_threads = tr_streams_count(rig->device->streams),
                               .fail = fail_step,
                               .finish = finish_step}};
  tr_plan_run(plan, &(tr_run_t){.context = &step->context,
                                .rendezvous = &step->rendezvous,
                                .args = args,
                                .arg_count = arg_count,
                                .results = &step->result,
                                .result_count = 1});
  tr_run_deferred();
}

tr_status_t step_await(step_t *step, tr_tensor_t *out_result) {
  test_gate_wait(&step->finished);
  tr_status_t status = tr_cancel_reason(&step->cancel);
  tr_cancel_deinit(&step->cancel);
  if (out_result) tr_tensor_move(&step->result, out_result);
  tr_tensor_release(&step->result);
  return status;
}

tr_status_t rig_run(rig_t *rig, tr_plan_t *plan, const tr_tensor_t *args, int arg_count, tr_tensor_t *out_result) {
  step_t step;
  step_start(rig, &step, plan, args, arg_count);
  return step_await(&step, out_result);
}

// These are also called on threads where cmocka cannot fail a test.
static tr_tensor_t create(tr_memory_t *memory, tr_dtype_t dtype, tr_shape_t shape) {
  tr_tensor_t tensor;
  if (tr_tensor_create(memory, dtype, shape, &tensor)) abort();
  return tensor;
}

tr_tensor_t filled(rig_t *rig, tr_shape_t shape, float value) {
  tr_tensor_t tensor = create(rig->device->memory, TR_FLOAT, shape);
  for (float *at = tr_tensor_data(&tensor), *end = at + tensor.count; at < end; at++) *at = value;
  return tensor;
}

tr_tensor_t counting(int64_t first, int64_t count) {
  tr_tensor_t tensor = create(NULL, TR_INT64, TR_SHAPE(count));
  for (int64_t i = 0; i < count; i++) ((int64_t *)tr_tensor_data(&tensor))[i] = first + i;
  return tensor;
}

bool is_filled_with(const tr_tensor_t *tensor, float value) {
  const float *data = tr_tensor_data(tensor);
  return data[0] == value && memcmp(data, data + 1, tr_tensor_bytes(tensor) - sizeof *data) == 0;
}
