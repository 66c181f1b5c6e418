#include "kernels/nn/strips.h"

#define TR_TEMPLATE "kernels/nn/strips.inc"
#define TR_EACH (TR_EACH_DOUBLE | TR_EACH_INT64 | TR_EACH_UINT64)
#include "kernels/common/each_dtype.h"

tr_strip_fn *tr_strip_loop(const tr_call_t *call, tr_dtype_t dtype, tr_strip_op_t op) {
  switch (dtype) {
    case TR_FLOAT: return TR_FOR_ISA(tr_float_strips, call->context->device->isa)->ops[op];
    case TR_DOUBLE: return strips_f64.ops[op];
    case TR_INT64: return strips_i64.ops[op];
    default: return strips_u64.ops[op];
  }
}
