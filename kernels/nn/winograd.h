// Winograd's transforms for 3x3 filters. A square tile of 2 or 4 outputs a side comes from a square of inputs that is
// larger by two. Transformed, the inputs and the filter have as many points as that square, and the convolution is a
// separate product over the channels at each point: 16 instead of 36 for the small tile, 36 instead of 144 for the
// large one.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/common/per_isa.h"

enum { TR_WINOGRAD_MAX_SIDE = 6, TR_WINOGRAD_MIN_CHANNELS = 16 };

// Pixels and points go row by row. Point `p` of a tile is at `points + p * point_step`.
typedef struct {
  int tile_side;
  // Returns the largest magnitude of any input times the scale of its channel.
  float (*transform_input)(const float *const *pixels, const float *scales, int64_t channels, float *points,
                           int64_t point_step);
  // Returns whether all the outputs are finite.
  bool (*transform_output)(const float *points, int64_t point_step, int64_t channels, float *const *pixels);
  // The filter has nine taps of `count` floats.
  void (*transform_filter)(const float *filter, int64_t count, int point, float *out_point);
} tr_winograd_form_t;

typedef struct {
  tr_winograd_form_t forms[2];
  float (*largest_magnitude)(const float *values, int64_t count);
  // How many of the magnitudes reach `least` when each is multiplied by its scale.
  int (*count_at_least)(const float *values, const float *scales, int64_t count, float least);
} tr_winograd_loops_t;

TR_DECLARE_PER_ISA(tr_winograd_loops_t, tr_winograd_loops);
