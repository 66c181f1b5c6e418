// Ops that translate between orders of dimensions, such as NHWC and NCHW.
#include "kernels/array/tables.h"
#include "kernels/common/outputs.h"

enum { MAX_LETTERS = 5 };

typedef struct {
  char from[MAX_LETTERS + 1];
  char to[MAX_LETTERS + 1];
} formats_t;

static tr_status_t create_formats(const tr_setup_t *setup, void *state) {
  tr_str_t from = tr_attr_string(setup->node, "src_format");
  tr_str_t to = tr_attr_string(setup->node, "dst_format");
  TR_REQUIRE(from.size == 4 || from.size == MAX_LETTERS, "src_format '%.*s' must have 4 or 5 letters",
             TR_STR_ARGS(from));
  bool is_permutation = to.size == from.size;
  for (size_t i = 0; is_permutation && i < from.size; i++) {
    char letter = from.data[i];
    is_permutation = letter && !memchr(from.data, letter, i) && memchr(to.data, letter, to.size);
  }
  TR_REQUIRE(is_permutation, "dst_format '%.*s' is not a permutation of src_format '%.*s'", TR_STR_ARGS(to),
             TR_STR_ARGS(from));
  formats_t *formats = state;
  memcpy(formats->from, from.data, from.size);
  memcpy(formats->to, to.data, to.size);
  return TR_OK;
}

static int64_t new_position(const formats_t *formats, int64_t position) {
  return strchr(formats->to, formats->from[position]) - formats->to;
}

static tr_status_t map_dimensions(tr_call_t *call) {
  const formats_t *formats = call->state;
  const tr_tensor_t *input = &call->inputs[0];
  int64_t rank = (int64_t)strlen(formats->from);
  TR_TRY(tr_call_output_like(call, 0, 0));
  for (int64_t i = 0; i < input->count; i++) {
    tr_tensor_set_index(&call->outputs[0], i, new_position(formats, (tr_tensor_int(input, i) % rank + rank) % rank));
  }
  return TR_OK;
}

static void keep_spatial_letters(char *format) {
  char *end = format;
  for (; *format; format++) {
    if (strchr("DHW", *format)) *end++ = *format;
  }
  *end = '\0';
}

static tr_status_t permute_vector(tr_call_t *call) {
  const formats_t *given = call->state;
  const tr_tensor_t *input = &call->inputs[0];
  TR_TRY(tr_check_rank_between(input, "x", 1, 2));
  size_t count = (size_t)tr_tensor_dims(input)[0];
  int64_t width = input->rank;  // A matrix holds pairs.
  formats_t formats = *given;
  if (count == strlen(formats.from) - 2) {
    keep_spatial_letters(formats.from);
    keep_spatial_letters(formats.to);
  }
  TR_REQUIRE(count == strlen(formats.from) && input->count == (int64_t)count * width,
             "x has shape %s, but needs a value or a pair for each letter of '%s', or for each of its D, H and W",
             TR_TENSOR_SHAPE_TEXT(input), given->from);
  TR_TRY(tr_call_output(call, 0, input->dtype, tr_tensor_shape(input)));
  for (int64_t i = 0; i < (int64_t)count; i++) {
    tr_elements_copy(input->dtype, tr_tensor_element(&call->outputs[0], new_position(&formats, i) * width),
                     tr_tensor_element(input, i * width), width);
  }
  return TR_OK;
}

#define WITH_FORMATS                                                                                       \
  "(x: T) -> (y: T); T: {int32, int64} = int32; src_format: string = 'NHWC'; dst_format: string = 'NCHW'", \
      .state_size = sizeof(formats_t), .create = create_formats

const tr_kernel_def_t tr_data_format_kernels[] = {
    {"DataFormatDimMap" WITH_FORMATS, .compute = map_dimensions},
    {"DataFormatVecPermute" WITH_FORMATS, .compute = permute_vector},
    {0},
};
