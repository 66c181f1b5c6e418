// The Box-Muller transform, which makes two standard normal values of two uniform ones.
#pragma once

#include <math.h>

#include "kernels/random/philox.h"

// Keeps the logarithm finite.
#define TR_SMALLEST_UNIFORM 1e-7

// Takes two words.
void tr_draw_normal_floats(tr_draws_t *draws, float out_values[2]);

// Takes four words.
void tr_draw_normal_doubles(tr_draws_t *draws, double out_values[2]);
