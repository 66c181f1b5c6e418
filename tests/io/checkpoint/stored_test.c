// Large tensors that are read in blocks.
#include "io/checkpoint/stored.h"

#include <stdio.h>

#include "tests/io/files/scratch.h"

#define DATA_FILE "model.data-00000-of-00001"

static const tr_files_t files = {0};

enum { ROWS = 700, COLUMNS = 500 };

typedef struct {
  int64_t row, rows, column, columns;
} box_t;

typedef struct {
  char text[64];
} spec_t;

static spec_t spec_of(box_t box) {
  spec_t spec;
  snprintf(spec.text, sizeof spec.text, "%d %d %d,%d:%d,%d", ROWS, COLUMNS, (int)box.row, (int)box.rows,
           (int)box.column, (int)box.columns);
  return spec;
}

// Each element is its own position in the whole tensor.
static int64_t element_of(box_t box, int64_t index) {
  return (box.row + index / box.columns) * COLUMNS + box.column + index % box.columns;
}

static void save(const box_t *boxes, int count) {
  tr_bundle_writer_t *writer;
  assert_ok(tr_bundle_writer_open(&files, tr_str("model"), &writer));
  for (const box_t *box = boxes; box < boxes + count; box++) {
    TR_AUTO_TENSOR values = {0};
    assert_ok(tr_tensor_create(NULL, TR_INT64, TR_SHAPE(box->rows, box->columns), &values));
    for (int64_t i = 0; i < values.count; i++) ((int64_t *)tr_tensor_data(&values))[i] = element_of(*box, i);
    spec_t spec = spec_of(*box);
    assert_ok(tr_bundle_writer_add(&files, writer, &(tr_bundle_item_t){tr_str("v"), tr_str(spec.text), &values}, 1));
  }
  assert_ok(tr_bundle_writer_commit(&files, writer));
  tr_bundle_writer_close(writer);
}

static tr_status_t locate(box_t box, tr_stored_t **out_stored) {
  tr_bundle_reader_t *reader;
  assert_ok(tr_bundle_open(&files, tr_str("model"), &reader));
  spec_t spec = spec_of(box);
  tr_status_t status = tr_bundle_locate(reader, tr_str("v"), tr_str(spec.text), TR_INT64, 0, out_stored);
  tr_bundle_close(reader);
  return status;
}

static tr_streams_t *create_streams(void) {
  tr_streams_t *streams;
  assert_ok(tr_streams_create((tr_streams_options_t){.name = "reader", .count = 3}, &streams));
  return streams;
}

static void assert_holds(const tr_tensor_t *values, box_t box, int64_t first) {
  for (int64_t i = 0; i < values->count; i++) {
    if (tr_tensor_int(values, i) != element_of(box, first + i)) fail_msg("element %d is wrong", (int)(first + i));
  }
}

static void any_range_of_any_slice_is_read_from_any_slicing(TR_UNUSED void **state) {
  tr_streams_t *streams = create_streams();
  uint64_t seed = 1;
  for (int round = 0; round < 24; round++) {
    int64_t row = 1 + test_random(&seed, ROWS - 1), column = 1 + test_random(&seed, COLUMNS - 1);
    if (round % 2) {
      save((box_t[]){{0, row, 0, COLUMNS}, {row, ROWS - row, 0, column}, {row, ROWS - row, column, COLUMNS - column}},
           3);
    } else {
      save(&(box_t){0, ROWS, 0, COLUMNS}, 1);
    }
    box_t box = {.row = test_random(&seed, ROWS), .column = round % 3 ? test_random(&seed, COLUMNS) : 0};
    box.rows = 1 + test_random(&seed, (uint32_t)(ROWS - box.row));
    box.columns = round % 3 ? 1 + test_random(&seed, (uint32_t)(COLUMNS - box.column)) : COLUMNS;
    tr_stored_t *stored;
    assert_ok(locate(box, &stored));
    TR_AUTO_TENSOR whole = {0};
    assert_ok(tr_tensor_create(NULL, TR_INT64, tr_stored_shape(stored), &whole));
    assert_ok(tr_stored_scan(&stored, &whole, 1, streams, NULL));
    assert_holds(&whole, box, 0);

    int64_t first = test_random(&seed, (uint32_t)whole.count);
    TR_AUTO_TENSOR range = {0};
    assert_ok(
        tr_tensor_create(NULL, TR_INT64, TR_SHAPE(1 + test_random(&seed, (uint32_t)(whole.count - first))), &range));
    assert_ok(tr_stored_read(stored, first, &range, streams, NULL, &(bool){false}));
    assert_holds(&range, box, first);
    tr_stored_destroy(stored);
  }
  tr_streams_destroy(streams);
}

static void overwrite_byte(long offset) {
  FILE *file = fopen(DATA_FILE, "r+b");
  assert_non_null(file);
  assert_int_equal(fseek(file, offset, SEEK_SET), 0);
  assert_int_equal(fputc(0x55, file), 0x55);
  assert_int_equal(fclose(file), 0);
}

static void a_change_after_the_scan_is_noticed(TR_UNUSED void **state) {
  tr_streams_t *streams = create_streams();
  const box_t all = {0, ROWS, 0, COLUMNS};
  save(&all, 1);
  tr_stored_t *stored;
  assert_ok(locate(all, &stored));
  assert_ok(tr_stored_scan(&stored, &(tr_tensor_t){0}, 1, streams, NULL));
  TR_AUTO_TENSOR values = {0};
  assert_ok(tr_tensor_create_zeros(NULL, TR_INT64, TR_SHAPE(ROWS * COLUMNS / 4), &values));
  bool has_written = false;
  overwrite_byte(400000);
  assert_fails(tr_stored_read(stored, 0, &values, streams, NULL, &has_written), TR_DATA_LOSS, "has changed");
  assert_true(has_written);
  overwrite_byte(7);
  assert_fails(tr_stored_read(stored, 0, &values, streams, NULL, &has_written), TR_DATA_LOSS, "has changed");
  assert_false(has_written);
  assert_fails(tr_stored_scan(&stored, &(tr_tensor_t){0}, 1, streams, NULL), TR_DATA_LOSS, "is damaged");
  tr_stored_destroy(stored);
  tr_streams_destroy(streams);
}

static void slices_that_overlap_and_leave_a_gap_are_refused(TR_UNUSED void **state) {
  save((box_t[]){{0, 400, 0, COLUMNS}, {300, 300, 0, COLUMNS}}, 2);
  tr_stored_t *stored;
  assert_fails(locate((box_t){0, ROWS, 0, COLUMNS}, &stored), TR_DATA_LOSS, "slices overlap");
  tr_stored_destroy(stored);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      scratch_test(any_range_of_any_slice_is_read_from_any_slicing),
      scratch_test(a_change_after_the_scan_is_noticed),
      scratch_test(slices_that_overlap_and_leave_a_gap_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
