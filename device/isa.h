// The vector instruction sets that kernels choose from at run time.
#pragma once

#include "base/status.h"

typedef enum { TR_ISA_BASELINE, TR_ISA_AVX2, TR_ISA_AVX512, TR_ISA_COUNT } tr_isa_t;

// Gives the best instruction set that this processor supports, up to `cap`, which is "baseline", "avx2", "avx512", or
// NULL for no cap. AVX2 here includes FMA and F16C. AVX-512 means its F, BW, DQ and VL parts.
tr_status_t tr_isa_choose(const char *cap, tr_isa_t *out_isa);

const char *tr_isa_name(tr_isa_t isa);
