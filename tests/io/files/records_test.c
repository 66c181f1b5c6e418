#include "io/files/records.h"

#include <zlib.h>

#include "io/files/crc.h"
#include "tests/io/files/scratch.h"

typedef tr_status_t read_fn(const tr_files_t *files, tr_input_t *input, tr_str_t *out_record);

// Appends each record of "file", and a bar after it.
static tr_status_t read_all(const tr_files_t *files, tr_compression_t compression, read_fn *read, tr_buf_t *out) {
  tr_input_t *input;
  tr_status_t status = tr_input_open(files, tr_str("file"), compression, &input);
  tr_str_t record;
  while (!status && !(status = read(files, input, &record)) && record.data) {
    tr_buf_append(out, record.data, record.size);
    tr_buf_append(out, "|", 1);
  }
  tr_input_close(input);
  return status;
}

static void assert_reads(tr_compression_t compression, read_fn *read, tr_str_t expected) {
  TR_AUTO_BUF records = {0};
  assert_ok(read_all(&(tr_files_t){0}, compression, read, &records));
  assert_true(tr_str_equal(tr_buf_str(&records), expected));
}

static void assert_lost(tr_compression_t compression, read_fn *read) {
  TR_AUTO_BUF records = {0};
  assert_fails(read_all(&(tr_files_t){0}, compression, read, &records), TR_DATA_LOSS, "file");
}

static void append_gzip_member(tr_str_t bytes) {
  gzFile file = gzopen("file", "ab");
  assert_int_equal(gzwrite(file, bytes.data, (unsigned)bytes.size), bytes.size);
  assert_int_equal(gzclose(file), Z_OK);
}

static void the_checksum_is_crc32c(TR_UNUSED void **state) {
  assert_int_equal(tr_crc_extend(tr_crc_extend(0, "1234", 4), "56789", 5), 0xe3069283);
}

static void lines_end_as_on_unix_or_windows(TR_UNUSED void **state) {
  test_write_file("file", tr_str("one\r\n\ntwo\n\r\nlast"));
  assert_reads(TR_UNCOMPRESSED, tr_line_read, tr_str("one||two||last|"));
  test_write_file("file", tr_str(""));
  assert_reads(TR_UNCOMPRESSED, tr_line_read, tr_str(""));
}

static void records_of_any_size_cross_buffers_and_gzip_members(TR_UNUSED void **state) {
  TR_AUTO_BUF expected = {0};
  TR_AUTO_BUF file = {0};
  uint64_t seed = 1;
  for (int i = 0; i < 40; i++) {
    size_t size = test_random(&seed, 1U << i / 2);
    char *record = tr_buf_extend(&expected, size);
    for (size_t j = 0; j < size; j++) record[j] = (char)test_random(&seed, 4);
    tr_tfrecord_append(&file, (tr_str_t){record, size});
    tr_buf_append(&expected, "|", 1);
  }
  append_gzip_member((tr_str_t){file.data, 1000});
  append_gzip_member((tr_str_t){file.data + 1000, file.size - 1000});
  assert_reads(TR_GZIP, tr_tfrecord_read, tr_buf_str(&expected));
  assert_lost(TR_ZLIB, tr_tfrecord_read);
  assert_lost(TR_UNCOMPRESSED, tr_tfrecord_read);
  test_write_file("file", tr_buf_str(&file));
  assert_reads(TR_UNCOMPRESSED, tr_tfrecord_read, tr_buf_str(&expected));
}

static void any_damage_to_a_record_is_data_loss(TR_UNUSED void **state) {
  TR_AUTO_BUF file = {0};
  tr_tfrecord_append(&file, tr_str("record"));
  for (size_t i = 0; i < file.size; i++) {
    file.data[i] ^= 0x10;
    test_write_file("file", tr_buf_str(&file));
    assert_lost(TR_UNCOMPRESSED, tr_tfrecord_read);
    file.data[i] ^= 0x10;
    test_write_file("file", (tr_str_t){file.data, TR_MAX(i, 1)});
    assert_lost(TR_UNCOMPRESSED, tr_tfrecord_read);
  }
}

static void a_gzip_file_that_is_cut_short_is_data_loss(TR_UNUSED void **state) {
  append_gzip_member(tr_str("some\nlines\n"));
  char bytes[256];
  for (size_t size = test_read_file("file", bytes, sizeof bytes) - 1; size > 0; size--) {
    test_write_file("file", (tr_str_t){bytes, size});
    assert_lost(TR_GZIP, tr_line_read);
  }
}

static void inflating_stops_at_the_memory_limit(TR_UNUSED void **state) {
  static const char zeros[4 << 20];
  append_gzip_member((tr_str_t){zeros, sizeof zeros});
  tr_files_t files = {0};
  assert_ok(tr_memory_create(1 << 20, &files.memory));
  TR_AUTO_BUF lines = {0};
  assert_fails(read_all(&files, TR_GZIP, tr_line_read, &lines), TR_RESOURCE_EXHAUSTED, "file");
  tr_memory_release(files.memory);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_checksum_is_crc32c),
      scratch_test(lines_end_as_on_unix_or_windows),
      scratch_test(records_of_any_size_cross_buffers_and_gzip_members),
      scratch_test(any_damage_to_a_record_is_data_loss),
      scratch_test(a_gzip_file_that_is_cut_short_is_data_loss),
      scratch_test(inflating_stops_at_the_memory_limit),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
