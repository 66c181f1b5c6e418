// A table goes on changing while its snapshot is written.
#include "tests/kernels/state/rig.h"

enum { WIDTH = 64, KEY_COUNT = 40000, BATCH = 3000, SEEDS = 4 };

#define TABLE \
  "table = MutableHashTableOfTensorsV2() key_dtype=int64 value_dtype=float value_shape=(64) shared_name='t'\n"
#define KEYS "keys = _Arg() T=int64 index=0\n"
#define KEY "key = Const() value=string:'shard'\n"

typedef struct {
  rig_t rig;
  tr_plan_t *insert, *remove, *snapshot, *next_piece, *export[2];
} fixture_t;

static int set_up(void **state) {
  static fixture_t f;
  test_track_allocations(state);
  *state = memset(&f, 0, sizeof f);
  rig_init(&f.rig, 2);
  f.insert = rig_compile(&f.rig, TABLE KEYS
                         "values = _Arg() T=float index=1\n"
                         "insert = LookupTableInsertV2(table, keys, values) Tin=int64 Tout=float");
  f.remove = rig_compile(&f.rig, TABLE KEYS "remove = LookupTableRemoveV2(table, keys) Tin=int64");
  f.snapshot = rig_compile(&f.rig, TABLE KEY
                           "names = Const() value=string:['s','k','v']\n"
                           "snapshot = _SnapshotTable(table, key, names)");
  f.next_piece = rig_compile(&f.rig, KEY "piece = _NextShardPiece(key)\nresult = _Retval(piece) T=uint8 index=0");
  for (int i = 0; i < 2; i++) {
    f.export[i] = rig_compile(&f.rig,
                              TABLE
                              "all = LookupTableExportV2(table) Tkeys=int64 Tvalues=float\n"
                              "result = _Retval(all:%d) T=%s index=0",
                              i, i ? "float" : "int64");
  }
  return 0;
}

static int tear_down(void **state) {
  rig_deinit(&((fixture_t *)*state)->rig);
  return test_check_for_leaks(state);
}

static void insert(fixture_t *f, int64_t first, int64_t count, float value) {
  TR_AUTO_TENSOR keys = counting(first, count);
  TR_AUTO_TENSOR values = filled(&f->rig, TR_SHAPE(count, WIDTH), value);
  assert_ok(rig_run(&f->rig, f->insert, (tr_tensor_t[]){keys, values}, 2, NULL));
}

// Overwrites entries, removes some, and puts new keys into their buckets. Now and then the table has to grow.
static void change(fixture_t *f, uint64_t *seed) {
  for (int i = 0; i < 3; i++) {
    insert(f, (int64_t)test_random(seed, KEY_COUNT * 3 / 2), BATCH, (float)test_random(seed, 1000));
    TR_AUTO_TENSOR keys = counting((int64_t)test_random(seed, KEY_COUNT), BATCH / 2);
    assert_ok(rig_run(&f->rig, f->remove, &keys, 1, NULL));
  }
}

static void a_snapshot_gives_the_entries_as_they_were(void **state) {
  fixture_t *f = *state;
  insert(f, 0, KEY_COUNT, -1);
  for (uint64_t round = 1, seed = 1; round <= SEEDS; round++) {
    TR_AUTO_BUF expected = {0};
    for (int i = 0; i < 2; i++) {
      TR_AUTO_TENSOR part = {0};
      assert_ok(rig_run(&f->rig, f->export[i], NULL, 0, &part));
      tr_buf_append(&expected, tr_tensor_data(&part), tr_tensor_bytes(&part));
    }
    assert_ok(rig_run(&f->rig, f->snapshot, NULL, 0, NULL));
    TR_AUTO_BUF written = {0};
    while (written.size < expected.size) {
      change(f, &seed);
      TR_AUTO_TENSOR piece = {0};
      assert_ok(rig_run(&f->rig, f->next_piece, NULL, 0, &piece));
      assert_true(piece.count > 0);
      tr_buf_append(&written, tr_tensor_data(&piece), tr_tensor_bytes(&piece));
    }
    TR_AUTO_TENSOR rest = {0};
    assert_ok(rig_run(&f->rig, f->next_piece, NULL, 0, &rest));
    tr_buf_append(&written, tr_tensor_data(&rest), tr_tensor_bytes(&rest));
    assert_memory_equal(written.data + written.size - expected.size, expected.data, expected.size);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup_teardown(a_snapshot_gives_the_entries_as_they_were, set_up, tear_down),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
