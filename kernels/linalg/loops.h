// The hot loops of this family, by dtype.
#pragma once

#include "kernels/common/per_isa.h"
#include "kernels/linalg/gemm.h"

typedef struct {
  // Needs no set-up and no memory. Leaves the epilogue to the caller.
  void (*multiply[TR_DTYPE_COUNT])(const tr_gemm_t *gemm);
  void (*finish[TR_DTYPE_COUNT])(const tr_epilogue_t *epilogue, void *output, tr_matrix_block_t block);
} tr_linalg_loops_t;

TR_DECLARE_PER_ISA(tr_linalg_loops_t, tr_linalg_loops);
