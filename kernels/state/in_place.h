#pragma once

#include "executor/kernel.h"
#include "kernels/math/elementwise.h"

// target = op(target, operand), over the step's threads. The two have one shape, and the target is writable.
void tr_apply_in_place(const tr_call_t *call, const tr_elementwise_t *op, tr_tensor_t *target,
                       const tr_tensor_t *operand);

// Adds `term` to `sum`, which is copied first if it is shared. The two have one dtype and shape.
tr_status_t tr_add_in_place(const tr_call_t *call, tr_tensor_t *sum, const tr_tensor_t *term);
