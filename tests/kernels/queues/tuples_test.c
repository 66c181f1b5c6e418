#include "kernels/queues/tuples.h"

#include "tests/support/support.h"

enum { STEPS = 4000, KEYS = 200 };

static tr_tuple_t *tuple_with_key(int64_t key) {
  tr_tuple_t *tuple = tr_tuple_create(NULL, 0);
  tuple->key = key;
  return tuple;
}

static void sorted_ring_agrees_with_a_set_as_it_wraps_and_grows(TR_UNUSED void **state) {
  tr_tuples_t tuples = {0};
  bool is_member[KEYS] = {false};
  uint64_t seed = 1;
  for (int step = 0; step < STEPS; step++) {
    int64_t key = test_random(&seed, KEYS), place;
    assert_int_equal(tr_tuples_search(&tuples, key, &place) != NULL, is_member[key]);
    if (is_member[key]) {
      tr_tuple_destroy(tr_tuples_remove(&tuples, place));
    } else {
      assert_ok(tr_tuples_insert(&tuples, place, &(tr_tuple_t *){tuple_with_key(key)}));
    }
    is_member[key] = !is_member[key];
    int64_t count = 0;
    for (key = 0; key < KEYS; key++) {
      if (is_member[key]) assert_int_equal((*tr_tuples_at(&tuples, count++))->key, key);
    }
    assert_int_equal(tuples.count, count);
  }
  tr_tuples_clear(&tuples);
}

static void heap_always_gives_its_least_key(TR_UNUSED void **state) {
  tr_tuples_t tuples = {0};
  int copies[KEYS] = {0};
  uint64_t seed = 2;
  for (int step = 0; step < STEPS || tuples.count; step++) {
    if (step < STEPS && (!tuples.count || test_random(&seed, 5) < 3)) {
      int64_t key = test_random(&seed, KEYS);
      assert_ok(tr_tuples_push_heap(&tuples, &(tr_tuple_t *){tuple_with_key(key)}));
      copies[key]++;
      continue;
    }
    int least = 0;
    while (!copies[least]) least++;
    copies[least]--;
    TR_AUTO_TUPLE *tuple = tr_tuples_pop_heap(&tuples);
    assert_int_equal(tuple->key, least);
  }
  tr_tuples_clear(&tuples);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(sorted_ring_agrees_with_a_set_as_it_wraps_and_grows),
      leak_checked_test(heap_always_gives_its_least_key),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
