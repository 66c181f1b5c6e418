// Targets for the formats that need no graph to be read.
#include <assert.h>

#include "base/alloc.h"
#include "graph/cluster.h"
#include "proto/graph.pb-c.h"
#include "proto/text_format.h"
#include "tensor/literal.h"
#include "tensor/npy.h"
#include "tensor/proto.h"
#include "tensor/wire.h"
#include "tests/fuzz/target.h"

static const struct {
  tr_dtype_t dtype;
  const char *text;
} literals[] = {
    {TR_FLOAT, "[[1.5, -2e3], [nan, inf]]"},
    {TR_DOUBLE, "0.1"},
    {TR_HALF, "[65504, 1e-7]"},
    {TR_BFLOAT16, "[[], []]"},
    {TR_INT8, "[-128, 127]"},
    {TR_INT64, "[[[[[1]], [[-9223372036854775808]]]]]"},
    {TR_UINT64, "18446744073709551615"},
    {TR_BOOL, "[true, false]"},
    {TR_COMPLEX64, "[1+2j, -0.5j, 3]"},
    {TR_STRING, "[\"a\\n\\001\\xff\", 'b\\u00e9']"},
};

static tr_tensor_t example_tensor(size_t index) {
  tr_tensor_t tensor;
  fuzz_require(tr_literal_parse(tr_str(literals[index].text), literals[index].dtype, &tensor));
  return tensor;
}

// What is printed reads back as a tensor that prints the same.
static tr_status_t read_literal(tr_str_t input) {
  tr_dtype_t dtype = (tr_dtype_t)fuzz_take_variant(&input, TR_DTYPE_COUNT);
  TR_AUTO_TENSOR first = {0};
  TR_AUTO_TENSOR second = {0};
  TR_AUTO_BUF first_text = {0};
  TR_AUTO_BUF second_text = {0};
  TR_TRY(tr_literal_parse(input, dtype, &first));
  if (!first.count) return TR_OK;
  tr_literal_format(&first, &first_text);
  fuzz_require(tr_literal_parse(tr_buf_str(&first_text), dtype, &second));
  tr_literal_format(&second, &second_text);
  assert(tr_str_equal(tr_buf_str(&first_text), tr_buf_str(&second_text)));
  return TR_OK;
}

static void seed_literals(fuzz_seeds_t *seeds) {
  for (size_t i = 0; i < TR_COUNT_OF(literals); i++) fuzz_seed(seeds, (int)literals[i].dtype, tr_str(literals[i].text));
}

const fuzz_target_t fuzz_literal = {"literal", read_literal, seed_literals, .has_variants = true};

// What is written reads back with its shape.
static tr_status_t read_npy(tr_str_t input) {
  TR_AUTO_TENSOR first = {0};
  TR_AUTO_TENSOR second = {0};
  TR_AUTO_BUF file = {0};
  TR_TRY(tr_npy_decode(input, &first));
  TR_TRY(tr_npy_encode(&first, &file));
  fuzz_require(tr_npy_decode(tr_buf_str(&file), &second));
  assert(first.dtype == second.dtype && tr_shape_equal(tr_tensor_shape(&first), tr_tensor_shape(&second)));
  return TR_OK;
}

static void seed_npy(fuzz_seeds_t *seeds) {
  for (size_t i = 0; i < TR_COUNT_OF(literals); i++) {
    TR_AUTO_TENSOR tensor = example_tensor(i);
    TR_AUTO_BUF file = {0};
    fuzz_require(tr_npy_encode(&tensor, &file));
    fuzz_seed(seeds, FUZZ_NO_VARIANT, tr_buf_str(&file));
  }
  static const tr_str_t foreign[] = {
      FUZZ_BYTES("\x93NUMPY\x01\x00\x39\x00{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2)}\nabcdefgh"),
      FUZZ_BYTES(
          "\x93NUMPY\x02\x00\x38\0\0\0{'descr': '<U1', 'fortran_order': False, 'shape': (2,)}\na\0\0\0\xe9\0\0\0"),
  };
  for (size_t i = 0; i < TR_COUNT_OF(foreign); i++) fuzz_seed(seeds, FUZZ_NO_VARIANT, foreign[i]);
}

const fuzz_target_t fuzz_npy = {"npy", read_npy, .seed = seed_npy};

static const char *const tensor_texts[] = {
    "dtype: DT_FLOAT tensor_shape { dim { size: 2 } dim { size: 3 name: 'x' } } float_val: [1.5, -inf, 2e3f]",
    "dtype: DT_INT16 tensor_shape < dim: { size: 0x2 } >, tensor_content: '\\001\\0' \"\\x02\\000\"  # Two.\n",
    "dtype: DT_STRING tensor_shape { dim { size: 2 } } tensor_content: '\\001\\002abc'",
    "dtype: DT_BOOL bool_val: true; version_number: -1",
    "dtype: DT_RESOURCE resource_handle_val { device: 'd' name: 'n' hash_code: 7 dtypes_and_shapes { dtype: 1 } }",
    ("dtype: DT_VARIANT variant_val { type_name: 'tensorflow::TensorList' metadata: '\\001\\000\\003\\005'"
     " tensors { dtype: DT_INT32 int_val: 1 } }"),
    "dtype: DT_VARIANT variant_val { type_name: 'x' tensors { dtype: DT_VARIANT variant_val { type_name: 'y' } } }",
};

