// Convolutions and their two gradients, by whichever method is fastest for the shape.
#pragma once

#include "kernels/linalg/onednn.h"

// The tensors are in one dtype from tr_image_dtype, have the convolution's shapes, and are not empty. Each function
// writes the one that it is named for. For the gradients, `output` is the output's gradient.
typedef struct {
  const tr_call_t *call;
  tr_onednn_cache_t *cache;
  tr_convolution_t shape;
  const tr_tensor_t *input;
  const tr_tensor_t *filter;
  const tr_tensor_t *output;
  const tr_epilogue_t *epilogue;  // Optional, and only for the output.
} tr_conv_t;

tr_status_t tr_conv_output(const tr_conv_t *conv);
tr_status_t tr_conv_input_gradient(const tr_conv_t *conv);
tr_status_t tr_conv_filter_gradient(const tr_conv_t *conv);

// The rest is for the methods.

static inline int64_t tr_conv_pixels(const tr_conv_t *conv) { return conv->output->count / conv->shape.out_channels; }

static inline double tr_conv_pixel_nanos(const tr_conv_t *conv) {
  double slowness = conv->shape.groups == conv->shape.out_channels ? 3 : 1;
  return (double)conv->filter->count * TR_TERM_NANOS * slowness;
}

// For floats. These give UNIMPLEMENTED where they do not apply, perhaps after writing to the output.
tr_status_t tr_winograd_output(const tr_conv_t *conv);
tr_status_t tr_direct_output(const tr_conv_t *conv);
tr_status_t tr_packed_patches_output(const tr_conv_t *conv);  // For one group.

// These copy each output pixel's inputs into a row, and multiply matrices. They apply to everything.
tr_status_t tr_patches_output(const tr_conv_t *conv);
tr_status_t tr_patches_input_gradient(const tr_conv_t *conv);

// Adds the share of output pixels [begin, end). Uses the step's threads if that is all of them.
tr_status_t tr_patches_add_filter_gradient(const tr_conv_t *conv, int64_t begin, int64_t end);
