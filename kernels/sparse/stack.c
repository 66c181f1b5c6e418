#include "kernels/sparse/stack.h"

// What TensorFlow calls a variant that holds one tensor.
static const char box_type[] = "tensorflow::Tensor";

tr_status_t tr_box_part(tr_tensor_t *part, tr_tensor_t *boxes, int64_t index) {
  tr_variant_t *box = tr_variant_create(box_type, tr_str(""), 1);
  if (!box) {
    tr_tensor_release(part);
    return tr_out_of_memory();
  }
  tr_tensor_move(part, &box->items[0]);
  tr_tensor_set_object(boxes, index, &box->object);
  return TR_OK;
}

const tr_tensor_t *tr_boxed_part(const tr_tensor_t *boxes, int64_t index) {
  const tr_variant_t *box = (const tr_variant_t *)tr_tensor_object(boxes, index);
  return box && box->count == 1 && strcmp(box->type_name, box_type) == 0 ? &box->items[0] : NULL;
}

tr_status_t tr_sparse_box(const tr_call_t *call, tr_tensor_t *out_boxes) {
  TR_TRY(tr_check_rank(&call->inputs[0], "sparse_indices", 2));
  TR_TRY(tr_check_rank(&call->inputs[1], "sparse_values", 1));
  TR_TRY(tr_check_rank(&call->inputs[2], "sparse_shape", 1));
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_VARIANT, TR_SHAPE(3), out_boxes));
  for (int i = 0; i < 3; i++) TR_TRY(tr_box_part(&call->inputs[i], out_boxes, i));
  return TR_OK;
}

static tr_status_t box_row(const tr_call_t *call, const tr_sparse_t *sparse, int64_t first, int64_t count, int64_t row,
                           tr_tensor_t *boxes) {
  int rank = sparse->rank - 1;
  tr_tensor_t part;
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_INT64, TR_SHAPE(count, rank), &part));
  for (int64_t i = 0; i < count; i++) {
    memcpy(tr_int64s(&part) + i * rank, tr_sparse_index(sparse, first + i) + 1, (size_t)rank * sizeof(int64_t));
  }
  TR_TRY(tr_box_part(&part, boxes, 3 * row));
  TR_TRY(tr_tensor_view(sparse->values, first, TR_SHAPE(count), &part));
  TR_TRY(tr_box_part(&part, boxes, 3 * row + 1));
  TR_TRY(tr_shape_vector(call, (tr_shape_t){rank, sparse->dims + 1}, &part));
  return tr_box_part(&part, boxes, 3 * row + 2);
}

static tr_status_t box_rows(const tr_call_t *call, const tr_sparse_t *sparse, tr_tensor_t *boxes) {
  int64_t empty_row = -1;  // Empty rows share their boxes, so that they cost no memory outside the budget.
  tr_object_t **box = tr_tensor_data(boxes);
  for (int64_t row = 0, first = 0; row < sparse->dims[0]; row++) {
    int64_t count = 0;
    while (first + count < sparse->count && tr_sparse_index(sparse, first + count)[0] == row) count++;
    if (count == 0 && empty_row >= 0) {
      tr_elements_copy(TR_VARIANT, box + 3 * row, box + 3 * empty_row, 3);
      continue;
    }
    TR_TRY(box_row(call, sparse, first, count, row, boxes));
    if (count == 0) empty_row = row;
    first += count;
  }
  return TR_OK;
}

tr_status_t tr_sparse_unstack(const tr_call_t *call, tr_tensor_t *out_boxes) {
  tr_sparse_t sparse;
  TR_TRY(tr_sparse_of(call->inputs, &sparse));
  TR_REQUIRE(sparse.rank > 1, "the sparse tensor must have a rank of at least 2, not %d", sparse.rank);
  TR_AUTO_TENSOR offsets = {0};
  TR_TRY(tr_sparse_dense_offsets(call, &sparse, &offsets));
  TR_TRY(tr_sparse_check_order(&sparse, &offsets));
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_VARIANT, TR_SHAPE(sparse.dims[0], 3), out_boxes));
  return box_rows(call, &sparse, out_boxes);
}

