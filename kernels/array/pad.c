// Ops that put a border around a tensor.
#include "kernels/array/pad.h"

#include "kernels/array/tables.h"
#include "kernels/common/outputs.h"
#include "kernels/common/strided.h"
#include "kernels/math/elementwise.h"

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

double tr_padded_count(tr_shape_t shape, const tr_tensor_t *matrix, int first_axis) {
  double count = 1;
  for (int i = 0; i < shape.rank; i++) {
    int64_t pair = 2L * (i - first_axis);
    double size = (double)shape.dims[i];
    if (pair >= 0 && pair + 1 < matrix->count) size += tr_tensor_real(matrix, pair) + tr_tensor_real(matrix, pair + 1);
    count = TR_MIN(count * TR_MAX(size, 0), 0x1p64);
  }
  return count;
}

static double pad_work(const tr_call_t *call) {
  return tr_padded_count(tr_tensor_shape(&call->inputs[0]), &call->inputs[1], 0);
}

static tr_status_t pad(tr_call_t *call) {
  bool has_value = call->input_count > 2;
  if (has_value) TR_TRY(tr_check_rank(&call->inputs[2], "constant_values", 0));
  tr_paddings_t paddings;
  TR_TRY(tr_read_paddings(&call->inputs[1], "paddings", 0, call->inputs[0].rank, &paddings));
  return tr_pad(call, &call->inputs[0], &paddings, has_value ? &call->inputs[2] : NULL, &call->outputs[0]);
}

typedef struct {
  int64_t gap;
  tr_elementwise_t add;  // For the gradient.
} mirror_t;

static tr_status_t create_mirror(const tr_setup_t *setup, void *state) {
  ((mirror_t *)state)->gap = tr_str_is(tr_attr_string(setup->node, "mode"), "REFLECT");
  return TR_OK;
}

static tr_status_t create_mirror_grad(const tr_setup_t *setup, void *state) {
  TR_TRY(create_mirror(setup, state));
  return tr_elementwise_init(&((mirror_t *)state)->add, setup->device->isa, "AddV2", tr_attr_dtype(setup->node, "T"));
}

static tr_status_t check_mirror(const tr_paddings_t *paddings, int axis, int64_t size, int64_t gap) {
  int64_t widest = TR_MAX(paddings->before[axis], paddings->after[axis]);
  TR_REQUIRE(size >= gap && widest <= size - gap,
             "a padding of %" PRId64 " is too wide to mirror dimension %d, of size %" PRId64, widest, axis, size);
  return TR_OK;
}

static tr_status_t mirror_pad(tr_call_t *call) {
  const mirror_t *mirror = call->state;
  tr_shape_t shape = tr_tensor_shape(&call->inputs[0]);
  tr_paddings_t paddings;
  TR_TRY(tr_read_paddings(&call->inputs[1], "paddings", 0, shape.rank, &paddings));
  for (int i = 0; i < shape.rank; i++) TR_TRY(check_mirror(&paddings, i, shape.dims[i], mirror->gap));
  return surround(call, &call->inputs[0], &paddings, (border_t){.gap = mirror->gap}, &call->outputs[0]);
}

// Adds each border along `axis` to the elements that it mirrors.
static void fold_borders(const mirror_t *mirror, const tr_paddings_t *paddings, int axis, tr_tensor_t *tensor) {
  tr_shape_t shape = tr_tensor_shape(tensor);
  int64_t before = paddings->before[axis];
  int64_t after = paddings->after[axis];
  int64_t end = shape.dims[axis] - after;
  int64_t inner = tr_shape_product(shape, axis + 1, shape.rank);
  for (int64_t first = 0; before + after > 0 && first < tensor->count; first += shape.dims[axis] * inner) {
    for (int64_t i = 0; i < before + after; i++) {
      int64_t outside = i < before ? i : end + i - before;
      int64_t inside = i < before ? 2 * before - 1 + mirror->gap - outside : 2 * end - 1 - mirror->gap - outside;
      char *sum = tr_tensor_element(tensor, first + inside * inner);
      tr_elementwise_apply(&mirror->add, sum, sum, tr_tensor_element(tensor, first + outside * inner), inner);
    }
  }
}

static tr_status_t mirror_pad_grad(tr_call_t *call) {
  const mirror_t *mirror = call->state;
  TR_AUTO_TENSOR folded = {0};
  tr_tensor_move(&call->inputs[0], &folded);
  tr_paddings_t paddings;
  TR_TRY(tr_read_paddings(&call->inputs[1], "paddings", 0, folded.rank, &paddings));
  TR_TRY(tr_tensor_make_writable(tr_call_memory(call), &folded));
  for (int i = 0; i < folded.rank; i++) {
    int64_t size = TR_MAX(tr_tensor_dims(&folded)[i] - paddings.before[i], -1) - paddings.after[i];
    TR_TRY(check_mirror(&paddings, i, size, mirror->gap));
    fold_borders(mirror, &paddings, i, &folded);
  }
  return tr_crop(call, &folded, &paddings, &call->outputs[0]);
}

#define PADDINGS "Tpaddings: {int32, int64} = int32"
#define MIRRORED PADDINGS "; mode: {'REFLECT', 'SYMMETRIC'}", .state_size = sizeof(mirror_t)

const tr_kernel_def_t tr_pad_kernels[] = {
    {"Pad(input: T, paddings: Tpaddings) -> (output: T); T: type; " PADDINGS, .compute = pad, .work = pad_work},
    {"PadV2(input: T, paddings: Tpaddings, constant_values: T) -> (output: T); T: type; " PADDINGS, .compute = pad,
     .work = pad_work},
    {"MirrorPad(input: T, paddings: Tpaddings) -> (output: T); T: type; " MIRRORED, .create = create_mirror,
     .compute = mirror_pad, .work = pad_work},
    {"MirrorPadGrad(input: T, paddings: Tpaddings) -> (output: T); T: {numbers}; " MIRRORED,
     .create = create_mirror_grad, .compute = mirror_pad_grad},
    {0},
};
