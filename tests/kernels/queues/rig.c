#include "tests/kernels/queues/rig.h"

#include "base/alloc.h"
#include "kernels/queues/family.h"

static tr_env_t env;

static void record(tr_call_t *call, tr_status_t status) {
  run_t *run = TR_CONTAINER_OF(call, run_t, call);
  run->code = tr_status_code(status);
  tr_status_free(status);
  run->done_count++;
}

static tr_status_t create_kernel(rig_t *rig, run_t *run, const tr_op_t *op) {
  Tensorflow__TensorShapeProto scalar = TENSORFLOW__TENSOR_SHAPE_PROTO__INIT, *shapes[] = {&scalar};
  tr_attr_list_t lists = {.n_type = 1, .type = &(Tensorflow__DataType){(int)TR_INT64}, .n_shape = 1, .shape = shapes};
  tr_attr_entry_t *attrs[] = {
      &(tr_attr_entry_t){.key = "component_types",
                         .value = &(tr_attr_t){.value_case = TR_ATTR_KIND(LIST), .list = &lists}},
      &(tr_attr_entry_t){.key = "shapes", .value = &(tr_attr_t){.value_case = TR_ATTR_KIND(LIST), .list = &lists}},
      &(tr_attr_entry_t){.key = "capacity", .value = &(tr_attr_t){.i = rig->capacity}},
      &(tr_attr_entry_t){.key = "cancel_pending_enqueues", .value = &(tr_attr_t){.b = run->cancels_pending_enqueues}},
  };
  tr_node_t node = {.name = "node", .op_name = op->name, .op = op, .attrs = {attrs, TR_COUNT_OF(attrs)}};
  const tr_kernel_def_t *def = op->kernel;
  run->call.state = tr_alloc_array(1, def->state_size);
  if (!run->call.state) return tr_out_of_memory();
  tr_setup_t setup = {.node = &node, .def = def, .device = rig->device, .resources = rig->resources};
  return def->create ? def->create(&setup, run->call.state) : TR_OK;
}

void run_start(rig_t *rig, run_t *run, const char *op_name, tr_tensor_t operand) {
  const tr_op_t *op = tr_ops_find(&rig->ops, op_name);
  const tr_kernel_def_t *def = op->kernel;
  run->context.device = rig->device;
  run->context.resources = rig->resources;
  run->context.cancel = run->shared_cancel ? run->shared_cancel : &run->cancel;
  run->context.max_shard_threads = 1;
  tr_tensor_share(&rig->handle, &run->inputs[0]);
  run->inputs[1] = operand;
  run->call = (tr_call_t){run->inputs,
                          &run->output,
                          op->inputs.count,
                          op->outputs.count,
                          .def = def,
                          .context = &run->context,
                          .scratch = run->scratch,
                          .done = record};
  tr_status_t status = def->scratch_size <= sizeof run->scratch ? create_kernel(rig, run, op) : tr_out_of_memory();
  if (status || def->compute) {
    record(&run->call, status ? status : def->compute(&run->call));
  } else {
    def->start(&run->call);
  }
}

void run_cancel(run_t *run) { tr_cancel_fire(&run->cancel, tr_error(TR_DEADLINE_EXCEEDED, "too late")); }

void run_deinit(run_t *run) {
  if (run->call.state && run->call.def->destroy) run->call.def->destroy(run->call.state);
  tr_free(run->call.state);
  tr_tensor_release(&run->inputs[0]);
  tr_tensor_release(&run->inputs[1]);
  tr_tensor_release(&run->output);
  tr_cancel_deinit(&run->cancel);
}

void rig_init(rig_t *rig, const char *queue_op, int64_t capacity, size_t memory_limit) {
  *rig = (rig_t){.capacity = capacity};
  assert_ok(tr_ops_add_kernels(&rig->ops, tr_queue_kernels));
  assert_ok(tr_env_init(&env));
  assert_ok(
      tr_device_create(&env, (tr_device_options_t){.stream_count = 1, .memory_limit = memory_limit}, &rig->device));
  assert_ok(tr_resources_create("/device:CPU:0", "localhost", &rig->resources));
  run_t run = {0};
  run_start(rig, &run, queue_op, (tr_tensor_t){0});
  tr_tensor_move(&run.output, &rig->handle);
  expect_code(&run, TR_CODE_OK);
}

void rig_deinit(rig_t *rig) {
  tr_tensor_release(&rig->handle);
  tr_resources_destroy(rig->resources);
  assert_int_equal(tr_memory_in_use(rig->device->memory), 0);
  tr_device_destroy(rig->device);
  tr_env_deinit(&env);
  tr_ops_deinit(&rig->ops);
}

void start_enqueue_many(rig_t *rig, run_t *run, int64_t first, int64_t count) {
  tr_tensor_t batch;
  assert_ok(tr_tensor_create(NULL, TR_INT64, TR_SHAPE(count), &batch));
  for (int64_t i = 0; i < count; i++) ((int64_t *)tr_tensor_data(&batch))[i] = first + i;
  run_start(rig, run, "QueueEnqueueManyV2", batch);
}

void start_dequeue_many(rig_t *rig, run_t *run, int32_t count) {
  run_start(rig, run, "QueueDequeueManyV2", tr_tensor_scalar(TR_INT32, &count));
}

void enqueue_now(rig_t *rig, int64_t first, int64_t count) {
  run_t run = {0};
  start_enqueue_many(rig, &run, first, count);
  expect_code(&run, TR_CODE_OK);
}

void close_now(rig_t *rig, bool cancels_pending_enqueues) {
  run_t run = {.cancels_pending_enqueues = cancels_pending_enqueues};
  run_start(rig, &run, "QueueCloseV2", (tr_tensor_t){0});
  expect_code(&run, TR_CODE_OK);
}

int64_t size_now(rig_t *rig) {
  run_t run = {0};
  run_start(rig, &run, "QueueSizeV2", (tr_tensor_t){0});
  int64_t size = tr_tensor_int(&run.output, 0);
  expect_code(&run, TR_CODE_OK);
  return size;
}

void expect_code(run_t *run, tr_code_t code) {
  assert_int_equal(run->done_count, 1);
  assert_int_equal(run->code, code);
  run_deinit(run);
}

void expect_elements(run_t *run, int64_t first, int64_t count) {
  assert_int_equal(run->output.count, count);
  for (int64_t i = 0; i < count; i++) assert_int_equal(tr_tensor_int(&run->output, i), first + i);
  expect_code(run, TR_CODE_OK);
}

void expect_contents(rig_t *rig, int64_t first, int32_t count) {
  assert_int_equal(size_now(rig), count);
  run_t run = {0};
  start_dequeue_many(rig, &run, count);
  expect_elements(&run, first, count);
}
