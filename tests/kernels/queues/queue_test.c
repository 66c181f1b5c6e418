#include "kernels/queues/queue.h"

#include <sched.h>

#include "tests/kernels/queues/rig.h"

#define NO_OPERAND ((tr_tensor_t){0})

static void cancelled_dequeue_finishes_once_and_takes_nothing(TR_UNUSED void **state) {
  rig_t rig;
  rig_init(&rig, "FIFOQueueV2", 2, 0);
  run_t dequeue = {0};
  run_start(&rig, &dequeue, "QueueDequeueV2", NO_OPERAND);
  assert_int_equal(dequeue.done_count, 0);
  run_cancel(&dequeue);
  enqueue_now(&rig, 7, 1);
  expect_code(&dequeue, TR_DEADLINE_EXCEEDED);
  expect_contents(&rig, 7, 1);
  rig_deinit(&rig);
}

static void dequeue_of_a_step_that_is_already_cancelled_takes_nothing(TR_UNUSED void **state) {
  rig_t rig;
  rig_init(&rig, "FIFOQueueV2", 2, 0);
  enqueue_now(&rig, 7, 1);
  run_t dequeue = {0};
  run_cancel(&dequeue);
  run_start(&rig, &dequeue, "QueueDequeueV2", NO_OPERAND);
  expect_code(&dequeue, TR_DEADLINE_EXCEEDED);
  expect_contents(&rig, 7, 1);
  rig_deinit(&rig);
}

static void cancelled_batch_leaves_its_elements_in_order_past_the_capacity(TR_UNUSED void **state) {
  rig_t rig;
  rig_init(&rig, "FIFOQueueV2", 2, 0);
  run_t batch = {0}, late = {0};
  start_dequeue_many(&rig, &batch, 10);
  enqueue_now(&rig, 0, 7);
  assert_int_equal(size_now(&rig), 0);
  run_cancel(&batch);
  expect_code(&batch, TR_DEADLINE_EXCEEDED);
  start_enqueue_many(&rig, &late, 7, 1);
  assert_int_equal(late.done_count, 0);
  expect_contents(&rig, 0, 7);
  expect_code(&late, TR_CODE_OK);
  expect_contents(&rig, 7, 1);
  rig_deinit(&rig);
}

static void elements_of_a_cancelled_batch_skip_its_own_step_and_reach_the_next(TR_UNUSED void **state) {
  rig_t rig;
  rig_init(&rig, "FIFOQueueV2", 2, 0);
  run_t batch = {0}, sibling = {.shared_cancel = &batch.cancel}, other = {0};
  start_dequeue_many(&rig, &batch, 5);
  start_dequeue_many(&rig, &sibling, 1);
  start_dequeue_many(&rig, &other, 2);
  enqueue_now(&rig, 0, 3);
  assert_int_equal(sibling.done_count + other.done_count, 0);
  run_cancel(&batch);
  expect_code(&sibling, TR_DEADLINE_EXCEEDED);
  expect_code(&batch, TR_DEADLINE_EXCEEDED);
  expect_elements(&other, 0, 2);
  expect_contents(&rig, 2, 1);
  rig_deinit(&rig);
}

static void cancelling_a_later_dequeue_leaves_the_claim_of_the_first(TR_UNUSED void **state) {
  rig_t rig;
  rig_init(&rig, "FIFOQueueV2", 2, 0);
  run_t first = {0}, second = {0};
  start_dequeue_many(&rig, &first, 5);
  start_dequeue_many(&rig, &second, 1);
  enqueue_now(&rig, 0, 4);
  run_cancel(&second);
  expect_code(&second, TR_DEADLINE_EXCEEDED);
  enqueue_now(&rig, 4, 2);
  expect_elements(&first, 0, 5);
  expect_contents(&rig, 5, 1);
  rig_deinit(&rig);
}

