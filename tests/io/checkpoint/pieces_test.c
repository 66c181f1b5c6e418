// Checkpoints that are written and read in pieces.
#include <stdio.h>

#include "base/alloc.h"
#include "io/checkpoint/encoder.h"
#include "io/checkpoint/shards.h"
#include "tensor/strings.h"
#include "tests/io/files/scratch.h"

static const tr_files_t files = {0};
static const size_t piece_sizes[] = {1, 1000, 100000, 1 << 30};

enum { COUNT = 50000, SOURCE_PIECE = 777 };

static tr_tensor_t make_values(tr_dtype_t dtype, int64_t count) {
  tr_tensor_t values;
  assert_ok(tr_tensor_create(NULL, dtype, TR_SHAPE(count), &values));
  for (int64_t i = 0; i < count; i++) {
    if (dtype == TR_INT64) {
      ((int64_t *)tr_tensor_data(&values))[i] = i * i;
      continue;
    }
    size_t size = i == 5 ? 300000 : (size_t)(i % 200);
    char *bytes;
    assert_ok(tr_string_make(NULL, &values, i, size, &bytes));
    memset(bytes, (int)i, size);
  }
  return values;
}

typedef struct {
  tr_element_source_t source;
  tr_tensor_t values;
} source_t;

static tr_status_t read_source(tr_element_source_t *source, int64_t first, tr_tensor_t *out_piece) {
  const tr_tensor_t *values = &((source_t *)source)->values;
  return tr_tensor_view(values, first, TR_SHAPE(TR_MIN(values->count - first, SOURCE_PIECE)), out_piece);
}

static void destroy_source(tr_object_t *object) {
  tr_tensor_release(&((source_t *)object)->values);
  tr_free(object);
}

static void add_from_source(tr_encoder_t *encoder, const char *name, const tr_tensor_t *values) {
  static const tr_class_t type = {"source", destroy_source};
  source_t *source = TR_NEW(source_t);
  tr_tensor_share(values, &source->values);
  source->source = (tr_element_source_t){.dtype = values->dtype, tr_tensor_shape(&source->values), read_source};
  tr_object_init(&source->source.object, &type);
  assert_ok(tr_encoder_add_source(encoder, tr_str(name), &source->source));
  tr_release(&source->source.object);
}

// Consumes `encoder`.
static void write_shard(tr_encoder_t *encoder, size_t piece_size, int32_t shard, tr_tensor_t *indexes) {
  TR_AUTO_TEMP_FILE file = {0};
  assert_ok(tr_shard_create(&files, tr_str("model"), shard, (int32_t)indexes->count, &file));
  for (tr_str_t bytes = {.size = 1}; bytes.size;) {
    assert_ok(tr_encoder_next(encoder, piece_size, &bytes));
    assert_true(bytes.size < piece_size + TR_ENCODER_SLACK);
    assert_ok(tr_temp_file_append(&files, &file, bytes));
  }
  assert_ok(tr_shard_publish(&files, &file));
  TR_AUTO_BUF index = {0};
  assert_ok(tr_encoder_index(encoder, &index));
  assert_ok(tr_tensor_set_string(indexes, shard, tr_buf_str(&index)));
  tr_encoder_destroy(encoder);
}

// Returns the number of pieces.
static int check_stream(const char *name, const char *slice, const tr_tensor_t *values, int64_t start, size_t size) {
  tr_bundle_reader_t *reader;
  assert_ok(tr_bundle_open(&files, tr_str("model"), &reader));
  tr_bundle_stream_t *stream;
  assert_ok(tr_bundle_stream_open(reader, tr_str(name), tr_str(slice), values->dtype, &stream));
  int64_t position = 0;
  int piece_count = 0;
  for (bool is_last = false; !is_last; piece_count++) {
    int64_t first;
    TR_AUTO_TENSOR piece = {0};
    assert_ok(tr_bundle_stream_next(stream, size, &first, &piece, &is_last));
    assert_int_equal(first, position);
    for (int64_t i = 0; i < piece.count; i++, position++) {
      if (values->dtype == TR_INT64) {
        assert_int_equal(tr_tensor_int(&piece, i), tr_tensor_int(values, start + position));
      } else {
        assert_true(tr_str_equal(tr_tensor_string(&piece, i), tr_tensor_string(values, start + position)));
      }
    }
  }
  assert_int_equal(start + position, values->count);
  tr_bundle_stream_close(stream);
  tr_bundle_close(reader);
  return piece_count;
}

