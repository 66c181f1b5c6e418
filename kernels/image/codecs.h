// Image files to and from tensors of shape [height, width, channels]. A bad file is INVALID_ARGUMENT.
#pragma once

#include "base/buf.h"
#include "executor/kernel.h"

// For each decoder, `channels` is 1, 3 or 4, or 0 for as many as the file has. After a failure `out_image` may hold a
// tensor, which the caller releases.

// `dtype` is uint8 or uint16. A file with 8 bits gives uint8 either way.
tr_status_t tr_png_decode(const tr_context_t *context, tr_str_t bytes, int channels, tr_dtype_t dtype,
                          tr_tensor_t *out_image);

// `image` is of uint8 or uint16, with 1 to 4 channels. `level` is zlib's.
tr_status_t tr_png_encode(const tr_tensor_t *image, int level, tr_buf_t *out_bytes);

typedef struct {
  int shrink_factor;
  bool smooths_chroma;
  bool is_accurate;
  bool recovers_truncated;
  float acceptable_fraction;  // Of the rows. The rest of a damaged image is black.
  const int32_t *crop;        // Optional: top, left, height and width.
} tr_jpeg_decoding_t;

tr_status_t tr_jpeg_decode(const tr_context_t *context, tr_str_t bytes, int channels, const tr_jpeg_decoding_t *options,
                           tr_tensor_t *out_image);

tr_status_t tr_jpeg_read_shape(tr_str_t bytes, int64_t out_dims[3]);

typedef struct {
  int quality;
  bool is_progressive;
  bool optimizes_size;
  bool halves_chroma;
  int density_unit;  // 1 for inches, 2 for centimetres.
  int x_density;
  int y_density;
  tr_str_t xmp_metadata;
} tr_jpeg_encoding_t;

// `image` is of uint8, with 1 or 3 channels.
tr_status_t tr_jpeg_encode(const tr_tensor_t *image, const tr_jpeg_encoding_t *options, tr_buf_t *out_bytes);

// Gives [frames, height, width, 3].
tr_status_t tr_gif_decode(const tr_context_t *context, tr_str_t bytes, int64_t max_frames, tr_tensor_t *out_image);

tr_status_t tr_bmp_decode(const tr_context_t *context, tr_str_t bytes, int channels, tr_tensor_t *out_image);
