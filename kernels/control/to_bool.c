#include "kernels/control/family.h"

// The truth of a predicate, as If and While see it: a scalar is true unless it is zero or empty, and any other tensor
// if it has elements.
static tr_status_t to_bool(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  bool is_true = input->count > 0;
  if (input->rank == 0) {
    TR_REQUIRE(tr_dtype_in(input->dtype, TR_REALS | TR_DTYPE_BIT(TR_BOOL) | TR_DTYPE_BIT(TR_STRING)),
               "a %s cannot be a predicate", tr_dtype_name(input->dtype));
    is_true = input->dtype == TR_STRING ? tr_tensor_string(input, 0).size > 0 : tr_tensor_real(input, 0) != 0;
  }
  call->outputs[0] = tr_tensor_scalar(TR_BOOL, &is_true);
  return TR_OK;
}

const tr_kernel_def_t tr_to_bool_kernels[] = {
    {.signature = "ToBool(input: T) -> (output: bool); T: type", .compute = to_bool, .flags = TR_KERNEL_TRIVIAL},
    {0},
};
