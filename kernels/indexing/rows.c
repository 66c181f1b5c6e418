#include "kernels/indexing/rows.h"

// Whether any index is outside [0, limit). Only sign bits are gathered, so that the loops vectorize.
static bool widen_indices(const tr_tensor_t *indices, int64_t limit, int64_t *rows) {
  int64_t count = indices->count;
  if (indices->dtype == TR_INT32) {
    const int32_t *narrow = tr_tensor_data(indices);
    for (int64_t i = 0; i < count; i++) rows[i] = narrow[i];
  } else if (indices->dtype != TR_INT64) {
    for (int64_t i = 0; i < count; i++) rows[i] = tr_tensor_int(indices, i);
  }
  int64_t signs = 0;
  for (int64_t i = 0; i < count; i++) signs |= rows[i] | (limit - 1 - rows[i]);
  return signs < 0;
}

tr_status_t tr_rows_of_indices(const tr_call_t *call, const tr_tensor_t *indices, int64_t limit,
                               tr_tensor_t *out_rows) {
  if (indices->dtype == TR_INT64) {
    tr_tensor_share(indices, out_rows);
  } else {
    TR_TRY(tr_tensor_create(tr_call_memory(call), TR_INT64, tr_tensor_shape(indices), out_rows));
  }
  int64_t *rows = tr_tensor_data(out_rows);
  if (!widen_indices(indices, limit, rows)) return TR_OK;
  int64_t bad = 0;
  while (rows[bad] >= 0 && rows[bad] < limit) bad++;
  tr_tensor_release(out_rows);
  return tr_invalid("indices[%" PRId64 "] = %" PRId64 " is not in [0, %" PRId64 ")", bad, tr_tensor_int(indices, bad),
                    limit);
}

TR_ALWAYS_INLINE void flatten_points(const tr_tensor_t *indices, tr_shape_t shape, int64_t *restrict rows,
                                     int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    int64_t row = 0;
    bool is_inside = true;
    for (int axis = 0; axis < shape.rank; axis++) {
      int64_t index = tr_tensor_int(indices, i * shape.rank + axis);
      is_inside &= (uint64_t)index < (uint64_t)shape.dims[axis];
      row = row * shape.dims[axis] + index;
    }
    rows[i] = is_inside ? row : TR_NO_ROW;
  }
}

static tr_status_t bad_point(const tr_tensor_t *indices, int64_t point, tr_shape_t shape) {
  int axis = 0;
  while ((uint64_t)tr_tensor_int(indices, point * shape.rank + axis) < (uint64_t)shape.dims[axis]) axis++;
  return tr_invalid("indices[%" PRId64 ", %d] = %" PRId64 " is not in [0, %" PRId64 ")", point, axis,
                    tr_tensor_int(indices, point * shape.rank + axis), shape.dims[axis]);
}

tr_status_t tr_rows_of_points(const tr_call_t *call, const tr_tensor_t *indices, int64_t count, tr_shape_t shape,
                              int depth, bool ignores_bad_points, tr_tensor_t *out_rows) {
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_INT64, TR_SHAPE(count), out_rows));
  int64_t *rows = tr_tensor_data(out_rows);
  switch (depth) {
    case 1: flatten_points(indices, (tr_shape_t){1, shape.dims}, rows, count); break;
    case 2: flatten_points(indices, (tr_shape_t){2, shape.dims}, rows, count); break;
    default: flatten_points(indices, (tr_shape_t){depth, shape.dims}, rows, count); break;
  }
  for (int64_t i = 0; !ignores_bad_points && i < count; i++) {
    if (TR_LIKELY(rows[i] != TR_NO_ROW)) continue;
    tr_tensor_release(out_rows);
    return bad_point(indices, i, tr_shape_part(shape, 0, depth));
  }
  return TR_OK;
}

tr_status_t tr_create_with_index_policy(const tr_setup_t *setup, void *state) {
  if (!tr_op_find_attr(setup->node->op, "bad_indices_policy")) return TR_OK;
  tr_str_t policy = tr_attr_string(setup->node, "bad_indices_policy");
  *(bool *)state = tr_str_is(policy, "IGNORE");
  TR_REQUIRE(*(bool *)state || policy.size == 0 || tr_str_is(policy, "DEFAULT") || tr_str_is(policy, "ERROR"),
             "bad_indices_policy is '%.*s', not DEFAULT, ERROR or IGNORE", TR_STR_ARGS(policy));
  return TR_OK;
}
