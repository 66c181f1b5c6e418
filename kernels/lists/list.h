// What the TensorList kernels share.
#pragma once

#include "kernels/common/batch.h"
#include "kernels/lists/variants.h"
#include "tensor/tensor_list.h"

// Reads a partial shape from a vector, or from the scalar -1 for an unknown rank.
tr_status_t tr_read_element_shape(const tr_tensor_t *tensor, tr_dims_t *out_shape);

// As tr_read_element_shape, and adds what the list knows.
tr_status_t tr_list_merged_shape(const tr_variant_t *list, const tr_tensor_t *tensor, tr_dims_t *out_shape);

tr_status_t tr_list_check_dtype(const tr_variant_t *list, tr_dtype_t dtype);
tr_status_t tr_list_check_element(const tr_variant_t *list, tr_dtype_t dtype, tr_shape_t shape);
tr_status_t tr_list_check_index(const tr_variant_t *list, int64_t index);

// The list in the first input, whose elements must be of `dtype`.
static inline tr_status_t tr_call_list(const tr_call_t *call, tr_dtype_t dtype, const tr_variant_t **out_list) {
  TR_TRY(tr_call_variant(call, TR_TENSOR_LIST_NAME, out_list));
  return tr_list_check_dtype(*out_list, dtype);
}

// Makes the first output an empty list, with the element shape in `shape`.
tr_status_t tr_call_output_list(tr_call_t *call, tr_dtype_t dtype, const tr_tensor_t *shape, int64_t max_count,
                                tr_variant_t **out_list);

// Moves `*element` in at `index`, and grows the list if that lies past its end.
tr_status_t tr_list_put(const tr_call_t *call, tr_variant_t *list, int64_t index, tr_tensor_t *element);

// The work of making or visiting one element, beside copying its contents.
enum { TR_LIST_ELEMENT_WORK = 50 };
