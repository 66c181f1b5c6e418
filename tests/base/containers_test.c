#include "base/clock.h"
#include "base/index.h"
#include "base/recent.h"
#include "base/rope.h"
#include "base/timer.h"
#include "tests/support/gate.h"
#include "tests/support/support.h"

static void a_table_keeps_its_entries_when_it_cannot_grow(TR_UNUSED void **state) {
  enum { COUNT = 1000 };
  tr_entry_t entries[COUNT];
  tr_table_t table = {0};
  for (uint64_t i = 0; i < COUNT; i++) {
    test_fail_allocation_after(i < COUNT / 2 ? 0 : -1);
    tr_table_insert(&table, &entries[i], i);
  }
  for (uint64_t i = 0; i < COUNT; i += 2) tr_table_remove(&table, &entries[i]);
  for (uint64_t i = 0; i < COUNT; i++) assert_ptr_equal(tr_table_find(&table, i), i % 2 ? &entries[i] : NULL);
  size_t walked = 0;
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&table, entry));) walked++;
  assert_int_equal(walked, COUNT / 2);
  tr_table_deinit(&table);
}

static void recent_ids_are_forgotten_oldest_first(TR_UNUSED void **state) {
  tr_recent_t recent = {.capacity = 3};
  for (uint64_t id = 1; id <= 4; id++) assert_true(tr_recent_add(&recent, id));
  assert_false(tr_recent_add(&recent, 2));
  assert_false(tr_recent_has(&recent, 1));
  tr_recent_deinit(&recent);
}

static tr_status_t fill_index(void *arena) {
  tr_index_t index = {0};
  for (int32_t i = 0; i < 10000; i++) tr_index_add_copy(&index, arena, TR_KEY_OF(i), i);
  for (int32_t i = 0; i < 10000; i++) TR_REQUIRE(tr_index_get(&index, TR_KEY_OF(i)) == i, "%d is lost", i);
  return TR_OK;
}

static void a_guard_turns_any_failed_allocation_into_a_status(TR_UNUSED void **state) {
  for (long count = 0;; count++) {
    TR_AUTO_ARENA arena = {0};
    test_fail_allocation_after(count);
    tr_status_t status = tr_arena_guard(&arena, fill_index, &arena);
    if (!test_allocation_has_failed()) {
      assert_ok(status);
      assert_true(count > 0);
      return;
    }
    assert_fails(status, TR_RESOURCE_EXHAUSTED, "out of memory");
  }
}

static void a_reader_takes_varints_across_pieces(TR_UNUSED void **state) {
  const tr_str_t later[] = {{"", 0}, {"\x80", 1}, {"\x01z", 2}};
  tr_reader_t reader = {{"\x81", 1}, later, 4};
  uint64_t value;
  assert_true(tr_reader_varint(&reader, &value));
  assert_int_equal(value, 1 + (1 << 14));
  char rest[2];
  assert_false(tr_reader_read(&reader, rest, 2));
  assert_true(tr_reader_read(&reader, rest, 1));
  assert_int_equal(rest[0], 'z');
}

enum { TIMER_COUNT = 200 };

typedef struct {
  tr_timer_t timer;
  struct schedule *schedule;
} alarm_t;

typedef struct schedule {
  test_gate_t is_held, may_go, is_done;
  int64_t fired[TIMER_COUNT];
  int fired_count;
} schedule_t;

static schedule_t *schedule_of(tr_timer_t *timer) { return TR_CONTAINER_OF(timer, alarm_t, timer)->schedule; }

static void hold(tr_timer_t *timer) {
  test_gate_open(&schedule_of(timer)->is_held);
  test_gate_wait(&schedule_of(timer)->may_go);
}

static void record(tr_timer_t *timer) {
  schedule_of(timer)->fired[schedule_of(timer)->fired_count++] = timer->deadline;
}

static void conclude(tr_timer_t *timer) { test_gate_open(&schedule_of(timer)->is_done); }

static void timers_fire_in_order_unless_they_are_stopped(TR_UNUSED void **state) {
  tr_timers_t *timers;
  assert_ok(tr_timers_create(&timers));
  schedule_t schedule = {0};
  alarm_t first = {.schedule = &schedule};
  alarm_t last = first;
  alarm_t alarms[TIMER_COUNT];
  tr_timer_start(timers, &first.timer, 0, hold);
  test_gate_wait(&schedule.is_held);
  uint64_t seed = 1;
  for (int i = 0; i < TIMER_COUNT; i++) {
    alarms[i] = (alarm_t){.schedule = &schedule};
    assert_true(tr_timer_start(timers, &alarms[i].timer, 2 * test_random(&seed, 1000) + i % 2, record));
  }
  for (int i = 1; i < TIMER_COUNT; i += 2) assert_true(tr_timer_stop(timers, &alarms[i].timer));
  tr_timer_start(timers, &last.timer, tr_now(), conclude);
  test_gate_open(&schedule.may_go);
  test_gate_wait(&schedule.is_done);

  assert_int_equal(schedule.fired_count, TIMER_COUNT / 2);
  for (int i = 0; i < schedule.fired_count; i++) {
    assert_int_equal(schedule.fired[i] % 2, 0);
    assert_true(i == 0 || schedule.fired[i - 1] <= schedule.fired[i]);
  }
  assert_false(tr_timer_stop(timers, &alarms[0].timer));
  tr_timers_destroy(timers);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_table_keeps_its_entries_when_it_cannot_grow),
      leak_checked_test(recent_ids_are_forgotten_oldest_first),
      leak_checked_test(a_guard_turns_any_failed_allocation_into_a_status),
      leak_checked_test(a_reader_takes_varints_across_pieces),
      leak_checked_test(timers_fire_in_order_unless_they_are_stopped),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
