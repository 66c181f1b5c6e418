// The arithmetic that the sparse kernels do on their values, once they have matched the entries up.
#pragma once

#include "tensor/tensor.h"

typedef enum {
  TR_COMBINE_ASSIGN,
  TR_COMBINE_ADD,
  TR_COMBINE_MULTIPLY,  // This and those below are for real dtypes.
  TR_COMBINE_DIVIDE,
  TR_COMBINE_MAXIMUM,
  TR_COMBINE_MINIMUM,
} tr_combine_t;

// Combines each element `i` of `from`, in order, into element `positions[i]` of `to`, or into element `i` if
// `positions` is NULL. A negative position is skipped. The tensors have the same number dtype.
tr_status_t tr_combine(tr_combine_t operation, tr_tensor_t *to, const int64_t *positions, const tr_tensor_t *from);
