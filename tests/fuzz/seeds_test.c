// Keeps the fuzz targets working without libFuzzer. Each gets its seeds, and a seeded handful of changed ones.
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/target.h"
#include "tests/support/support.h"

typedef struct {
  fuzz_seeds_t seeds;
  const fuzz_target_t *target;
  int count;
  int refused_count;
} trial_t;

static uint64_t random_state;

static size_t change_a_byte(uint8_t *bytes, size_t size, TR_UNUSED size_t capacity) {
  if (size) bytes[test_random(&random_state, (uint32_t)size)] ^= 1 << test_random(&random_state, 8);
  return size - (size && !test_random(&random_state, 8));
}

static void try_changed(const fuzz_target_t *target, tr_str_t seed) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_BUF changed = {0};
  size_t start = target->has_variants;
  if (target->type_of) {
    ProtobufCMessage *message;
    assert_ok(tr_message_unpack(target->type_of((uint8_t)seed.data[0]),
                                (tr_str_t){seed.data + start, seed.size - start}, &arena, (void *)&message));
    fuzz_mutate_message(message, &arena, test_random(&random_state, UINT32_MAX), change_a_byte);
    tr_buf_append(&changed, seed.data, start);
    tr_message_pack(message, &changed);
  } else {
    tr_buf_append(&changed, seed.data, seed.size);
    changed.size = change_a_byte((uint8_t *)changed.data, changed.size, changed.size);
  }
  tr_status_free(target->run(tr_buf_str(&changed)));
}

// On a busy machine, a target may cut a sound step short.
static void try_seed(fuzz_seeds_t *seeds, tr_str_t seed) {
  enum { CHANGES_PER_SEED = 10 };
  trial_t *trial = (trial_t *)seeds;
  tr_status_t status = trial->target->run(seed);
  bool is_refused = status && tr_status_code(status) != TR_DEADLINE_EXCEEDED;
  if (is_refused && !trial->target->has_random_seeds)
    print_error("seed %d: %s\n", trial->count, tr_status_message(status));
  tr_status_free(status);
  trial->count++;
  trial->refused_count += is_refused;
  for (int i = 0; !trial->target->has_random_seeds && i < CHANGES_PER_SEED; i++) try_changed(trial->target, seed);
}

static void takes_its_seeds(void **state) {
  trial_t trial = {.seeds.add = try_seed, .target = *state};
  trial.target->seed(&trial.seeds);
  assert_true(trial.count > 0);
  assert_in_range(trial.refused_count, 0, trial.target->has_random_seeds ? trial.count * 3 / 4 : 0);
}

int main(void) {
  fuzz_sandbox_enter();
  int failure_count = 0;
  for (const fuzz_target_t *const *target = fuzz_targets; *target; target++) {
    const struct CMUnitTest tests[] = {{(*target)->name, takes_its_seeds, .initial_state = (void *)*target}};
    failure_count += cmocka_run_group_tests(tests, NULL, NULL);
  }
  return failure_count;
}