static tr_status_t read_text_format(tr_str_t input) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_BUF packed = {0};
  Tensorflow__GraphDef *graph;
  TR_TRY(tr_message_parse_text(&tensorflow__graph_def__descriptor, input, &arena, &graph));
  tr_message_pack(graph, &packed);
  fuzz_require(tr_message_unpack(&tensorflow__graph_def__descriptor, tr_buf_str(&packed), &arena, &graph));
  return TR_OK;
}

static void seed_text_format(fuzz_seeds_t *seeds) {
  for (size_t i = 0; i < TR_COUNT_OF(tensor_texts); i++) {
    TR_AUTO_BUF text = {0};
    tr_buf_printf(
        &text,
        "node { name: 'a' op: 'Const' input: ['b', '^c'] attr { key: 'value' value { tensor { %s } } }"
        " attr { key: 'f' value { list { func [{ name: 'g' }] } } } experimental_type { args: [{ id: X }] } }",
        tensor_texts[i]);
    fuzz_seed(seeds, FUZZ_NO_VARIANT, tr_buf_str(&text));
  }
}

const fuzz_target_t fuzz_text_format = {"text_format", read_text_format, .seed = seed_text_format};

// The message arrives in two pieces. What is read can be written, and read again.
static tr_status_t read_tensor(tr_str_t input) {
  static tr_memory_t *memory;
  if (!memory) fuzz_require(tr_memory_create(1 << 16, &memory));
  size_t cut = fuzz_take_variant(&input, input.size);
  tr_reader_t reader = {{input.data, cut}, &(tr_str_t){input.data + cut, input.size - cut}, input.size};
  TR_AUTO_TENSOR first = {0};
  TR_AUTO_TENSOR second = {0};
  TR_AUTO_ARENA arena = {0};
  Tensorflow__TensorProto *proto;
  TR_TRY(tr_wire_read_tensor(memory, reader, &first));
  TR_TRY(tr_tensor_to_proto(&first, &arena, &proto));
  fuzz_require(tr_tensor_from_proto(NULL, proto, &second));
  assert(first.dtype == second.dtype && tr_shape_equal(tr_tensor_shape(&first), tr_tensor_shape(&second)));
  return TR_OK;
}

static const ProtobufCMessageDescriptor *tensor_type(TR_UNUSED uint8_t variant) {
  return &tensorflow__tensor_proto__descriptor;
}

static void seed_tensors(fuzz_seeds_t *seeds) {
  for (int i = 0; i < (int)TR_COUNT_OF(tensor_texts); i++) fuzz_seed_text(seeds, i, tensor_type(0), tensor_texts[i]);
}

const fuzz_target_t fuzz_tensor = {"tensor", read_tensor, seed_tensors, tensor_type, .has_variants = true};

// Each task of a spec can be found by its name, and is matched by its own device's.
static tr_status_t read_cluster_spec(tr_str_t input) {
  bool is_device = fuzz_take_variant(&input, 2);
  TR_AUTO_FREE char *text = tr_strndup(input.data, input.size);
  tr_device_spec_t device;
  if (is_device) return tr_device_spec_parse(text, &device);
  TR_CLEANUP(tr_cluster_deinit) tr_cluster_t cluster = {0};
  TR_TRY(tr_cluster_parse(text, &cluster));
  for (int32_t i = 0; i < cluster.tasks.count; i++) {
    const tr_task_t *task = &cluster.tasks.items[i];
    int32_t position;
    fuzz_require(
        tr_cluster_find(&cluster, tr_arena_printf(&cluster.arena, "%s:%d", task->job, task->index), &position));
    fuzz_require(tr_device_spec_parse(task->device, &device));
    assert(position == i && tr_device_spec_matches_task(&device, task) && tr_device_spec_matches_cpu(&device));
  }
  return TR_OK;
}

static void seed_cluster_specs(fuzz_seeds_t *seeds) {
  fuzz_seed(seeds, 0, tr_str("ps=a:1,b.c:22;worker=7@[::1]:3,127.0.0.1:4"));
  fuzz_seed(seeds, 1, tr_str("/job:ps/replica:0/task:1/device:CPU:*"));
  fuzz_seed(seeds, 1, tr_str("/gpu:0"));
}

const fuzz_target_t fuzz_cluster_spec = {"cluster_spec", read_cluster_spec, seed_cluster_specs, .has_variants = true};
