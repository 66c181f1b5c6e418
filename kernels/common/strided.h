// Copies a box of elements between two layouts. Slices, transposes, reversals, tiles, broadcasts and fills are all
// such copies. Strides count elements, and may be negative, or zero in the source.
#pragma once

#include "executor/kernel.h"

// As memcpy, but a short run costs no call: it is covered by two moves that may overlap.
TR_ALWAYS_INLINE void tr_copy_run(char *restrict to, const char *restrict from, size_t size) {
  if (size > 64 || size < 8) {
    memcpy(to, from, size);
  } else if (size >= 32) {
    memcpy(to, from, 32);
    memcpy(to + size - 32, from + size - 32, 32);
  } else if (size >= 16) {
    memcpy(to, from, 16);
    memcpy(to + size - 16, from + size - 16, 16);
  } else {
    memcpy(to, from, 8);
    memcpy(to + size - 8, from + size - 8, 8);
  }
}

// The strides of a dense row-major tensor.
static inline void tr_shape_strides(tr_shape_t shape, int64_t *out_strides) {
  int64_t stride = 1;
  for (int i = shape.rank - 1; i >= 0; i--) {
    out_strides[i] = stride;
    stride *= shape.dims[i];
  }
}

// The strides that stretch a dense tensor of shape `from` to shape `to`, or INVALID_ARGUMENT.
tr_status_t tr_stretch_strides(tr_shape_t from, tr_shape_t to, int64_t *out_strides);

typedef struct {
  int64_t size;
  int64_t to_stride;
  int64_t from_stride;
} tr_box_axis_t;

// Axes of size one are dropped, and no box has 2^63 elements.
enum { TR_MAX_BOX_RANK = 64 };

typedef struct {
  int rank;
  int64_t count;  // Of elements.
  tr_box_axis_t axes[TR_MAX_BOX_RANK];
} tr_box_t;

// Makes a box of one element.
static inline void tr_box_init(tr_box_t *box) {
  box->rank = 0;
  box->count = 1;
}

// Adds an axis inside the others, merging it with its neighbour if it can. Add them in the destination's order.
static inline void tr_box_add(tr_box_t *box, int64_t size, int64_t to_stride, int64_t from_stride) {
  box->count *= size;
  if (size == 1 || box->count == 0) return;
  if (box->rank > 0) {
    const tr_box_axis_t *outer = &box->axes[box->rank - 1];
    if (outer->to_stride == size * to_stride && outer->from_stride == size * from_stride) {
      size *= outer->size;
      box->rank--;
    }
  }
  box->axes[box->rank++] = (tr_box_axis_t){size, to_stride, from_stride};
}

// Makes a box from the strides of each side. NULL stands for those of a dense tensor of `shape`.
void tr_box_of_shape(tr_shape_t shape, const int64_t *to_strides, const int64_t *from_strides, tr_box_t *out_box);

// Whether the box reads one forward run of its source.
static inline bool tr_box_reads_one_run(const tr_box_t *box) {
  return box->rank == 0 || (box->rank == 1 && box->axes[0].from_stride == 1);
}

// Overwrites the box that starts at element `to_first` of `to` with the one at `from_first` of `from`. The tensors
// have one dtype, which may be any, and the two boxes do not overlap. Shards a large copy, unless `call` is NULL.
// Overwrites `box`.
void tr_box_copy(const tr_call_t *call, tr_box_t *box, tr_tensor_t *to, int64_t to_first, const tr_tensor_t *from,
                 int64_t from_first);

// Makes a tensor of `shape` from a box of `input` that is dense in its destination. It shares the elements if they
// are one run. Overwrites `box`.
tr_status_t tr_box_extract(const tr_call_t *call, tr_box_t *box, const tr_tensor_t *input, int64_t first,
                           tr_shape_t shape, tr_tensor_t *out_tensor);

// Sets every element of `to` to the first element of `value`.
void tr_fill(const tr_call_t *call, tr_tensor_t *to, const tr_tensor_t *value);
void tr_fill_zeros(const tr_call_t *call, tr_tensor_t *to);

// Makes a tensor whose axis `i` is axis `permutation[i]` of `input`. It shares the elements if none would move.
tr_status_t tr_transpose(const tr_call_t *call, const tr_tensor_t *input, const int *permutation,
                         tr_tensor_t *out_tensor);
