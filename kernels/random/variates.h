// Uniform and normal values, a block of the stream at a time, for samplers that use a varying number of them.
#pragma once

#include <math.h>

#include "base/macros.h"
#include "kernels/random/philox.h"
#include "tensor/dtype.h"

// Keeps the logarithm of the Box-Muller transform finite.
#define TR_SMALLEST_UNIFORM 1e-7

// How many fewer bits a dtype's mantissa has than a float's.
static inline int tr_missing_mantissa_bits(tr_dtype_t dtype) {
  if (dtype == TR_HALF) return 13;
  return dtype == TR_BFLOAT16 ? 16 : 0;
}

// The nearest half, float or double.
double tr_round_to(tr_dtype_t dtype, double value);

// These give values of `dtype`, which is half, float or double, and return how many: two doubles or four others.
int tr_next_uniforms(tr_philox_t *philox, tr_dtype_t dtype, double out_values[TR_BLOCK_WORDS]);
int tr_next_normals(tr_philox_t *philox, tr_dtype_t dtype, double out_values[TR_BLOCK_WORDS]);

// Gives doubles one by one, the later of each block's two first. Start from `{.philox = ...}`.
typedef struct {
  tr_philox_t philox;
  int uniforms_left;
  int normals_left;
  double uniforms[TR_BLOCK_WORDS];
  double normals[TR_BLOCK_WORDS];
} tr_variates_t;

static inline double tr_variates_uniform(tr_variates_t *variates) {
  if (!variates->uniforms_left) {
    variates->uniforms_left = tr_next_uniforms(&variates->philox, TR_DOUBLE, variates->uniforms);
  }
  return variates->uniforms[--variates->uniforms_left];
}

static inline double tr_variates_normal(tr_variates_t *variates) {
  if (!variates->normals_left) {
    variates->normals_left = tr_next_normals(&variates->philox, TR_DOUBLE, variates->normals);
  }
  return variates->normals[--variates->normals_left];
}
