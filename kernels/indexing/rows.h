// Gathers and scatters see a tensor as a list of rows. Each form of index is first checked and turned into int64 row
// numbers, so that one loop serves them all.
#pragma once

#include "kernels/common/outputs.h"
#include "kernels/common/strided.h"

// Stands for an index that is out of range and is to be ignored.
enum { TR_NO_ROW = -1 };

// For `work`, where the rows are those of a variable.
enum { TR_TYPICAL_ROW_WIDTH = 64 };

// Checks that each index is in [0, limit). The result has the shape of `indices`.
tr_status_t tr_rows_of_indices(const tr_call_t *call, const tr_tensor_t *indices, int64_t limit, tr_tensor_t *out_rows);

// `indices` holds `count` points in the first `depth` dimensions of `shape`. The result is a vector.
tr_status_t tr_rows_of_points(const tr_call_t *call, const tr_tensor_t *indices, int64_t count, tr_shape_t shape,
                              int depth, bool ignores_bad_points, tr_tensor_t *out_rows);

// A `create` whose state is a bool: whether the op's `bad_indices_policy`, if it has one, is to ignore them.
tr_status_t tr_create_with_index_policy(const tr_setup_t *setup, void *state);

typedef struct {
  size_t bytes;
  bool holds_objects;
} tr_row_type_t;

static inline tr_row_type_t tr_row_type(tr_dtype_t dtype, int64_t width) {
  return (tr_row_type_t){(size_t)width * tr_dtype_size(dtype), tr_dtype_in(dtype, TR_OBJECTS)};
}

TR_ALWAYS_INLINE void tr_row_copy(tr_row_type_t type, char *to, const char *from) {
  if (type.holds_objects) {
    tr_elements_copy(TR_VARIANT, to, from, (int64_t)(type.bytes / sizeof(tr_object_t *)));
  } else if (type.bytes == 4) {
    memcpy(to, from, 4);
  } else {
    tr_copy_run(to, from, type.bytes);
  }
}

// A rough cost of copying a row from a random place.
static inline double tr_row_nanos(tr_row_type_t type) { return 3 + 0.1 * (double)type.bytes; }
