#include "kernels/nn/winograd_check.h"

#include <float.h>

#include "base/alloc.h"
#include "tensor/half.h"

enum {
  TAPS = 9,
  ALL_TAPS = (1 << TAPS) - 1,
  MAX_RATIO = 16,        // An input is large if the largest of its tile is at most this many times its size.
  MIN_LARGE_INPUTS = 4,  // Fewer might all meet small weights.
};

static void measure_weights(const tr_conv_t *conv, tr_winograd_check_t *check) {
  float of_taps[TAPS] = {0};
  const float *row = tr_tensor_data(conv->filter);
  for (int tap = 0; tap < TAPS; tap++) {
    for (int64_t channel = 0; channel < check->channels; channel++, row += conv->shape.out_channels) {
      float weight = check->loops->largest_magnitude(row, conv->shape.out_channels);
      check->largest_weights[channel] = TR_MAX(check->largest_weights[channel], weight);
      of_taps[tap] = TR_MAX(of_taps[tap], weight);
    }
  }
  float least = check->loops->largest_magnitude(of_taps, TAPS) / MAX_RATIO;
  for (int tap = 0; tap < TAPS; tap++) check->strong_taps |= (unsigned)(of_taps[tap] >= least) << tap;
}

static bool connects(const tr_conv_t *conv, int64_t input, int64_t output) {
  const float *weights = (const float *)tr_tensor_data(conv->filter) + input * conv->shape.out_channels + output;
  for (int tap = 0; tap < TAPS; tap++) {
    if (tr_bits_of_float(weights[tap * (conv->filter->count / TAPS)]) & INT32_MAX) return true;
  }
  return false;
}

// An output channel whose weights are all zeros is exact, and so does not count.
static bool is_dense(const tr_conv_t *conv, const tr_winograd_check_t *check) {
  int64_t first = -1;
  for (int64_t input = 0; input < check->channels; input++) {
    if (check->largest_weights[input] == 0) continue;
    if (first < 0) first = input;
    for (int64_t output = 0; output < conv->shape.out_channels; output++) {
      if (connects(conv, input, output) != connects(conv, first, output)) return false;
    }
  }
  return true;
}

static void destroy(tr_object_t *object) { tr_free(object); }

static tr_status_t create(const tr_conv_t *conv, tr_winograd_check_t **out_check) {
  static const tr_class_t type = {"filter summary", destroy};
  int64_t channels = conv->shape.window.channels;
  tr_winograd_check_t *check = *out_check = tr_alloc_array(1, sizeof *check + (size_t)channels * sizeof(float));
  if (!check) return tr_out_of_memory();
  tr_object_init(&check->object, &type);
  check->loops = TR_FOR_ISA(tr_winograd_loops, conv->call->context->device->isa);
  check->channels = channels;
  measure_weights(conv, check);
  check->is_dense = is_dense(conv, check);
  return TR_OK;
}

tr_status_t tr_winograd_check_for(const tr_conv_t *conv, tr_winograd_check_t **out_check) {
  tr_onednn_cache_t *cache = conv->cache;
  if (!cache->has_constant_filter) return create(conv, out_check);
  tr_lock(&cache->mutex);
  *out_check = (tr_winograd_check_t *)tr_retain(cache->filter_summary);
  tr_unlock(&cache->mutex);
  if (*out_check) return TR_OK;
  TR_TRY(create(conv, out_check));
  tr_lock(&cache->mutex);
  if (!cache->filter_summary) cache->filter_summary = tr_retain(&(*out_check)->object);
  tr_unlock(&cache->mutex);
  return TR_OK;
}

// Counts the inputs of each pixel that are of at least one size. A pixel is read only when it is first asked for.
typedef struct {
  const tr_winograd_check_t *check;
  const tr_winograd_tile_t *tile;
  float least;
  uint64_t is_counted;
  int counts[TR_WINOGRAD_MAX_SIDE * TR_WINOGRAD_MAX_SIDE];
} pixel_counts_t;

static void init_pixel_counts(const tr_winograd_check_t *check, const tr_winograd_tile_t *tile, float least,
                              pixel_counts_t *pixel_counts) {
  pixel_counts->check = check;
  pixel_counts->tile = tile;
  pixel_counts->least = TR_MAX(least, FLT_MIN);
  pixel_counts->is_counted = 0;
}

TR_ALWAYS_INLINE int count_in_pixel(pixel_counts_t *pixel_counts, int pixel) {
  const tr_winograd_check_t *check = pixel_counts->check;
  if (!(pixel_counts->is_counted >> pixel & 1)) {
    pixel_counts->is_counted |= 1ULL << pixel;
    pixel_counts->counts[pixel] = check->loops->count_at_least(
        pixel_counts->tile->pixels[pixel], check->largest_weights, check->channels, pixel_counts->least);
  }
  return pixel_counts->counts[pixel];
}

static bool window_has(pixel_counts_t *pixel_counts, int output, unsigned taps, int wanted) {
  for (int tap = 0; tap < TAPS && wanted > 0; tap++) {
    if (taps >> tap & 1) wanted -= count_in_pixel(pixel_counts, tr_winograd_tap_pixel(pixel_counts->tile, output, tap));
  }
  return wanted <= 0;
}

// Each window holds one of the four pixels in the middle of the tile, and for most data that pixel settles it.
tr_winograd_verdict_t tr_winograd_check_tile(const tr_winograd_check_t *check, const tr_winograd_tile_t *tile) {
  tr_winograd_verdict_t verdict = {0};
  if (tile->largest_input == 0) return verdict;
  pixel_counts_t large;
  pixel_counts_t nonzero;
  init_pixel_counts(check, tile, tile->largest_input / MAX_RATIO, &large);
  init_pixel_counts(check, tile, 0, &nonzero);
  int side = tile->side;
  int half = side / 2 - 1;
  for (int top = 0; top < tile->rows; top += half) {
    for (int left = 0; left < tile->columns; left += half) {
      int middle = (half + (top > 0)) * side + half + (left > 0);
      if (check->strong_taps == ALL_TAPS && count_in_pixel(&large, middle) >= MIN_LARGE_INPUTS) continue;
      for (int i = top; i < TR_MIN(top + half, tile->rows); i++) {
        for (int output = i * side + left; output < i * side + TR_MIN(left + half, tile->columns); output++) {
          if (window_has(&large, output, check->strong_taps, MIN_LARGE_INPUTS)) continue;
          verdict.inaccurate |= 1U << output;
          if (!window_has(&nonzero, output, ALL_TAPS, 1)) verdict.zero |= 1U << output;
        }
      }
    }
  }
  return verdict;
}
