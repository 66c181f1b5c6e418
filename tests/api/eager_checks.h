// A context on a cluster of real processes, for tests that are declared with eager_test. It destroys their handles.
#pragma once

#include "tests/api/checks.h"
#include "tests/cluster/faults.h"

#define LOCAL "/job:localhost/replica:0/task:0/device:CPU:0"
#define PS "/job:ps/replica:0/task:0/device:CPU:0"
#define WORKER "/job:worker/replica:0/task:1/device:CPU:0"

enum { MAX_HANDLES = 64, MAX_OPTIONS = 8 };

static struct {
  test_cluster_t cluster;
  tryst_context_t *context;
  tryst_handle_t *handles[MAX_HANDLES];
  int handle_count;
} eager;

static inline void close_context(void) {
  while (eager.handle_count) tryst_handle_destroy(eager.handles[--eager.handle_count]);
  tryst_context_destroy(TR_TAKE(eager.context));
}

static inline int clean_up_eager(void **state) {
  close_context();
  eager.cluster = (test_cluster_t){0};
  return clean_up_faults(state);
}

#define eager_test(test) cmocka_unit_test_teardown(test, clean_up_eager)

// Replaces the context, and starts the cluster if there is none.
static inline void open_context(tryst_list_t options) {
  close_context();
  if (!eager.cluster.spec) eager.cluster = test_cluster_start(NULL);
  const char *all[MAX_OPTIONS] = {test_format("cluster=%s", eager.cluster.spec)};
  for (size_t i = 0; i < tr_list_length(options); i++) all[i + 1] = options[i];
  assert_ok(tryst_context_create(all, TIMEOUT_MS, &eager.context));
}

static inline tryst_handle_t **new_handle(void) {
  assert_true(eager.handle_count < MAX_HANDLES);
  eager.handles[eager.handle_count] = NULL;
  return &eager.handles[eager.handle_count++];
}

static inline tryst_handle_t *put(tryst_dtype_t dtype, const char *literal, const char *device) {
  TR_AUTO(array) *value = array_of(dtype, literal);
  tryst_handle_t **handle = new_handle();
  assert_ok(tryst_handle_create(eager.context, value, device, TIMEOUT_MS, handle));
  return *handle;
}

typedef struct {
  const char *op;
  tryst_handle_t *inputs[4];
  const char *attrs[4];
  const char *device;
  bool has_no_output;
} op_t;

static inline tr_status_t try_op(op_t op, tryst_handle_t **out_output) {
  size_t input_count = 0;
  while (op.inputs[input_count]) input_count++;
  return tryst_context_execute(eager.context, op.op, op.inputs, input_count, op.attrs, op.device, TIMEOUT_MS,
                               out_output, !op.has_no_output);
}

static inline tryst_handle_t *run_op(op_t op) {
  tryst_handle_t **output = new_handle();
  assert_ok(try_op(op, output));
  return *output;
}

#define TRY_OP(...) try_op((op_t){.op = __VA_ARGS__}, new_handle())
#define OP(...) run_op((op_t){.op = __VA_ARGS__})

static inline void assert_holds(const tryst_handle_t *handle, const char *literal, const char *device) {
  tryst_array_t *value;
  assert_ok(tryst_handle_read(handle, TIMEOUT_MS, &value));
  assert_array(value, literal);
  assert_string_equal(tryst_handle_device(handle), device);
}
