// The loops behind convert.h. They lead to and from a few intermediate dtypes; other conversions take two steps.
#pragma once

#include "kernels/common/per_isa.h"
#include "tensor/dtype.h"

typedef void tr_convert_fn(void *restrict to, const void *restrict from, int64_t count);

typedef struct {
  tr_convert_fn *to_intermediate[TR_DTYPE_COUNT];
  tr_convert_fn *from_intermediate[TR_DTYPE_COUNT];
} tr_convert_intermediate_t;

TR_DECLARE_PER_ISA(tr_convert_intermediate_t, tr_float_intermediate);
