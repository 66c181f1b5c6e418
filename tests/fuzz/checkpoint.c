// A checkpoint's two files, joined by a mark. Its tensors are restored, whole and in part.
#include "base/clock.h"
#include "io/checkpoint/bundle.h"
#include "tests/fuzz/runner.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/target.h"
#include "tests/support/graphs.h"

#define INDEX_FILE "saved.index"
#define DATA_FILE "saved.data-00000-of-00001"
#define MARK "<index>"

static const struct {
  const char *name;
  const char *slice;
  tr_dtype_t dtype;
} wanted[] = {
    {"f", "", TR_FLOAT},       {"f", "4 2 1,2:-", TR_FLOAT}, {"s", "", TR_STRING},
    {"s", "2 1,1", TR_STRING}, {"b", "", TR_BOOL},           {"v", "", TR_VARIANT},
};

static tr_status_t restore(tr_str_t input) {
  const char *mark = input.size ? memmem(input.data, input.size, MARK, strlen(MARK)) : NULL;
  TR_REQUIRE(mark, "the mark is missing");
  size_t data_size = (size_t)(mark - input.data);
  fuzz_write_file(DATA_FILE, (tr_str_t){input.data, data_size});
  fuzz_write_file(INDEX_FILE, (tr_str_t){mark + strlen(MARK), input.size - data_size - strlen(MARK)});
  static tr_memory_t *memory;
  if (!memory) fuzz_require(tr_memory_create(fuzz_device_options().memory_limit, &memory));
  tr_bundle_reader_t *reader;
  TR_TRY(
      tr_bundle_open(&(tr_files_t){fuzz_device_options().allowed_folders, .memory = memory}, tr_str("saved"), &reader));
  tr_status_t status = TR_OK;
  for (size_t i = 0; i < TR_COUNT_OF(wanted); i++) {
    TR_AUTO_TENSOR value = {0};
    tr_status_keep_first(
        &status, tr_bundle_read(reader, tr_str(wanted[i].name), tr_str(wanted[i].slice), wanted[i].dtype, &value));
  }
  tr_bundle_close(reader);
  return status;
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