static void cancelled_enqueue_adds_nothing_more_and_lets_the_next_through(TR_UNUSED void **state) {
  rig_t rig;
  rig_init(&rig, "FIFOQueueV2", 2, 0);
  run_t first = {0}, second = {0};
  start_enqueue_many(&rig, &first, 0, 5);
  start_enqueue_many(&rig, &second, 9, 1);
  run_cancel(&first);
  expect_code(&first, TR_DEADLINE_EXCEEDED);
  expect_contents(&rig, 0, 2);
  expect_code(&second, TR_CODE_OK);
  expect_contents(&rig, 9, 1);
  rig_deinit(&rig);
}

static void closing_fails_a_batch_and_gives_its_elements_to_one_that_takes_fewer(TR_UNUSED void **state) {
  rig_t rig;
  rig_init(&rig, "FIFOQueueV2", 2, 0);
  run_t whole = {0}, fewer = {0}, single = {0};
  start_dequeue_many(&rig, &whole, 5);
  run_start(&rig, &fewer, "QueueDequeueUpToV2", tr_tensor_scalar(TR_INT32, &(int32_t){5}));
  run_start(&rig, &single, "QueueDequeueV2", NO_OPERAND);
  enqueue_now(&rig, 0, 3);
  close_now(&rig, false);
  expect_code(&whole, TR_OUT_OF_RANGE);
  expect_elements(&fewer, 0, 3);
  expect_code(&single, TR_OUT_OF_RANGE);
  rig_deinit(&rig);
}

static void plain_close_waits_for_pending_enqueues(TR_UNUSED void **state) {
  rig_t rig;
  rig_init(&rig, "FIFOQueueV2", 2, 0);
  run_t pending = {0}, closing = {0}, late = {0};
  start_enqueue_many(&rig, &pending, 0, 3);
  run_start(&rig, &closing, "QueueCloseV2", NO_OPERAND);
  start_enqueue_many(&rig, &late, 3, 1);
  assert_int_equal(closing.done_count, 0);
  expect_contents(&rig, 0, 2);
  expect_code(&pending, TR_CODE_OK);
  expect_code(&closing, TR_CODE_OK);
  expect_code(&late, TR_CANCELLED);
  expect_contents(&rig, 2, 1);
  rig_deinit(&rig);
}

static void cancelling_close_fails_pending_enqueues(TR_UNUSED void **state) {
  rig_t rig;
  rig_init(&rig, "FIFOQueueV2", 2, 0);
  run_t pending = {0};
  start_enqueue_many(&rig, &pending, 0, 3);
  close_now(&rig, true);
  expect_code(&pending, TR_CANCELLED);
  expect_contents(&rig, 0, 2);
  rig_deinit(&rig);
}

static void unbounded_queue_of_scalars_stops_at_the_memory_limit(TR_UNUSED void **state) {
  rig_t rig;
  rig_init(&rig, "FIFOQueueV2", -1, 1 << 16);
  run_t flood = {0}, dequeue = {0};
  start_enqueue_many(&rig, &flood, 0, 10000);
  expect_code(&flood, TR_RESOURCE_EXHAUSTED);
  assert_in_range(size_now(&rig), 100, (1 << 16) / sizeof(tr_tensor_t));
  run_start(&rig, &dequeue, "QueueDequeueV2", NO_OPERAND);
  expect_elements(&dequeue, 0, 1);
  rig_deinit(&rig);
}

static void batch_that_finds_no_memory_takes_nothing(TR_UNUSED void **state) {
  rig_t rig;
  rig_init(&rig, "FIFOQueueV2", -1, 0);
  enqueue_now(&rig, 0, 20);
  for (long allowed = 0;; allowed++) {
    run_t batch = {0};
    test_fail_allocation_after(allowed);
    start_dequeue_many(&rig, &batch, 20);
    bool has_failed = test_allocation_has_failed();
    test_fail_allocation_after(-1);
    if (!has_failed) {
      expect_elements(&batch, 0, 20);
      break;
    }
    expect_code(&batch, TR_RESOURCE_EXHAUSTED);
    assert_int_equal(size_now(&rig), 20);
  }
  rig_deinit(&rig);
}

static void pass_to_call(tr_waiting_op_t *op, tr_status_t status) {
  if (!status) tr_tuple_unpack(((tr_dequeue_t *)op)->taken, op->call->outputs);
  op->call->done(op->call, status);
}