static tr_status_t open_boxes(const tr_tensor_t *boxes, int64_t index, tr_dtype_t dtype, tr_sparse_t *out_sparse) {
  const tr_tensor_t *parts[3];
  for (int i = 0; i < 3; i++) {
    parts[i] = tr_boxed_part(boxes, 3 * index + i);
    tr_dtype_t wanted = i == 1 ? dtype : TR_INT64;
    TR_REQUIRE(parts[i], "part %d of sparse tensor %" PRId64 " is not a tensor", i, index);
    TR_REQUIRE(parts[i]->dtype == wanted, "part %d of sparse tensor %" PRId64 " has dtype %s, not %s", i, index,
               tr_dtype_name(parts[i]->dtype), tr_dtype_name(wanted));
  }
  return tr_sparse_init(parts[0], parts[1], parts[2], out_sparse);
}

// Appends the boxed tensors' dimensions to `shape`.
static tr_status_t measure_stack(const tr_tensor_t *boxes, tr_dtype_t dtype, tr_dims_t *shape, int64_t *out_entries) {
  int outer_rank = shape->rank;
  *out_entries = 0;
  for (int64_t i = 0; i < boxes->count / 3; i++) {
    tr_sparse_t sparse;
    TR_TRY(open_boxes(boxes, i, dtype, &sparse));
    if (i == 0) TR_TRY(tr_dims_append(shape, tr_sparse_shape(&sparse)));
    TR_REQUIRE(sparse.rank == shape->rank - outer_rank, "sparse tensor %" PRId64 " has rank %d, but the first has %d",
               i, sparse.rank, shape->rank - outer_rank);
    int64_t *dims = shape->dims + outer_rank;
    for (int axis = 0; axis < sparse.rank; axis++) dims[axis] = TR_MAX(dims[axis], sparse.dims[axis]);
    *out_entries += sparse.count;
  }
  return TR_OK;
}

tr_status_t tr_sparse_stack(tr_call_t *call, const tr_tensor_t *boxes, tr_dtype_t dtype) {
  TR_REQUIRE(boxes->rank > 0 && boxes->count > 0 && tr_tensor_dims(boxes)[boxes->rank - 1] == 3,
             "there must be at least one sparse tensor, each in 3 parts, but their shape is %s",
             TR_TENSOR_SHAPE_TEXT(boxes));
  tr_shape_t outer = tr_shape_part(tr_tensor_shape(boxes), 0, boxes->rank - 1);
  tr_dims_t shape;
  tr_dims_set(&shape, outer);
  int64_t entries = 0;
  TR_TRY(measure_stack(boxes, dtype, &shape, &entries));
  TR_TRY(tr_call_output(call, 0, TR_INT64, TR_SHAPE(entries, shape.rank)));
  TR_TRY(tr_call_output(call, 1, dtype, TR_SHAPE(entries)));
  int64_t *index = tr_int64s(&call->outputs[0]);
  for (int64_t i = 0, first = 0; i < boxes->count / 3; i++) {
    tr_sparse_t sparse;
    TR_TRY(open_boxes(boxes, i, dtype, &sparse));
    for (int64_t j = 0; j < sparse.count; j++, index += shape.rank) {
      if (outer.rank) tr_index_at_offset(outer, i, index);
      for (int axis = 0; axis < sparse.rank; axis++) index[outer.rank + axis] = tr_sparse_index(&sparse, j)[axis];
    }
    tr_place_elements(&call->outputs[1], first, sparse.values);
    first += sparse.count;
  }
  return tr_shape_vector(call, tr_dims_shape(&shape), &call->outputs[2]);
}

double tr_sparse_unstack_work(const tr_call_t *call) {
  const tr_tensor_t *shape = &call->inputs[2];
  return tr_sparse_work(call) + (shape->count ? 2000 * (double)tr_int64s(shape)[0] : 0);
}

double tr_sparse_stack_work(TR_UNUSED const tr_call_t *call) { return 1e9; }
