#include <fenv.h>
#include <float.h>
#include <stdatomic.h>

#include "base/shard.h"
#include "tests/support/gate.h"
#include "tests/support/support.h"

enum { JOB_COUNT = 1000 };

typedef struct {
  tr_streams_t *streams;
  test_gate_t gate;
  int order[JOB_COUNT];
  atomic_int done_count;
  float half_of_smallest;
  int rounding;
  size_t stack_size;
} log_t;

typedef struct {
  tr_work_t work;
  log_t *log;
  int number;
} job_t;

static job_t *job_of(tr_work_t *work) { return TR_CONTAINER_OF(work, job_t, work); }

static tr_stream_t *start(log_t *log, int count, size_t stack_size) {
  assert_ok(tr_streams_create((tr_streams_options_t){"test", count, .stack_size = stack_size}, &log->streams));
  return tr_streams_at(log->streams, 0);
}

static void note_number(tr_work_t *work) {
  job_of(work)->log->order[job_of(work)->log->done_count++] = job_of(work)->number;
}

static void wait_at_gate(tr_work_t *work) { test_gate_wait(&job_of(work)->log->gate); }

static void open_gate(tr_work_t *work) { test_gate_open(&job_of(work)->log->gate); }

static void a_stream_runs_its_queue_in_order(TR_UNUSED void **state) {
  log_t log = {0};
  tr_stream_t *stream = start(&log, 3, 0);
  job_t jobs[JOB_COUNT];
  for (int i = 0; i < JOB_COUNT; i++) {
    jobs[i] = (job_t){{.run = note_number}, &log, i};
    tr_stream_enqueue(stream, &jobs[i].work);
  }
  assert_ok(tr_stream_block_until_done(stream, TR_NEVER));
  assert_int_equal(log.done_count, JOB_COUNT);
  for (int i = 0; i < JOB_COUNT; i++) assert_int_equal(log.order[i], i);
  tr_streams_destroy(log.streams);
}

static void report_number(tr_work_t *work) {
  tr_stream_report(tr_stream_current(), tr_error(TR_INTERNAL, "job %d", job_of(work)->number));
  note_number(work);
}

static void the_first_error_is_kept_until_it_is_returned(TR_UNUSED void **state) {
  log_t log = {0};
  tr_stream_t *stream = start(&log, 1, 0);
  job_t jobs[] = {{{.run = report_number}, &log, 1}, {{.run = report_number}, &log, 2}};
  for (size_t i = 0; i < TR_COUNT_OF(jobs); i++) tr_stream_enqueue(stream, &jobs[i].work);
  assert_fails(tr_stream_block_until_done(stream, TR_NEVER), TR_INTERNAL, "job 1");
  assert_int_equal(log.done_count, 2);
  assert_ok(tr_stream_kept_error(stream));
  assert_ok(tr_stream_block_until_done(stream, TR_NEVER));
  tr_streams_destroy(log.streams);
}

static void an_idle_stream_is_done_even_after_the_deadline(TR_UNUSED void **state) {
  log_t log = {0};
  tr_stream_t *stream = start(&log, 1, 0);
  assert_ok(tr_stream_block_until_done(stream, 0));
  tr_stream_report(stream, tr_error(TR_INTERNAL, "kept"));
  assert_fails(tr_stream_kept_error(stream), TR_INTERNAL, "kept");
  assert_fails(tr_stream_block_until_done(stream, 0), TR_INTERNAL, "kept");
  tr_streams_destroy(log.streams);
}

static void a_wait_that_expires_leaves_the_work_and_the_error(TR_UNUSED void **state) {
  log_t log = {0};
  tr_stream_t *stream = start(&log, 1, 0);
  job_t jobs[] = {{{.run = report_number}, &log, 1}, {{.run = wait_at_gate}, &log, 0}, {{.run = note_number}, &log, 2}};
  for (size_t i = 0; i < TR_COUNT_OF(jobs); i++) tr_stream_enqueue(stream, &jobs[i].work);
  assert_fails(tr_stream_block_until_done(stream, 0), TR_DEADLINE_EXCEEDED, "timeout");
  assert_fails(tr_stream_block_until_done(stream, tr_deadline_after(1, TR_MILLISECOND)), TR_DEADLINE_EXCEEDED, "");
  test_gate_open(&log.gate);
  assert_fails(tr_stream_block_until_done(stream, TR_NEVER), TR_INTERNAL, "job 1");
  assert_int_equal(log.done_count, 2);
  tr_streams_destroy(log.streams);
}

