// Finds the outputs of a tile that Winograd's method would not give as accurately as a direct convolution.
//
// The method mixes all the inputs of a tile, so each output's rounding error is in proportion to the largest of them.
// That is harmless for an output whose own window has several inputs of about that size. An input's size is its
// magnitude times the largest weight of its channel, so the test does not depend on how the channels are scaled.
#pragma once

#include "kernels/nn/convolve.h"
#include "kernels/nn/winograd.h"

// What the test needs to know of a filter. Counted and immutable.
typedef struct {
  tr_object_t object;
  const tr_winograd_loops_t *loops;
  int64_t channels;
  bool is_dense;            // No output channel ignores an input channel that another uses. The test assumes that.
  unsigned strong_taps;     // A bit for each tap whose weights are not all much smaller than another tap's.
  float largest_weights[];  // Of each input channel.
} tr_winograd_check_t;

// Gives a new reference, which the caller releases even if this fails.
tr_status_t tr_winograd_check_for(const tr_conv_t *conv, tr_winograd_check_t **out_check);

typedef struct {
  int side;  // Of the square of inputs.
  const float *pixels[TR_WINOGRAD_MAX_SIDE * TR_WINOGRAD_MAX_SIDE];
  int rows;  // These two count the outputs that are inside the image.
  int columns;
  float largest_input;  // By size.
} tr_winograd_tile_t;

// The pixel under one tap of an output's window. An output is named by the first pixel of its window.
static inline int tr_winograd_tap_pixel(const tr_winograd_tile_t *tile, int output, int tap) {
  return output + tap / 3 * tile->side + tap % 3;
}

// Each has a bit for each output.
typedef struct {
  uint32_t inaccurate;
  uint32_t zero;  // Those of the inaccurate ones to which no input contributes.
} tr_winograd_verdict_t;

tr_winograd_verdict_t tr_winograd_check_tile(const tr_winograd_check_t *check, const tr_winograd_tile_t *tile);
