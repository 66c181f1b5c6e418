// The ops that _FusedMatMul and the fused convolutions take in: BiasAdd, BiasAdd and Add, or FusedBatchNorm, and then
// perhaps an activation. Their arguments follow the two operands.
#pragma once

#include "kernels/linalg/epilogue.h"

// The attrs that every fused op has, for its signature.
#define TR_FUSION_ATTRS \
  "num_args: int >= 0; fused_ops: list(string) = []; epsilon: float = 0.0001; leakyrelu_alpha: float = 0.2"

// A zeroed one fuses nothing.
typedef struct {
  bool has_bias;
  bool has_batch_norm;
  bool has_residual;
  tr_activation_function_t activation;
  float epsilon;
} tr_fusion_t;

// Leaves `out_fusion` as it is if the op is not a fused one.
tr_status_t tr_fusion_read(const tr_setup_t *setup, tr_fusion_t *out_fusion);

// A fusion with the arguments of one call. Start from a zeroed one.
typedef struct {
  const tr_epilogue_t *epilogue;  // For the kernel to apply. NULL if nothing is fused.
  tr_epilogue_t storage;
  tr_tensor_t scale;
  tr_tensor_t bias;
  tr_tensor_t residual;
} tr_fused_t;

void tr_fused_deinit(tr_fused_t *fused);
#define TR_AUTO_FUSED TR_CLEANUP(tr_fused_deinit) tr_fused_t

// `shape` is that of the result as it is computed, with its channels last. If `is_final` is false, the op's output
// has another layout.
tr_status_t tr_fusion_begin(const tr_call_t *call, const tr_fusion_t *fusion, tr_dtype_t dtype, tr_shape_t shape,
                            bool is_final, tr_fused_t *fused);

// Adds a residual that did not line up with the result, which is now in its final layout and may grow to broadcast.
tr_status_t tr_fusion_end(const tr_call_t *call, const tr_fusion_t *fusion, tr_fused_t *fused, tr_tensor_t *result);
