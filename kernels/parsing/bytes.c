// Ops that take a string for the bytes of something else.
#include "io/files/input.h"
#include "kernels/common/convert.h"
#include "kernels/common/files.h"
#include "kernels/common/message_output.h"
#include "kernels/parsing/family.h"
#include "kernels/strings/each.h"

typedef struct {
  tr_dtype_t dtype;
  bool is_big_endian;
} raw_t;

static tr_status_t create_raw(const tr_setup_t *setup, void *state) {
  *(raw_t *)state = (raw_t){tr_attr_dtype(setup->node, "out_type"), !tr_attr_bool(setup->node, "little_endian")};
  return TR_OK;
}

static void swap_bytes(tr_tensor_t *tensor) {
  size_t size = tr_dtype_size(tr_real_dtype(tensor->dtype));
  char *end = (char *)tr_tensor_data(tensor) + tr_tensor_bytes(tensor);
  for (char *number = tr_tensor_data(tensor); size > 1 && number < end; number += size) {
    for (size_t i = 0; i < size / 2; i++) {
      char byte = number[i];
      number[i] = number[size - 1 - i];
      number[size - 1 - i] = byte;
    }
  }
}

// Makes a row of `size` bytes from each string, cut or padded with zeros.
static tr_status_t decode_rows(tr_call_t *call, size_t size) {
  const raw_t *raw = call->state;
  const tr_tensor_t *input = &call->inputs[0];
  size_t element_size = tr_dtype_size(raw->dtype);
  TR_REQUIRE(size % element_size == 0, "a length of %zu is not a multiple of %zu, the size of a %s", size, element_size,
             tr_dtype_name(raw->dtype));
  tr_dims_t shape;
  tr_dims_set(&shape, tr_tensor_shape(input));
  TR_TRY(tr_dims_append(&shape, TR_SHAPE((int64_t)(size / element_size))));
  TR_TRY(tr_call_output(call, 0, raw->dtype, tr_dims_shape(&shape)));
  char *row = tr_tensor_data(&call->outputs[0]);
  for (int64_t i = 0; i < input->count; i++, row += size) {
    tr_str_t text = tr_tensor_string(input, i);
    size_t given = TR_MIN(text.size, size);
    memset(mempcpy(row, text.data, given), 0, size - given);
  }
  if (raw->is_big_endian) swap_bytes(&call->outputs[0]);
  tr_tensor_normalize_bools(&call->outputs[0]);
  return TR_OK;
}

static tr_status_t decode_raw(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  size_t size = input->count ? tr_tensor_string(input, 0).size : 0;
  for (int64_t i = 1; i < input->count; i++) {
    TR_REQUIRE(tr_tensor_string(input, i).size == size, "string %" PRId64 " has %zu bytes, but the first has %zu", i,
               tr_tensor_string(input, i).size, size);
  }
  return decode_rows(call, size);
}

static tr_status_t decode_padded_raw(tr_call_t *call) {
  int64_t size;
  TR_TRY(tr_read_int(&call->inputs[1], "fixed_length", &size));
  TR_REQUIRE(size > 0, "fixed_length must be positive, not %" PRId64, size);
  return decode_rows(call, (size_t)size);
}

static double padded_work(const tr_call_t *call) {
  return (double)call->inputs[0].count * (1 + tr_product_of_ints(&call->inputs[1]));
}

static tr_status_t create_inflate(const tr_setup_t *setup, void *compression) {
  return tr_compression_named(tr_attr_string(setup->node, "compression_type"), compression);
}

static tr_status_t inflate_each(tr_call_t *call) {
  tr_files_t files = tr_files_of(call->context);
  TR_TRY(tr_call_output(call, 0, TR_STRING, tr_tensor_shape(&call->inputs[0])));
  for (int64_t i = 0; i < call->inputs[0].count; i++) {
    tr_input_t *input;
    TR_TRY(tr_input_of_bytes(tr_tensor_string(&call->inputs[0], i), *(tr_compression_t *)call->state, &input));
    tr_str_t bytes;
    tr_status_t status = tr_input_peek(&files, input, SIZE_MAX, &bytes);
    if (!status) status = tr_string_store(files.memory, &call->outputs[0], i, bytes);
    tr_input_close(input);
    TR_TRY(status);
  }
  return TR_OK;
}

static double inflate_work(const tr_call_t *call) { return 100 * tr_string_work(call); }

static tr_status_t parse_tensor(tr_call_t *call) {
  tr_dtype_t dtype = *(tr_dtype_t *)call->state;
  tr_str_t bytes;
  TR_TRY(tr_call_string_input(call, 0, "serialized", &bytes));
  TR_AUTO_ARENA arena = {0};
  Tensorflow__TensorProto *proto;
  TR_TRY(tr_message_unpack(&tensorflow__tensor_proto__descriptor, bytes, &arena, &proto));
  TR_REQUIRE((tr_dtype_t)proto->dtype == dtype, "the serialized tensor is of %s, but out_type is %s",
             tr_dtype_name(proto->dtype), tr_dtype_name(dtype));
  return tr_tensor_from_proto(tr_call_memory(call), proto, &call->outputs[0]);
}

// A few bytes can stand for a large tensor of one value.
static double parse_tensor_work(const tr_call_t *call) { return 1e6 + tr_string_work(call); }

static tr_status_t serialize_tensor(tr_call_t *call) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__TensorProto *proto;
  TR_TRY(tr_tensor_to_stored_proto(&call->inputs[0], &arena, &proto));
  return tr_call_output_message(call, 0, proto);
}

#define RAW .state_size = sizeof(raw_t), .create = create_raw

const tr_kernel_def_t tr_bytes_kernels[] = {
    {"DecodeRaw(bytes: string) -> (output: out_type); out_type: {numbers, bool}; little_endian: bool = true", RAW,
     .compute = decode_raw, .work = tr_string_work},
    {"DecodePaddedRaw(input_bytes: string, fixed_length: int32) -> (output: out_type); out_type: {reals}"
     "; little_endian: bool = true",
     RAW, .compute = decode_padded_raw, .work = padded_work},
    {"DecodeCompressed(bytes: string) -> (output: string); compression_type: string = ''",
     .state_size = sizeof(tr_compression_t), .create = create_inflate, .compute = inflate_each, .work = inflate_work},
    {"ParseTensor(serialized: string) -> (output: out_type); out_type: type", .state_size = sizeof(tr_dtype_t),
     .create = tr_create_with_output_dtype, .compute = parse_tensor, .work = parse_tensor_work},
    {"SerializeTensor(tensor: T) -> (serialized: string); T: type", .compute = serialize_tensor,
     .work = tr_string_work},
    {0},
};
