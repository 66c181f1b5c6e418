// Quantizing, dequantizing and both at once are one formula, with its own numbers for each channel of a tensor:
//
//   clamp(round((clamp(x, least, most) + shift) * scale + bias) * out_scale + out_shift, out_least, out_most)
#pragma once

#include "kernels/common/arguments.h"
#include "kernels/common/per_isa.h"

typedef struct {
  double least, most, shift, scale, bias, out_scale, out_shift, out_least, out_most;
} tr_mapping_t;

typedef enum { TR_ROUND_NEVER, TR_ROUND_DOWN, TR_ROUND_HALF_AWAY, TR_ROUND_HALF_TO_EVEN } tr_rounding_t;

// A tensor seen as [outer, count, inner], with a mapping for each of the `count` channels.
typedef struct {
  int64_t count;
  int64_t inner;
  bool is_whole;  // There is no axis, and the whole tensor is the one channel.
  tr_mapping_t *mappings;
  tr_tensor_t storage;
} tr_channels_t;

static inline void tr_channels_deinit(tr_channels_t *channels) { tr_tensor_release(&channels->storage); }
#define TR_AUTO_CHANNELS TR_CLEANUP(tr_channels_deinit) tr_channels_t

// An `axis` of -1 means none. The mappings start as the identity.
tr_status_t tr_channels_init(tr_channels_t *channels, const tr_call_t *call, const tr_tensor_t *tensor, int64_t axis);

static inline int64_t tr_channel_of(const tr_channels_t *channels, int64_t element) {
  return channels->is_whole ? 0 : element / channels->inner % channels->count;
}

// Checks that the two inputs from `first` on hold a lower and an upper end for each channel.
tr_status_t tr_check_ranges(const tr_call_t *call, int first, const tr_channels_t *channels);

// Makes a tensor like `input`, which is of float or double, and computes in that dtype.
tr_status_t tr_map_channels(const tr_call_t *call, const tr_channels_t *channels, tr_rounding_t rounding,
                            const tr_tensor_t *input, tr_tensor_t *out_tensor);

// Output 0 is the gradients of input 0 where input 1 is within its mapping's `least` and `most`, and else zero.
// Outputs 1 and 2, if there are any, have the shape of input 2. With `sums_outliers` they are the sums of the
// gradients below and above the range, and otherwise zero.
tr_status_t tr_output_clamp_gradients(tr_call_t *call, const tr_channels_t *channels, bool sums_outliers);

// Element `i` uses `mappings[i]` if `is_one_each`, and otherwise all use the first.
typedef void tr_map_fn(const tr_mapping_t *mappings, bool is_one_each, tr_rounding_t rounding, const void *from,
                       void *to, int64_t count);

typedef struct {
  tr_map_fn *by_dtype[TR_DTYPE_COUNT];
} tr_mapping_loops_t;

TR_DECLARE_PER_ISA(tr_mapping_loops_t, tr_mapping_loops);
