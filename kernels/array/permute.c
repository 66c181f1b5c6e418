// Ops that put a tensor's elements in another order.
#include "kernels/array/tables.h"
#include "kernels/common/outputs.h"
#include "kernels/common/strided.h"

// Reads a vector of different axes, and marks them in `out_is_named`.
static tr_status_t read_axes(const tr_tensor_t *vector, const char *what, int rank, int *out_axes, bool *out_is_named) {
  TR_TRY(tr_check_rank(vector, what, 1));
  memset(out_is_named, 0, (size_t)rank);
  for (int64_t i = 0; i < vector->count; i++) {
    int axis;
    TR_TRY(tr_wrap_axis(tr_tensor_int(vector, i), rank, "an axis", &axis));
    TR_REQUIRE(!out_is_named[axis], "%s has axis %d twice", what, axis);
    out_is_named[axis] = true;
    out_axes[i] = axis;
  }
  return TR_OK;
}

static tr_status_t transpose(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  TR_TRY(tr_check_shape(&call->inputs[1], "perm", TR_SHAPE(input->rank)));
  int permutation[TR_MAX_RANK];
  bool is_named[TR_MAX_RANK];
  TR_TRY(read_axes(&call->inputs[1], "perm", input->rank, permutation, is_named));
  return tr_transpose(call, input, permutation, &call->outputs[0]);
}

static tr_status_t conjugate_transpose(tr_call_t *call) {
  TR_TRY(transpose(call));
  tr_tensor_t *output = &call->outputs[0];
  if (!tr_dtype_in(output->dtype, TR_COMPLEXES)) return TR_OK;
  TR_TRY(tr_tensor_make_writable(tr_call_memory(call), output));
  uint8_t *bytes = tr_tensor_data(output);
  size_t size = tr_dtype_size(output->dtype);
  size_t end = tr_tensor_bytes(output);
  for (size_t i = size - 1; i < end; i += size) bytes[i] ^= 0x80;  // The sign of the imaginary part.
  return TR_OK;
}

static tr_status_t invert_permutation(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  tr_tensor_t *output = &call->outputs[0];
  TR_TRY(tr_check_rank(input, "x", 1));
  TR_TRY(tr_call_output(call, 0, input->dtype, tr_tensor_shape(input)));
  memset(tr_tensor_data(output), -1, tr_tensor_bytes(output));
  for (int64_t i = 0; i < input->count; i++) {
    int64_t value = tr_tensor_int(input, i);
    TR_REQUIRE(value >= 0 && value < input->count, "%" PRId64 " is not in [0, %" PRId64 ")", value, input->count);
    TR_REQUIRE(tr_tensor_int(output, value) < 0, "%" PRId64 " occurs twice", value);
    tr_tensor_set_index(output, value, i);
  }
  return TR_OK;
}

static tr_status_t reverse_axes(tr_call_t *call, const bool *is_reversed) {
  tr_shape_t shape = tr_tensor_shape(&call->inputs[0]);
  int64_t strides[TR_MAX_RANK];
  tr_shape_strides(shape, strides);
  int64_t first = 0;
  for (int i = 0; i < shape.rank; i++) {
    if (!is_reversed[i]) continue;
    first += (shape.dims[i] - 1) * strides[i];
    strides[i] = -strides[i];
  }
  tr_box_t box;
  tr_box_of_shape(shape, NULL, strides, &box);
  return tr_box_extract(call, &box, &call->inputs[0], first, shape, &call->outputs[0]);
}

static tr_status_t reverse(tr_call_t *call) {
  if (call->inputs[0].rank == 0) return tr_forward_input(call);
  TR_TRY(tr_check_shape(&call->inputs[1], "dims", TR_SHAPE(call->inputs[0].rank)));
  return reverse_axes(call, tr_tensor_data(&call->inputs[1]));
}

static tr_status_t reverse_v2(tr_call_t *call) {
  if (call->inputs[0].rank == 0 || call->inputs[0].count == 0) return tr_forward_input(call);
  int axes[TR_MAX_RANK];
  bool is_reversed[TR_MAX_RANK];
  TR_TRY(read_axes(&call->inputs[1], "axis", call->inputs[0].rank, axes, is_reversed));
  return reverse_axes(call, is_reversed);
}

typedef struct {
  int64_t sequence, batch;
} sequence_axes_t;

static tr_status_t create_reverse_sequence(const tr_setup_t *setup, void *state) {
  sequence_axes_t *axes = state;
  *axes = (sequence_axes_t){tr_attr_int(setup->node, "seq_dim"), tr_attr_int(setup->node, "batch_dim")};
  TR_REQUIRE(axes->sequence >= 0 && axes->batch >= 0 && axes->sequence != axes->batch,
             "seq_dim and batch_dim must be different and not negative, but are %" PRId64 " and %" PRId64,
             axes->sequence, axes->batch);
  return TR_OK;
}