static void start_borrower(tr_call_t *call) {
  tr_queue_dequeue(call, 0, *(const tr_dtype_t *)call->def->data, call->scratch, pass_to_call);
}

static void another_kernel_can_wait_for_an_element_of_its_dtype(TR_UNUSED void **state) {
  rig_t rig;
  rig_init(&rig, "FIFOQueueV2", 2, 0);
  const tr_kernel_def_t kernels[] = {
      {"Right(queue: resource) -> (x: int64)", &(tr_dtype_t){TR_INT64}, .start = start_borrower},
      {"Wrong(queue: resource) -> (x: string)", &(tr_dtype_t){TR_STRING}, .start = start_borrower},
      {0},
  };
  assert_ok(tr_ops_add_kernels(&rig.ops, kernels));
  run_t right = {0}, wrong = {0};
  run_start(&rig, &wrong, "Wrong", NO_OPERAND);
  expect_code(&wrong, TR_INVALID_ARGUMENT);
  run_start(&rig, &right, "Right", NO_OPERAND);
  enqueue_now(&rig, 4, 1);
  expect_elements(&right, 4, 1);
  rig_deinit(&rig);
}

enum { RACE_ROUNDS = 600 };

typedef struct {
  _Atomic(run_t *) victim;
  atomic_int finished_rounds;
} race_t;

static void *cancel_each_victim(void *context) {
  race_t *race = context;
  for (int round = 0; round < RACE_ROUNDS; round++) {
    run_t *victim;
    while (!(victim = atomic_exchange(&race->victim, NULL))) sched_yield();
    run_cancel(victim);
    race->finished_rounds++;
  }
  return NULL;
}

// The cancel may come before the dequeue starts, while it waits, or as the last element arrives.
static void racing_cancel_either_takes_the_whole_batch_or_nothing(TR_UNUSED void **state) {
  rig_t rig;
  rig_init(&rig, "FIFOQueueV2", 3, 0);
  race_t race = {0};
  pthread_t canceller;
  assert_int_equal(pthread_create(&canceller, NULL, cancel_each_victim, &race), 0);
  for (int round = 0; round < RACE_ROUNDS; round++) {
    run_t batch = {0};
    if (round % 3 == 0) race.victim = &batch;
    start_dequeue_many(&rig, &batch, 3);
    if (round % 3 == 1) race.victim = &batch;
    enqueue_now(&rig, round, 2);
    if (round % 3 == 2) race.victim = &batch;
    enqueue_now(&rig, round + 2, 1);
    while (race.finished_rounds == round) sched_yield();
    bool has_won = batch.code == TR_CODE_OK;
    if (has_won) {
      expect_elements(&batch, round, 3);
    } else {
      expect_code(&batch, TR_DEADLINE_EXCEEDED);
    }
    expect_contents(&rig, round, has_won ? 0 : 3);
  }
  pthread_join(canceller, NULL);
  rig_deinit(&rig);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(cancelled_dequeue_finishes_once_and_takes_nothing),
      leak_checked_test(dequeue_of_a_step_that_is_already_cancelled_takes_nothing),
      leak_checked_test(cancelled_batch_leaves_its_elements_in_order_past_the_capacity),
      leak_checked_test(elements_of_a_cancelled_batch_skip_its_own_step_and_reach_the_next),
      leak_checked_test(cancelling_a_later_dequeue_leaves_the_claim_of_the_first),
      leak_checked_test(cancelled_enqueue_adds_nothing_more_and_lets_the_next_through),
      leak_checked_test(closing_fails_a_batch_and_gives_its_elements_to_one_that_takes_fewer),
      leak_checked_test(plain_close_waits_for_pending_enqueues),
      leak_checked_test(cancelling_close_fails_pending_enqueues),
      leak_checked_test(unbounded_queue_of_scalars_stops_at_the_memory_limit),
      leak_checked_test(batch_that_finds_no_memory_takes_nothing),
      leak_checked_test(another_kernel_can_wait_for_an_element_of_its_dtype),
      leak_checked_test(racing_cancel_either_takes_the_whole_batch_or_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
