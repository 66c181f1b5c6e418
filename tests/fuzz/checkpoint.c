// Checkpoints of both formats, whose tensors are restored whole and in part, and vocabularies that remap them.
#include "base/clock.h"
#include "io/checkpoint/bundle.h"
#include "io/checkpoint/scanner.h"
#include "io/checkpoint/sorted_table.h"
#include "io/checkpoint/stored.h"
#include "tests/fuzz/runner.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/target.h"
#include "tests/support/graphs.h"

#define INDEX_FILE "saved.index"
#define DATA_FILE "saved.data-00000-of-00001"
#define MARK "<mark>"

static const struct {
  const char *name;
  const char *slice;
  tr_dtype_t dtype;
} wanted[] = {
    {"f", "", TR_FLOAT},       {"f", "4 2 1,2:-", TR_FLOAT}, {"s", "", TR_STRING},
    {"s", "2 1,1", TR_STRING}, {"b", "", TR_BOOL},           {"v", "", TR_VARIANT},
};

// Writes the parts of the input before and after the mark to two files.
static tr_status_t write_two_files(tr_str_t input, const char *first, const char *second) {
  const char *mark = input.size ? memmem(input.data, input.size, MARK, strlen(MARK)) : NULL;
  TR_REQUIRE(mark, "the mark is missing");
  size_t first_size = (size_t)(mark - input.data);
  fuzz_write_file(first, (tr_str_t){input.data, first_size});
  fuzz_write_file(second, (tr_str_t){mark + strlen(MARK), input.size - first_size - strlen(MARK)});
  return TR_OK;
}

static tr_files_t sandbox_files(void) {
  static tr_memory_t *memory;
  if (!memory) fuzz_require(tr_memory_create(fuzz_device_options().memory_limit, &memory));
  return (tr_files_t){fuzz_device_options().allowed_folders, .memory = memory};
}

// Reads in two passes, as a restore of large variables does.
static tr_status_t read_in_blocks(tr_bundle_reader_t *reader, size_t index) {
  static tr_streams_t *streams;
  if (!streams) fuzz_require(tr_streams_create((tr_streams_options_t){.name = "reader", .count = 1}, &streams));
  tr_stored_t *stored;
  TR_AUTO_TENSOR value = {0};
  tr_status_t status = tr_bundle_locate(reader, tr_str(wanted[index].name), tr_str(wanted[index].slice),
                                        wanted[index].dtype, 0, &stored);
  if (!status && stored) status = tr_stored_scan(&stored, &value, 1, streams, NULL);
  if (!status && stored)
    status = tr_tensor_create(sandbox_files().memory, wanted[index].dtype, tr_stored_shape(stored), &value);
  if (!status && stored) status = tr_stored_read(stored, 0, &value, streams, NULL, &(bool){false});
  tr_stored_destroy(stored);
  return status;
}

static tr_status_t restore_from(const char *prefix, size_t wanted_count) {
  tr_files_t files = sandbox_files();
  tr_bundle_reader_t *reader;
  TR_TRY(tr_bundle_open(&files, tr_str(prefix), &reader));
  tr_status_t status = TR_OK;
  for (size_t i = 0; i < wanted_count; i++) {
    TR_AUTO_TENSOR value = {0};
    tr_status_keep_first(
        &status, tr_bundle_read(reader, tr_str(wanted[i].name), tr_str(wanted[i].slice), wanted[i].dtype, &value));
    tr_status_keep_first(&status, read_in_blocks(reader, i));
  }
  tr_bundle_close(reader);
  return status;
}

// A dataset's cache is read in this way. Each tensor is tried with each dtype, so most reads fail.
static tr_status_t scan(const char *prefix) {
  tr_files_t files = sandbox_files();
  tr_bundle_scanner_t *scanner;
  tr_status_t status = tr_bundle_scanner_open(&files, tr_str(prefix), &scanner);
  for (tr_str_t name; !status && !(status = tr_bundle_scanner_next(scanner, &name)) && name.data;) {
    for (size_t i = 0; i < TR_COUNT_OF(wanted); i++) {
      TR_AUTO_TENSOR value = {0};
      tr_status_free(tr_bundle_scanner_read(scanner, wanted[i].dtype, &value));
    }
  }
  tr_release((tr_object_t *)scanner);
  return status;
}

static tr_status_t restore(tr_str_t input) {
  TR_TRY(write_two_files(input, DATA_FILE, INDEX_FILE));
  tr_status_free(scan("saved"));
  return restore_from("saved", TR_COUNT_OF(wanted));
}

static void seed_checkpoint(fuzz_seeds_t *seeds) {
  static const char saving[] =
      "prefix = Const() value=string:'saved'\n"
      "names = Const() value=string:['f','f','s','b','v']\n"
      "slices = Const() value=string:['4\\0402\\0400,2:-','4\\0402\\0402,2:-','','','']\n"
      "f = Const() value=float(2,2):[1,2,3]\n"
      "s = Const() value=string:['a','bc']\n"
      "b = Const() value=bool:true\n"
      "any = Const() value=-1\n"
      "v = TensorListFromTensor(f, any) element_dtype=float shape_type=int32\n"
      "save = SaveV2(prefix, names, slices, f, f, s, b, v) dtypes=[float,float,string,bool,variant]\n";
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_BUF files = {0};
  fuzz_require(fuzz_run_graph(test_graph_def(&arena, saving), 60 * TR_SECOND, NULL));
  fuzz_read_file(DATA_FILE, &files);
  tr_buf_append(&files, MARK, strlen(MARK));
  fuzz_read_file(INDEX_FILE, &files);
  fuzz_seed(seeds, FUZZ_NO_VARIANT, tr_buf_str(&files));
}