static tr_status_t reverse_sequence(tr_call_t *call) {
  const sequence_axes_t *axes = call->state;
  const tr_tensor_t *input = &call->inputs[0];
  const tr_tensor_t *lengths = &call->inputs[1];
  tr_shape_t shape = tr_tensor_shape(input);
  TR_REQUIRE(TR_MAX(axes->sequence, axes->batch) < shape.rank, "seq_dim and batch_dim must be axes of shape %s",
             TR_SHAPE_TEXT(shape));
  TR_TRY(tr_check_shape(lengths, "seq_lengths", TR_SHAPE(shape.dims[axes->batch])));
  TR_TRY(tr_call_output(call, 0, input->dtype, shape));
  int64_t strides[TR_MAX_RANK];
  int64_t backwards[TR_MAX_RANK];
  tr_shape_strides(shape, strides);
  tr_shape_strides(shape, backwards);
  int64_t step = strides[axes->sequence];
  backwards[axes->sequence] = -step;
  tr_dims_t part;
  tr_dims_set(&part, shape);
  part.dims[axes->batch] = 1;
  for (int64_t i = 0; i < lengths->count; i++) {
    int64_t length = tr_tensor_int(lengths, i);
    TR_REQUIRE(length >= 0 && length <= shape.dims[axes->sequence],
               "seq_lengths[%" PRId64 "] = %" PRId64 " is not in [0, %" PRId64 "]", i, length,
               shape.dims[axes->sequence]);
    int64_t first = i * strides[axes->batch];
    int64_t end = first + length * step;
    tr_box_t box;
    part.dims[axes->sequence] = length;
    tr_box_of_shape(tr_dims_shape(&part), strides, backwards, &box);
    tr_box_copy(call, &box, &call->outputs[0], first, input, end - step);
    part.dims[axes->sequence] = shape.dims[axes->sequence] - length;
    tr_box_of_shape(tr_dims_shape(&part), strides, strides, &box);
    tr_box_copy(call, &box, &call->outputs[0], end, input, end);
  }
  return TR_OK;
}

// Gives the whole shift of each axis, in [0, size).
static tr_status_t read_shifts(const tr_call_t *call, tr_shape_t shape, int64_t *out_shifts) {
  const tr_tensor_t *shifts = &call->inputs[1];
  TR_TRY(tr_check_rank_between(shifts, "shift", 0, 1));
  TR_TRY(tr_check_shape(&call->inputs[2], "axis", tr_tensor_shape(shifts)));
  memset(out_shifts, 0, (size_t)shape.rank * sizeof *out_shifts);
  for (int64_t i = 0; i < shifts->count; i++) {
    int axis;
    TR_TRY(tr_wrap_axis(tr_tensor_int(&call->inputs[2], i), shape.rank, "axis", &axis));
    int64_t size = TR_MAX(shape.dims[axis], 1);
    out_shifts[axis] = (out_shifts[axis] + tr_tensor_int(shifts, i) % size + size) % size;
  }
  return TR_OK;
}

// Each shifted axis has a part that moves up and one that wraps around. A bit of `corner` chooses between them.
static tr_status_t roll(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  TR_TRY(tr_check_min_rank(input, "input", 1));
  tr_shape_t shape = tr_tensor_shape(input);
  int64_t shifts[TR_MAX_RANK];
  TR_TRY(read_shifts(call, shape, shifts));
  int shifted_count = 0;
  for (int i = 0; i < shape.rank; i++) shifted_count += shifts[i] != 0;
  if (shifted_count == 0 || input->count == 0) return tr_forward_input(call);
  TR_TRY(tr_call_output(call, 0, input->dtype, shape));
  int64_t strides[TR_MAX_RANK];
  tr_shape_strides(shape, strides);
  for (uint64_t corner = 0; corner >> shifted_count == 0; corner++) {
    tr_box_t box;
    tr_box_init(&box);
    int64_t to = 0;
    int64_t from = 0;
    for (int i = 0, bit = 0; i < shape.rank; i++) {
      bool wraps = shifts[i] && (corner >> bit++ & 1);
      tr_box_add(&box, wraps ? shifts[i] : shape.dims[i] - shifts[i], strides[i], strides[i]);
      to += wraps ? 0 : shifts[i] * strides[i];
      from += wraps ? (shape.dims[i] - shifts[i]) * strides[i] : 0;
    }
    tr_box_copy(call, &box, &call->outputs[0], to, input, from);
  }
  return TR_OK;
}

const tr_kernel_def_t tr_permute_kernels[] = {
    {"Transpose(x: T, perm: Tperm) -> (y: T); T: type; Tperm: {int32, int64} = int32", .compute = transpose},
    {"ConjugateTranspose(x: T, perm: Tperm) -> (y: T); T: type; Tperm: {int32, int64} = int32",
     .compute = conjugate_transpose},
    {"InvertPermutation(x: T) -> (y: T); T: {int32, int64} = int32", .compute = invert_permutation},
    {"Reverse(tensor: T, dims: bool) -> (output: T); T: type", .compute = reverse},
    {"ReverseV2(tensor: T, axis: Tidx) -> (output: T); Tidx: {int32, int64} = int32; T: type", .compute = reverse_v2},
    {"ReverseSequence(input: T, seq_lengths: Tlen) -> (output: T); seq_dim: int; batch_dim: int = 0; T: type; "
     "Tlen: {int32, int64} = int64",
     .state_size = sizeof(sequence_axes_t), .create = create_reverse_sequence, .compute = reverse_sequence},
    {"Roll(input: T, shift: Tshift, axis: Taxis) -> (output: T); T: type; Tshift: {int32, int64}; "
     "Taxis: {int32, int64}",
     .compute = roll},
    {0},
};
