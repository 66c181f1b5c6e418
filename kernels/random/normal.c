#include "kernels/random/normal.h"

void tr_draw_normal_floats(tr_draws_t *draws, float out_values[2]) {
  float radius = sqrtf(-2 * logf(fmaxf(tr_unit_float(tr_draw_word(draws)), (float)TR_SMALLEST_UNIFORM)));
  float angle = (float)(2 * M_PI * tr_unit_float(tr_draw_word(draws)));
  out_values[0] = sinf(angle) * radius;
  out_values[1] = cosf(angle) * radius;
}

void tr_draw_normal_doubles(tr_draws_t *draws, double out_values[2]) {
  double radius = sqrt(-2 * log(fmax(tr_draw_double(draws), TR_SMALLEST_UNIFORM)));
  double angle = 2 * M_PI * tr_draw_double(draws);
  out_values[0] = sin(angle) * radius;
  out_values[1] = cos(angle) * radius;
}
