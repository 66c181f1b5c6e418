// Ops that put a border around a tensor.
#include "kernels/array/pad.h"

#include "kernels/array/tables.h"
#include "kernels/common/outputs.h"
#include "kernels/common/strided.h"

// What a border is made of: `value`, or if that is NULL a mirror image that skips `gap` elements at the edge.
typedef struct {
  const tr_tensor_t *value;
  int64_t gap;
} border_t;

tr_status_t tr_read_paddings(const tr_tensor_t *matrix, const char *what, int first_axis, int count,
                             tr_paddings_t *paddings) {
  TR_TRY(tr_check_shape(matrix, what, TR_SHAPE(count, 2)));
  for (int i = 0; i < count; i++) {
    int64_t before = paddings->before[first_axis + i] = tr_tensor_int(matrix, 2L * i);
    int64_t after = paddings->after[first_axis + i] = tr_tensor_int(matrix, 2L * i + 1);
    TR_REQUIRE(before >= 0 && after >= 0, "%s[%d] is [%" PRId64 ", %" PRId64 "], which is negative", what, i, before,
               after);
  }
  return TR_OK;
}

// Writes the part of `output` that has `shape` and starts at `first`. A mirror image runs back from `source`.
static void write_border(const tr_call_t *call, border_t border, tr_shape_t shape, const int64_t *strides, int axis,
                         int64_t first, int64_t source, tr_tensor_t *output) {
  tr_box_t box;
  tr_box_init(&box);
  for (int i = 0; i < shape.rank; i++) {
    int64_t mirrored = i == axis ? -strides[i] : strides[i];
    tr_box_add(&box, shape.dims[i], strides[i], border.value ? 0 : mirrored);
  }
  tr_box_copy(call, &box, output, first, border.value ? border.value : output, border.value ? 0 : source);
}

// Copies the input to the middle, and then grows it one axis at a time, so that each element is written once.
static tr_status_t surround(const tr_call_t *call, const tr_tensor_t *input, const tr_paddings_t *paddings,
                            border_t border, tr_tensor_t *out_tensor) {
  tr_dims_t part;
  tr_dims_set(&part, tr_tensor_shape(input));
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape = {part.rank, dims};
  for (int i = 0; i < shape.rank; i++) {
    TR_REQUIRE(!__builtin_add_overflow(part.dims[i], paddings->before[i], &dims[i]) &&
                   !__builtin_add_overflow(dims[i], paddings->after[i], &dims[i]),
               "dimension %d is too long after padding", i);
  }
  if (tr_shape_equal(shape, tr_dims_shape(&part))) return tr_tensor_view(input, 0, shape, out_tensor);
  TR_TRY(tr_tensor_create(tr_call_memory(call), input->dtype, shape, out_tensor));
  int64_t strides[TR_MAX_RANK];
  tr_shape_strides(shape, strides);
  int64_t first = 0;
  for (int i = 0; i < shape.rank; i++) first += paddings->before[i] * strides[i];
  tr_box_t box;
  tr_box_of_shape(tr_dims_shape(&part), strides, NULL, &box);
  tr_box_copy(call, &box, out_tensor, first, input, 0);

  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    int64_t stride = strides[axis];
    int64_t end = first + part.dims[axis] * stride;
    part.dims[axis] = paddings->after[axis];
    write_border(call, border, tr_dims_shape(&part), strides, axis, end, end - (1 + border.gap) * stride, out_tensor);
    int64_t source = first + (paddings->before[axis] - 1 + border.gap) * stride;
    first -= paddings->before[axis] * stride;
    part.dims[axis] = paddings->before[axis];
    write_border(call, border, tr_dims_shape(&part), strides, axis, first, source, out_tensor);
    part.dims[axis] = dims[axis];
  }
  return TR_OK;
}

tr_status_t tr_pad(const tr_call_t *call, const tr_tensor_t *input, const tr_paddings_t *paddings,
                   const tr_tensor_t *value, tr_tensor_t *out_tensor) {
  tr_tensor_t zero = {.dtype = input->dtype, .count = 1};
  return surround(call, input, paddings, (border_t){.value = value ? value : &zero}, out_tensor);
}

