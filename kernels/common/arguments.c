#include "kernels/common/arguments.h"

#include "tensor/proto.h"

tr_status_t tr_rank_error(const tr_tensor_t *tensor, const char *what, int least, int most) {
  const char *bound = "";
  if (least != most) bound = tensor->rank < least ? "at least " : "at most ";
  return tr_invalid("%s must have rank %s%d, but has shape %s", what, bound, tensor->rank < least ? least : most,
                    TR_TENSOR_SHAPE_TEXT(tensor));
}

tr_status_t tr_read_ints(const tr_tensor_t *tensor, const char *what, tr_dims_t *out_values) {
  TR_TRY(tr_check_rank(tensor, what, 1));
  TR_REQUIRE(tensor->count <= TR_MAX_RANK, "%s has %" PRId64 " values, but ranks are limited to %d", what,
             tensor->count, TR_MAX_RANK);
  out_values->rank = (int)tensor->count;
  for (int i = 0; i < out_values->rank; i++) out_values->dims[i] = tr_tensor_int(tensor, i);
  return TR_OK;
}

tr_status_t tr_read_int_or_ints(const tr_tensor_t *tensor, const char *what, tr_dims_t *out_values) {
  if (tensor->rank > 0) return tr_read_ints(tensor, what, out_values);
  tr_dims_set(out_values, TR_SHAPE(tr_tensor_int(tensor, 0)));
  return TR_OK;
}

tr_status_t tr_read_shape(const tr_tensor_t *tensor, const char *what, tr_dims_t *out_shape) {
  TR_TRY(tr_read_ints(tensor, what, out_shape));
  int64_t count;
  tr_status_t status = tr_shape_count(tr_dims_shape(out_shape), &count);
  return status ? tr_status_annotate(status, "%s", what) : TR_OK;
}

tr_status_t tr_read_shape_attr(const tr_node_t *node, const char *name, tr_dims_t *out_shape) {
  tr_shape_t shape;
  TR_TRY(tr_status_annotate(tr_shape_from_proto(tr_node_attr(node, name)->shape, out_shape->dims, &shape), "%s", name));
  out_shape->rank = shape.rank;
  return TR_OK;
}

double tr_product_of_ints(const tr_tensor_t *tensor) {
  double product = 1;
  for (int64_t i = 0; i < TR_MIN(tensor->count, TR_MAX_RANK) && product < 0x1p64; i++) {
    product *= (double)TR_MAX(tr_tensor_int(tensor, i), 0);
  }
  return product;
}
