// The queue of an asynchronous context, with ops that reach no task.
#include "api/eager/op_queue.h"
#include "base/alloc.h"
#include "tests/support/gate.h"
#include "tests/support/support.h"

static struct {
  tr_eager_client_t client;
  tr_op_queue_t *queue;
  test_gate_t gate;
  int run_count;
} f;

static tr_status_t succeed(TR_UNUSED tr_eager_op_t *op) {
  f.run_count++;
  return TR_OK;
}

static tr_status_t wait_at_gate(tr_eager_op_t *op) {
  test_gate_wait(&f.gate);
  return succeed(op);
}

static tr_status_t fail_with_number(TR_UNUSED tr_eager_op_t *op) {
  return tr_error(TR_INTERNAL, "op %d", ++f.run_count);
}

// The op has one output, or none if `out_handle` is NULL.
static tr_status_t push(tr_status_t (*run)(tr_eager_op_t *op), int64_t deadline, tryst_handle_t **out_handle) {
  TR_AUTO_EAGER_OP *op = TR_NEW(tr_eager_op_t);
  *op = (tr_eager_op_t){.client = &f.client, .deadline = deadline, .run = run};
  TR_TRY(tr_eager_op_add_outputs(op, &(tr_type_t){TR_INT32}, out_handle != NULL));
  return tr_op_queue_push(f.queue, &op, out_handle);
}

static tr_status_t run_with_output(tr_status_t (*run)(tr_eager_op_t *op)) {
  TR_AUTO(handle) *output = NULL;
  assert_ok(push(run, TR_NEVER, &output));
  return tryst_handle_wait(output, TRYST_FOREVER);
}

static int start(void **state) {
  test_track_allocations(state);
  memset(&f, 0, sizeof f);
  assert_ok(tr_op_queue_create(&f.queue));
  return 0;
}

static int stop(void **state) {
  test_gate_open(&f.gate);
  tr_op_queue_destroy(f.queue);
  tr_cancel_deinit(&f.client.closing);
  return test_check_for_leaks(state);
}

static void a_full_queue_holds_the_program_back(TR_UNUSED void **state) {
  for (int i = 0; i < TR_MAX_QUEUED_OPS; i++) assert_ok(push(wait_at_gate, 0, NULL));
  assert_fails(push(succeed, 0, NULL), TR_DEADLINE_EXCEEDED, "earlier ops");
  test_gate_open(&f.gate);
  assert_ok(push(succeed, TR_NEVER, NULL));
  assert_ok(tr_op_queue_wait(f.queue, TR_NEVER));
  assert_int_equal(f.run_count, TR_MAX_QUEUED_OPS + 1);
}

static void a_failed_op_with_an_output_stops_no_other(TR_UNUSED void **state) {
  assert_fails(run_with_output(fail_with_number), TR_INTERNAL, "op 1");
  assert_fails(run_with_output(fail_with_number), TR_INTERNAL, "op 2");
  assert_ok(run_with_output(succeed));
  assert_fails(tr_op_queue_wait(f.queue, TR_NEVER), TR_INTERNAL, "op 1");
  assert_ok(tr_op_queue_wait(f.queue, TR_NEVER));
}

static void a_failed_op_without_outputs_fails_later_ops_until_a_wait_ends(TR_UNUSED void **state) {
  assert_ok(push(wait_at_gate, TR_NEVER, NULL));
  assert_ok(push(fail_with_number, TR_NEVER, NULL));
  assert_fails(tr_op_queue_wait(f.queue, 0), TR_DEADLINE_EXCEEDED, "timeout");
  test_gate_open(&f.gate);
  assert_fails(run_with_output(succeed), TR_INTERNAL, "op 2");
  assert_fails(run_with_output(succeed), TR_INTERNAL, "op 2");
  assert_fails(tr_op_queue_wait(f.queue, TR_NEVER), TR_INTERNAL, "op 2");
  assert_fails(run_with_output(fail_with_number), TR_INTERNAL, "op 3");
  assert_ok(run_with_output(succeed));
}

static void a_wait_does_not_time_out_once_the_last_output_is_ready(TR_UNUSED void **state) {
  for (int i = 0; i < 200; i++) {
    assert_fails(run_with_output(fail_with_number), TR_INTERNAL, "op");
    assert_fails(tr_op_queue_wait(f.queue, 0), TR_INTERNAL, "op");
  }
}

static void ops_do_not_run_once_the_context_is_closing(TR_UNUSED void **state) {
  tr_cancel_fire(&f.client.closing, tr_error(TR_CANCELLED, "destroyed"));
  assert_fails(run_with_output(succeed), TR_CANCELLED, "destroyed");
  assert_int_equal(f.run_count, 0);
}

int main(void) {
#define with_queue(test) cmocka_unit_test_setup_teardown(test, start, stop)
  const struct CMUnitTest tests[] = {
      with_queue(a_full_queue_holds_the_program_back),
      with_queue(a_failed_op_with_an_output_stops_no_other),
      with_queue(a_failed_op_without_outputs_fails_later_ops_until_a_wait_ends),
      with_queue(a_wait_does_not_time_out_once_the_last_output_is_ready),
      with_queue(ops_do_not_run_once_the_context_is_closing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
