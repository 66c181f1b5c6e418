#include "kernels/random/variates.h"

double tr_round_to(tr_dtype_t dtype, double value) {
  if (dtype == TR_HALF) return tr_float_of_half(tr_half_of_float((float)value));
  return dtype == TR_FLOAT ? (float)value : value;
}

int tr_next_uniforms(tr_philox_t *philox, tr_dtype_t dtype, double out_values[TR_BLOCK_WORDS]) {
  uint32_t words[TR_BLOCK_WORDS];
  tr_philox_next(philox, words);
  if (dtype == TR_DOUBLE) {
    out_values[0] = tr_unit_double(words[0], words[1]);
    out_values[1] = tr_unit_double(words[2], words[3]);
    return 2;
  }
  for (int i = 0; i < TR_BLOCK_WORDS; i++) out_values[i] = tr_unit_float(words[i] << tr_missing_mantissa_bits(dtype));
  return TR_BLOCK_WORDS;
}

// The Box-Muller transform: each pair of uniform values gives a radius and an angle.
int tr_next_normals(tr_philox_t *philox, tr_dtype_t dtype, double out_values[TR_BLOCK_WORDS]) {
  int count = tr_next_uniforms(philox, dtype == TR_DOUBLE ? TR_DOUBLE : TR_FLOAT, out_values);
  for (double *pair = out_values; pair < out_values + count; pair += 2) {
    double uniform = TR_MAX(pair[0], TR_SMALLEST_UNIFORM);
    double angle = 2 * M_PI * pair[1];
    if (dtype == TR_DOUBLE) {
      double radius = sqrt(-2 * log(uniform));
      pair[0] = sin(angle) * radius;
      pair[1] = cos(angle) * radius;
    } else {
      float radius = sqrtf(-2 * logf((float)uniform));
      pair[0] = tr_round_to(dtype, sinf((float)angle) * radius);
      pair[1] = tr_round_to(dtype, cosf((float)angle) * radius);
    }
  }
  return count;
}
