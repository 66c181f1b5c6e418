#include "kernels/common/arguments.h"
#include "kernels/math/family.h"

#define TR_TEMPLATE "kernels/math/cross.inc"
#define TR_EACH TR_EACH_REALS
#include "kernels/common/each_dtype.h"

static tr_status_t compute_cross(tr_call_t *call) {
  static void (*const cross[TR_DTYPE_COUNT])(void *, const void *, const void *, int64_t) = {TR_ROW_REALS(cross)};
  const tr_tensor_t *a = &call->inputs[0];
  const tr_tensor_t *b = &call->inputs[1];
  TR_TRY(tr_check_shape(b, "b", tr_tensor_shape(a)));
  TR_TRY(tr_check_min_rank(a, "a", 1));
  if (tr_tensor_dims(a)[a->rank - 1] != 3) {
    return tr_error(TR_FAILED_PRECONDITION, "a cross product needs vectors of 3 elements, but the shape is %s",
                    TR_TENSOR_SHAPE_TEXT(a));
  }
  TR_TRY(tr_call_output(call, 0, a->dtype, tr_tensor_shape(a)));
  cross[a->dtype](tr_tensor_data(call->outputs), tr_tensor_data(a), tr_tensor_data(b), a->count);
  return TR_OK;
}

const tr_kernel_def_t tr_cross_kernels[] = {
    {.signature = "Cross(a: T, b: T) -> (product: T); T: {reals}", .compute = compute_cross},
    {0},
};