static test_gate_t wait_has_begun;

// A wait first reads the clock when it has noted which work it is for.
static int64_t clock_that_tells_of_the_wait(void) {
  test_gate_open(&wait_has_begun);
  return tr_read_clock(CLOCK_MONOTONIC);
}

static void enqueue_next_job_during_the_wait(tr_work_t *work) {
  test_gate_wait(&wait_has_begun);
  tr_stream_enqueue(tr_stream_current(), &job_of(work)[1].work);
}

static void a_wait_does_not_include_later_work(TR_UNUSED void **state) {
  log_t log = {0};
  tr_clock_replacement = clock_that_tells_of_the_wait;
  tr_stream_t *stream = start(&log, 1, 0);
  job_t jobs[] = {{{.run = enqueue_next_job_during_the_wait}, &log, 0}, {{.run = wait_at_gate}, &log, 0}};
  job_t awaited = {{.run = note_number}, &log, 1};
  tr_stream_enqueue(stream, &jobs[0].work);
  tr_stream_enqueue(stream, &awaited.work);
  tr_status_t status = tr_stream_block_until_done(stream, tr_read_clock(CLOCK_MONOTONIC) + 30 * TR_SECOND);
  test_gate_open(&log.gate);
  tr_streams_destroy(log.streams);
  tr_clock_replacement = NULL;
  assert_ok(status);
}

static void inspect_thread(tr_work_t *work) {
  log_t *log = job_of(work)->log;
  volatile float smallest = FLT_MIN;
  log->half_of_smallest = smallest / 2;
  log->rounding = fegetround();
  pthread_attr_t attributes;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstacksize(&attributes, &log->stack_size);
  pthread_attr_destroy(&attributes);
}

static void inspect_new_stream(log_t *log, size_t stack_size) {
  tr_stream_t *stream = start(log, 1, stack_size);
  job_t job = {{.run = inspect_thread}, log, 0};
  tr_stream_enqueue(stream, &job.work);
  tr_streams_destroy(log->streams);
}

static void a_stream_flushes_denormals_and_rounds_to_nearest(TR_UNUSED void **state) {
  log_t log = {.half_of_smallest = 1};
  fesetround(FE_UPWARD);  // A new thread inherits this.
  inspect_new_stream(&log, 0);
  fesetround(FE_TONEAREST);
  assert_true(log.half_of_smallest == 0);
  assert_int_equal(log.rounding, FE_TONEAREST);
}

static void a_stream_has_the_stack_that_was_asked_for(TR_UNUSED void **state) {
  enum { SIZE = 48 << 20 };
  log_t log = {0};
  inspect_new_stream(&log, SIZE);
  assert_in_range(log.stack_size, SIZE, SIZE + (2 << 20));
}

static void count_down_through_resubmission(tr_work_t *work) {
  job_t *job = job_of(work);
  job->log->done_count++;
  if (--job->number) tr_streams_submit(job->log->streams, work);
}

static void destroying_drains_even_work_that_work_submits(TR_UNUSED void **state) {
  log_t log = {0};
  start(&log, 2, 0);
  job_t job = {{.run = count_down_through_resubmission}, &log, JOB_COUNT};
  tr_streams_submit(log.streams, &job.work);
  tr_streams_destroy(log.streams);
  assert_int_equal(log.done_count, JOB_COUNT);
}

static void unordered_work_does_not_wait_for_a_busy_stream(TR_UNUSED void **state) {
  log_t log = {0};
  tr_stream_t *busy = start(&log, 2, 0);
  job_t jobs[] = {{{.run = wait_at_gate}, &log, 0}, {{.run = open_gate}, &log, 0}};
  tr_stream_enqueue(busy, &jobs[0].work);
  tr_streams_submit(log.streams, &jobs[1].work);
  assert_ok(tr_stream_block_until_done(busy, TR_NEVER));
  tr_streams_destroy(log.streams);
}

