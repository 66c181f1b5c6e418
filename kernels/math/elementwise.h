// Applies any elementwise op to runs of elements of any dtype that has it.
//
//   tr_elementwise_t add;
//   TR_TRY(tr_elementwise_init(&add, setup->device->isa, "AddV2", dtype));  // Best done in `create`.
//   tr_elementwise_apply(&add, row, row, update, width);
//
// The arithmetic ops are AddV2, Sub, Mul, Div, Minimum and Maximum. An integer divided by zero gives zero, so check
// first with tr_elementwise_check.
#pragma once

#include "kernels/math/loop.h"
#include "tensor/tensor.h"

// Loops that cost less than this are not worth offering to other threads.
enum { TR_UNSHARDED_NANOS = 20000 };

typedef struct {
  tr_elementwise_loop_t loop;
  tr_isa_t isa;
  tr_dtype_t dtype;
  tr_dtype_t result_dtype;
  bool widens;  // The elements are half or bfloat16, and the loop is float's.
  float parameter;
  int32_t direct_count;  // Up to this many results need only one call of `loop`: no widening, check or sharding.
  uint8_t operand_sizes[TR_MAX_OPERANDS];
} tr_elementwise_t;

// UNIMPLEMENTED if there is no such op for `dtype`. A quantized dtype counts as the integer that holds it.
tr_status_t tr_elementwise_init(tr_elementwise_t *op, tr_isa_t isa, const char *op_name, tr_dtype_t dtype);

// Fails if the op forbids one of these values as its second operand: a zero divisor or a negative exponent.
tr_status_t tr_elementwise_check(const tr_elementwise_t *op, const tr_tensor_t *second_operand);

void tr_elementwise_run_widened(const tr_elementwise_t *op, const tr_stretch_t *run);

TR_ALWAYS_INLINE void tr_elementwise_run(const tr_elementwise_t *op, const tr_stretch_t *run) {
  if (TR_UNLIKELY(run->count == 0)) return;
  if (TR_UNLIKELY(op->widens)) {
    tr_elementwise_run_widened(op, run);
  } else {
    op->loop.run(run);
  }
}

// out[i] = op(a[i], b[i]). `out` may be `a` or `b`. A unary op ignores `b`.
TR_ALWAYS_INLINE void tr_elementwise_apply(const tr_elementwise_t *op, void *out, const void *a, const void *b,
                                           int64_t count) {
  tr_elementwise_run(op, &(tr_stretch_t){out, {a, b}, count, 0, op->parameter});
}

// out[i] = op(a[i], *b), for an op that broadcasts. `out` may be `a`.
TR_ALWAYS_INLINE void tr_elementwise_apply_scalar(const tr_elementwise_t *op, void *out, const void *a, const void *b,
                                                  int64_t count) {
  tr_elementwise_run(op, &(tr_stretch_t){out, {a, b}, count, 2, op->parameter});
}
