// Fills tensors from the distributions that have no parameter for each element.
#pragma once

#include "executor/kernel.h"
#include "kernels/common/per_isa.h"
#include "kernels/random/philox.h"

typedef enum { TR_UNIFORM, TR_NORMAL, TR_TRUNCATED_NORMAL, TR_RANDOM_BITS, TR_UNIFORM_INT } tr_distribution_t;

typedef struct {
  tr_distribution_t distribution;
  tr_philox_t philox;
  uint64_t lowest;  // These two are for TR_UNIFORM_INT, and wrap around.
  uint64_t range;
} tr_random_fill_t;

typedef struct {
  // `tensor` has a float dtype for the first three distributions, and 32-bit or 64-bit integers for the others.
  void (*fill)(const tr_call_t *call, const tr_random_fill_t *fill, tr_tensor_t *tensor);
} tr_random_loops_t;

TR_DECLARE_PER_ISA(tr_random_loops_t, tr_random_loops);
