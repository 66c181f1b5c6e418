#include "tests/support/fake_clock.h"
#include "tests/support/support.h"

typedef struct {
  tr_timer_t timer;
  tr_timers_t *timers;
  int count;
  int64_t last_time;
} ticker_t;

static void tick(tr_timer_t *timer) {
  ticker_t *ticker = TR_CONTAINER_OF(timer, ticker_t, timer);
  ticker->count++;
  ticker->last_time = tr_now();
  tr_timer_start(ticker->timers, timer, tr_deadline_after(10, TR_SECOND), tick);
}

static void a_replaced_clock_fires_timers_at_their_exact_times(TR_UNUSED void **state) {
  test_clock_install();
  int64_t start = tr_now();
  ticker_t ticker = {0};
  assert_ok(tr_timers_create(&ticker.timers));
  tr_timer_start(ticker.timers, &ticker.timer, start + 10 * TR_SECOND, tick);

  test_clock_advance(ticker.timers, 10 * TR_SECOND - 1);
  assert_int_equal(ticker.count, 0);
  test_clock_advance(ticker.timers, 1);
  assert_int_equal(ticker.count, 1);
  test_clock_advance(ticker.timers, 35 * TR_SECOND);
  assert_int_equal(ticker.count, 4);
  assert_int_equal(ticker.last_time, start + 40 * TR_SECOND);
  assert_int_equal(tr_now(), start + 45 * TR_SECOND);

  tr_timers_destroy(ticker.timers);
  test_clock_remove();
}

int main(void) {
  const struct CMUnitTest tests[] = {leak_checked_test(a_replaced_clock_fires_timers_at_their_exact_times)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