static void mark_range(void *context, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; i++) ((int *)context)[i]++;
}

static void shards_cover_each_item_once(TR_UNUSED void **state) {
  log_t log = {0};
  start(&log, 4, 0);
  for (int count = 0; count < 100; count++) {
    int marks[100] = {0};
    tr_streams_shard(log.streams, 4, count, 1e6, mark_range, marks);
    for (int i = 0; i < 100; i++) assert_int_equal(marks[i], i < count);
  }
  tr_streams_destroy(log.streams);
}

typedef struct {
  log_t log;
  test_gate_t stream_is_busy;
  test_gate_t stream_has_joined;
  atomic_int items_left;
  atomic_int items_of_caller;
} late_loop_t;

static void stay_busy(tr_work_t *work) {
  test_gate_open(&TR_CONTAINER_OF(job_of(work)->log, late_loop_t, log)->stream_is_busy);
  wait_at_gate(work);
}

// The caller frees the stream, and then stalls in its first range until the stream has done all the others.
static void stall_the_caller(void *context, int64_t begin, int64_t end) {
  late_loop_t *loop = context;
  bool is_last = atomic_fetch_sub(&loop->items_left, (int)(end - begin)) == end - begin;
  if (is_last) test_gate_open(&loop->stream_has_joined);
  if (tr_stream_current()) return;
  loop->items_of_caller += (int)(end - begin);
  test_gate_open(&loop->log.gate);
  test_gate_wait(&loop->stream_has_joined);
}

static void a_stream_that_becomes_free_takes_over_most_of_a_stalled_loop(TR_UNUSED void **state) {
  late_loop_t loop = {.items_left = 1000};
  job_t job = {{.run = stay_busy}, &loop.log, 0};
  tr_stream_enqueue(start(&loop.log, 1, 0), &job.work);
  test_gate_wait(&loop.stream_is_busy);
  tr_streams_shard(loop.log.streams, 2, 1000, 1e4, stall_the_caller, &loop);
  tr_streams_destroy(loop.log.streams);
  assert_in_range(loop.items_of_caller, 1, 100);
}

static void count_the_job(tr_work_t *work) { job_of(work)->log->done_count++; }

static void submit_next_job(tr_work_t *work) {
  tr_streams_submit(job_of(work)->log->streams, &job_of(work)[1].work);
  count_the_job(work);
}

static void many_streams_run_all_that_is_submitted_before_a_drain_ends(TR_UNUSED void **state) {
  log_t log = {0};
  start(&log, 70, 1 << 20);
  job_t jobs[JOB_COUNT];
  for (int count = 2; count <= JOB_COUNT; count *= 2) {
    log.done_count = 0;
    for (int i = 0; i < count; i++) jobs[i] = (job_t){{.run = i % 2 ? count_the_job : submit_next_job}, &log, i};
    for (int i = 0; i < count; i += 2) tr_streams_submit(log.streams, &jobs[i].work);
    tr_streams_drain(log.streams);
    assert_int_equal(log.done_count, count);
  }
  tr_streams_destroy(log.streams);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_stream_runs_its_queue_in_order),
      leak_checked_test(the_first_error_is_kept_until_it_is_returned),
      leak_checked_test(an_idle_stream_is_done_even_after_the_deadline),
      leak_checked_test(a_wait_that_expires_leaves_the_work_and_the_error),
      leak_checked_test(a_wait_does_not_include_later_work),
      leak_checked_test(a_stream_flushes_denormals_and_rounds_to_nearest),
      leak_checked_test(a_stream_has_the_stack_that_was_asked_for),
      leak_checked_test(destroying_drains_even_work_that_work_submits),
      leak_checked_test(unordered_work_does_not_wait_for_a_busy_stream),
      leak_checked_test(shards_cover_each_item_once),
      leak_checked_test(a_stream_that_becomes_free_takes_over_most_of_a_stalled_loop),
      leak_checked_test(many_streams_run_all_that_is_submitted_before_a_drain_ends),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