tr_status_t tr_crop(const tr_call_t *call, const tr_tensor_t *input, const tr_paddings_t *paddings,
                    tr_tensor_t *out_tensor) {
  tr_dims_t shape;
  tr_dims_set(&shape, tr_tensor_shape(input));
  int64_t strides[TR_MAX_RANK];
  tr_shape_strides(tr_tensor_shape(input), strides);
  int64_t first = 0;
  for (int i = 0; i < shape.rank; i++) {
    TR_REQUIRE(paddings->before[i] <= shape.dims[i] - paddings->after[i],
               "cannot take %" PRId64 " and %" PRId64 " off dimension %d of shape %s", paddings->before[i],
               paddings->after[i], i, TR_TENSOR_SHAPE_TEXT(input));
    shape.dims[i] -= paddings->before[i] + paddings->after[i];
    first += paddings->before[i] * strides[i];
  }
  tr_box_t box;
  tr_box_of_shape(tr_dims_shape(&shape), NULL, strides, &box);
  return tr_box_extract(call, &box, input, first, tr_dims_shape(&shape), out_tensor);
}

static double pad_work(const tr_call_t *call) {
  tr_shape_t shape = tr_tensor_shape(&call->inputs[0]);
  const tr_tensor_t *paddings = &call->inputs[1];
  double count = 1;
  for (int64_t i = 0; i < TR_MIN(shape.rank, paddings->count / 2) && count < 0x1p64; i++) {
    count *= (double)shape.dims[i] + tr_tensor_real(paddings, 2 * i) + tr_tensor_real(paddings, 2 * i + 1);
  }
  return TR_MAX(count, 0);
}

static tr_status_t pad(tr_call_t *call) {
  const tr_tensor_t *value = call->input_count > 2 ? &call->inputs[2] : NULL;
  if (value) TR_TRY(tr_check_rank(value, "constant_values", 0));
  tr_paddings_t paddings;
  TR_TRY(tr_read_paddings(&call->inputs[1], "paddings", 0, call->inputs[0].rank, &paddings));
  return tr_pad(call, &call->inputs[0], &paddings, value, &call->outputs[0]);
}

static tr_status_t create_mirror(const tr_setup_t *setup, void *state) {
  ((border_t *)state)->gap = tr_str_is(tr_attr_string(setup->node, "mode"), "REFLECT");
  return TR_OK;
}

static tr_status_t check_mirror(const tr_paddings_t *paddings, int axis, int64_t size, int64_t gap) {
  int64_t widest = TR_MAX(paddings->before[axis], paddings->after[axis]);
  TR_REQUIRE(widest <= size - gap, "a padding of %" PRId64 " is too wide to mirror dimension %d, of size %" PRId64,
             widest, axis, size);
  return TR_OK;
}

static tr_status_t mirror_pad(tr_call_t *call) {
  const border_t *border = call->state;
  tr_shape_t shape = tr_tensor_shape(&call->inputs[0]);
  tr_paddings_t paddings;
  TR_TRY(tr_read_paddings(&call->inputs[1], "paddings", 0, shape.rank, &paddings));
  for (int i = 0; i < shape.rank; i++) TR_TRY(check_mirror(&paddings, i, shape.dims[i], border->gap));
  return surround(call, &call->inputs[0], &paddings, *border, &call->outputs[0]);
}

#define PADDINGS "Tpaddings: {int32, int64} = int32"
#define MIRRORED PADDINGS "; mode: {'REFLECT', 'SYMMETRIC'}", .state_size = sizeof(border_t), .create = create_mirror

const tr_kernel_def_t tr_pad_kernels[] = {
    {"Pad(input: T, paddings: Tpaddings) -> (output: T); T: type; " PADDINGS, .compute = pad, .work = pad_work},
    {"PadV2(input: T, paddings: Tpaddings, constant_values: T) -> (output: T); T: type; " PADDINGS, .compute = pad,
     .work = pad_work},
    {"MirrorPad(input: T, paddings: Tpaddings) -> (output: T); T: type; " MIRRORED, .compute = mirror_pad,
     .work = pad_work},
    {0},
};
