// A slice is a rectangular part of a tensor, such as the part of a partitioned variable that one task holds.
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "proto/bundle.pb-c.h"
#include "tensor/tensor.h"

typedef struct {
  int rank;
  int64_t whole[TR_MAX_RANK];  // The dimensions of the whole tensor.
  int64_t start[TR_MAX_RANK];
  int64_t size[TR_MAX_RANK];
  // Whether the extent was given as "-", which means the whole dimension. Checkpoints distinguish that from an explicit
  // range that covers the whole dimension.
  bool is_open[TR_MAX_RANK];
} tr_slice_t;

static inline tr_shape_t tr_slice_shape(const tr_slice_t *slice) { return (tr_shape_t){slice->rank, slice->size}; }
static inline tr_shape_t tr_slice_whole(const tr_slice_t *slice) { return (tr_shape_t){slice->rank, slice->whole}; }

// Makes the slice that covers a whole tensor.
void tr_slice_all(tr_shape_t whole, tr_slice_t *out_slice);

// Parses the dimensions of the whole tensor, followed by an extent for each dimension. For example, "11 4 6,5:-" is the
// last five rows of an 11 x 4 matrix.
tr_status_t tr_slice_parse(tr_str_t text, tr_slice_t *out_slice);

// Returns false unless `proto` is a slice that lies within `whole`.
bool tr_slice_from_proto(const Tensorflow__TensorSliceProto *proto, tr_shape_t whole, tr_slice_t *out_slice);

// Returns a message in `arena`, which must be guarded.
Tensorflow__TensorSliceProto *tr_slice_to_proto(const tr_slice_t *slice, tr_arena_t *arena);

// Appends the key under which a checkpoint stores this slice of the tensor `name`.
void tr_slice_append_key(const tr_slice_t *slice, tr_str_t name, tr_buf_t *key);

// Gives the part that two slices of the same tensor have in common, and returns its number of elements.
int64_t tr_slice_intersect(const tr_slice_t *a, const tr_slice_t *b, tr_slice_t *out_shared);

// How many elements of `box` follow one another both in a tensor that holds `from` and in one that holds `to`.
int64_t tr_slice_run(const tr_slice_t *box, const tr_slice_t *from, const tr_slice_t *to);

// Copies the elements within `box`, which must not be empty, from `source` to `target`. `source` holds the slice
// `from`, and `target` holds the slice `to`.
void tr_slice_copy(const tr_slice_t *box, const tr_slice_t *from, const tr_tensor_t *source, const tr_slice_t *to,
                   tr_tensor_t *target);
