// Reads and checks the small inputs that steer a kernel. `what` names the input in messages. Integer inputs may
// have any integer dtype.
#pragma once

#include <inttypes.h>

#include "executor/kernel.h"

// A shape that owns its dimensions. It is large, so declare it without an initializer and set `rank`.
typedef struct {
  int rank;
  int64_t dims[TR_MAX_RANK];
} tr_dims_t;

static inline tr_shape_t tr_dims_shape(const tr_dims_t *dims) { return (tr_shape_t){dims->rank, dims->dims}; }

static inline void tr_dims_set(tr_dims_t *dims, tr_shape_t shape) {
  dims->rank = shape.rank;
  for (int i = 0; i < shape.rank; i++) dims->dims[i] = shape.dims[i];
}

// Dimensions [begin, end) of a shape.
static inline tr_shape_t tr_shape_part(tr_shape_t shape, int begin, int end) {
  return begin < end ? (tr_shape_t){end - begin, shape.dims + begin} : TR_SCALAR;
}

static inline tr_status_t tr_dims_append(tr_dims_t *dims, tr_shape_t more) {
  TR_REQUIRE(dims->rank + more.rank <= TR_MAX_RANK, "a rank of %d is over the limit of %d", dims->rank + more.rank,
             TR_MAX_RANK);
  for (int i = 0; i < more.rank; i++) dims->dims[dims->rank++] = more.dims[i];
  return TR_OK;
}

// The shape with one more dimension, of `size`, at `axis`.
static inline tr_status_t tr_dims_with_axis(tr_shape_t shape, int axis, int64_t size, tr_dims_t *out_dims) {
  tr_dims_set(out_dims, tr_shape_part(shape, 0, axis));
  TR_TRY(tr_dims_append(out_dims, TR_SHAPE(size)));
  return tr_dims_append(out_dims, tr_shape_part(shape, axis, shape.rank));
}

TR_FAILS tr_status_t tr_rank_error(const tr_tensor_t *tensor, const char *what, int least, int most);

static inline tr_status_t tr_check_rank_between(const tr_tensor_t *tensor, const char *what, int least, int most) {
  return tensor->rank >= least && tensor->rank <= most ? TR_OK : tr_rank_error(tensor, what, least, most);
}

static inline tr_status_t tr_check_rank(const tr_tensor_t *tensor, const char *what, int rank) {
  return tr_check_rank_between(tensor, what, rank, rank);
}

static inline tr_status_t tr_check_min_rank(const tr_tensor_t *tensor, const char *what, int least) {
  return tr_check_rank_between(tensor, what, least, TR_MAX_RANK);
}

static inline tr_status_t tr_check_shape(const tr_tensor_t *tensor, const char *what, tr_shape_t shape) {
  TR_REQUIRE(tr_shape_equal(tr_tensor_shape(tensor), shape), "%s must have shape %s, but has %s", what,
             TR_SHAPE_TEXT(shape), TR_TENSOR_SHAPE_TEXT(tensor));
  return TR_OK;
}

// The value of a tensor of rank 0.
static inline tr_status_t tr_read_int(const tr_tensor_t *tensor, const char *what, int64_t *out_value) {
  TR_TRY(tr_check_rank(tensor, what, 0));
  *out_value = tr_tensor_int(tensor, 0);
  return TR_OK;
}

// Accepts an axis in [-rank, rank), and gives it in [0, rank).
static inline tr_status_t tr_wrap_axis(int64_t axis, int rank, const char *what, int *out_axis) {
  TR_REQUIRE(axis >= -rank && axis < rank, "%s is %" PRId64 ", which is not in [%d, %d)", what, axis, -rank, rank);
  *out_axis = (int)(axis < 0 ? axis + rank : axis);
  return TR_OK;
}

// As tr_wrap_axis, from a tensor of rank 0.
static inline tr_status_t tr_read_axis(const tr_tensor_t *tensor, int rank, const char *what, int *out_axis) {
  TR_TRY(tr_check_rank(tensor, what, 0));
  return tr_wrap_axis(tr_tensor_int(tensor, 0), rank, what, out_axis);
}

// The values of a vector of at most TR_MAX_RANK integers, unchecked.
tr_status_t tr_read_ints(const tr_tensor_t *tensor, const char *what, tr_dims_t *out_values);

// As tr_read_ints, and a scalar stands for a vector of one.
tr_status_t tr_read_int_or_ints(const tr_tensor_t *tensor, const char *what, tr_dims_t *out_values);

// A vector that is a valid shape, as tr_shape_count defines it.
tr_status_t tr_read_shape(const tr_tensor_t *tensor, const char *what, tr_dims_t *out_shape);

// A `shape` attr, which may be partial.
tr_status_t tr_read_shape_attr(const tr_node_t *node, const char *name, tr_dims_t *out_shape);

// For `work`: the product of the values of an integer tensor that has not been checked.
double tr_product_of_ints(const tr_tensor_t *tensor);