const fuzz_target_t fuzz_checkpoint = {"checkpoint", restore, .seed = seed_checkpoint};

// The input is two shards. The format has no variants, which `wanted` lists last.
static tr_status_t restore_v1(tr_str_t input) {
  TR_TRY(write_two_files(input, "old-0", "old-1"));
  return restore_from("old-?", TR_COUNT_OF(wanted) - 1);
}

typedef struct {
  const char *name;
  const char *slice;
  const char *message;  // A SavedTensorSlices.
} v1_row_t;

// The rows are in the order of their keys, and the first is the header.
static void append_v1_shard(const v1_row_t *rows, int count, tr_buf_t *files) {
  TR_AUTO_ARENA arena = {0};
  tr_sorted_rows_t table = {TR_ARENA_NEW(&arena, tr_sorted_row_t, count), count, count};
  for (int i = 0; i < count; i++) {
    TR_AUTO_BUF row = {0};
    tr_slice_t slice;
    tr_slice_all(TR_SCALAR, &slice);
    if (rows[i].slice) fuzz_require(tr_slice_parse(tr_str(rows[i].slice), &slice));
    if (rows[i].name) tr_slice_append_key(&slice, tr_str(rows[i].name), &row);
    size_t key_size = row.size;
    tr_message_pack(fuzz_parse_text(&tensorflow__saved_tensor_slices__descriptor, rows[i].message, &arena), &row);
    const char *copy = tr_arena_copy(&arena, row.data, row.size);
    table.items[i] = (tr_sorted_row_t){{copy, key_size}, {copy + key_size, row.size - key_size}};
  }
  TR_AUTO_BUF file = {0};
  tr_sorted_table_build(&table, &file);
  tr_buf_append(files, file.data, file.size);
}

#define HALF_OF_F(start)                                                                                         \
  " tensor { name: 'f' type: DT_FLOAT shape { dim { size: 4 } dim { size: 2 } } slice { extent { start: " #start \
  " length: 2 } extent { } } }"

static void seed_v1(fuzz_seeds_t *seeds) {
  static const v1_row_t first[] = {
      {.message =
           "meta { tensor { name: 'b' type: DT_BOOL shape { } slice { } }" HALF_OF_F(0) " versions { producer: 1 } }"},
      {"b", NULL, "data { data { bool_val: true } }"},
      {"f", "4 2 0,2:-", "data { data { float_val: [1, 2, 3, 4] } }"},
  };
  static const v1_row_t second[] = {
      {.message =
           "meta { tensor { name: 's' type: DT_STRING shape { dim { size: 2 } } slice { extent { } } }" HALF_OF_F(
               2) " }"},
      {"f", "4 2 2,2:-", "data { data { float_val: [5, 6, 7, 8] } }"},
      {"s", "2 -", "data { data { string_val: ['a', 'bc'] } }"},
  };
  TR_AUTO_BUF files = {0};
  append_v1_shard(first, TR_COUNT_OF(first), &files);
  tr_buf_append(&files, MARK, strlen(MARK));
  append_v1_shard(second, TR_COUNT_OF(second), &files);
  fuzz_seed(seeds, FUZZ_NO_VARIANT, tr_buf_str(&files));
}

const fuzz_target_t fuzz_checkpoint_v1 = {"checkpoint_v1", restore_v1, .seed = seed_v1};

// The input is the new vocabulary and the old one. They remap both the rows and the columns of a saved matrix.
static tr_status_t remap(tr_str_t input) {
  static const char remapping[] =
      "prefix = Const() value=string:'matrix'\n"
      "names = Const() value=string:['m']\n"
      "slices = Const() value=string:['']\n"
      "m = Const() value=float(3,3):[1,2,3]\n"
      "save = SaveV2(prefix, names, slices, m) dtypes=[float]\n"
      "new = Const() value=string:'new.txt'\n"
      "old = Const() value=string:'old.txt'\n"
      "ids = GenerateVocabRemapping(new, old) new_vocab_offset=1 num_new_vocab=2\n"
      "rest = Const() value=float(3):[0]\n"
      "load = LoadAndRemapMatrix(prefix, names, ids, ids, rest, ^save) num_rows=2 num_cols=2\n";
  TR_TRY(write_two_files(input, "new.txt", "old.txt"));
  TR_AUTO_ARENA arena = {0};
  return fuzz_run_graph(test_graph_def(&arena, remapping), 60 * TR_SECOND, NULL);
}

static void seed_vocabulary(fuzz_seeds_t *seeds) {
  fuzz_seed(seeds, FUZZ_NO_VARIANT,
            tr_str("a\nc\nnew\n" MARK "\xef\xbb\xbf"
                   "a\r\nb\r\nc\r\n\r\n"));
}

const fuzz_target_t fuzz_vocabulary = {"vocabulary", remap, .seed = seed_vocabulary};