static void round_trip(tr_dtype_t dtype, size_t piece_size) {
  TR_AUTO_TENSOR values = make_values(dtype, COUNT);
  TR_AUTO_TENSOR none = make_values(dtype, 0);
  TR_AUTO_TENSOR indexes = {0};
  assert_ok(tr_tensor_create(NULL, TR_STRING, TR_SHAPE(2), &indexes));
  for (int32_t shard = 0; shard < 2; shard++) {
    tr_encoder_t *encoder = tr_encoder_create();
    TR_AUTO_TENSOR half = {0};
    assert_ok(tr_tensor_view(&values, shard * COUNT / 2, TR_SHAPE(COUNT / 2), &half));
    const char *slice = shard ? "50000 25000,25000" : "50000 0,25000";
    assert_ok(tr_encoder_add(encoder, &(tr_bundle_item_t){tr_str("halves"), tr_str(slice), &half}));
    add_from_source(encoder, shard ? "sourced" : "none", shard ? &values : &none);
    write_shard(encoder, piece_size, shard, &indexes);
  }
  assert_int_equal(test_count_files("model.index"), 0);
  assert_ok(tr_shards_commit(&files, tr_str("model"), &indexes, NULL, 0));
  assert_int_equal(check_stream("sourced", "", &values, 0, piece_size) > 1, piece_size < 1 << 30);
  assert_int_equal(check_stream("none", "", &none, 0, piece_size), 1);
  check_stream("halves", "50000 25000,25000", &values, COUNT / 2, piece_size);
  check_stream("halves", "50000 7,49993", &values, 7, piece_size);
  const char *names[] = {"model.index", "model.data-00000-of-00002", "model.data-00001-of-00002"};
  for (size_t i = 0; i < TR_COUNT_OF(names); i++) assert_int_equal(remove(names[i]), 0);
}

static void pieces_of_any_size_give_the_same_values(TR_UNUSED void **state) {
  for (size_t i = 0; i < TR_COUNT_OF(piece_sizes); i++) {
    round_trip(TR_INT64, piece_sizes[i]);
    round_trip(TR_STRING, piece_sizes[i]);
  }
}

static void the_encoder_lets_go_of_each_tensor_once_it_is_passed_on(TR_UNUSED void **state) {
  TR_AUTO_TENSOR first = make_values(TR_INT64, COUNT);
  TR_AUTO_TENSOR second = make_values(TR_INT64, COUNT);
  tr_encoder_t *encoder = tr_encoder_create();
  assert_ok(tr_encoder_add(encoder, &(tr_bundle_item_t){.name = tr_str("first"), .tensor = &first}));
  assert_ok(tr_encoder_add(encoder, &(tr_bundle_item_t){.name = tr_str("second"), .tensor = &second}));
  tr_str_t bytes;
  assert_ok(tr_encoder_next(encoder, 1 << 30, &bytes));
  assert_ptr_equal(bytes.data, tr_tensor_data(&first));
  assert_ok(tr_encoder_next(encoder, 1 << 30, &bytes));
  assert_true(tr_tensor_is_writable(&first));
  assert_false(tr_tensor_is_writable(&second));
  tr_encoder_destroy(encoder);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      scratch_test(pieces_of_any_size_give_the_same_values),
      scratch_test(the_encoder_lets_go_of_each_tensor_once_it_is_passed_on),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
