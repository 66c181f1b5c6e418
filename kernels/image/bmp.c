#include <stdlib.h>

#include "kernels/image/codecs.h"

// Where the header has its fields.
enum { PIXELS_AT = 10, WIDTH_AT = 18, HEIGHT_AT = 22, BITS_AT = 28, HEADER_SIZE = 32 };

static int64_t field(tr_str_t bytes, int offset) {
  int32_t value;
  memcpy(&value, bytes.data + offset, sizeof value);
  return value;
}

// The file has blue first. As in TensorFlow, a pixel of one byte is taken for gray, whatever the palette says.
static void convert_pixel(const uint8_t *from, int stored_channels, uint8_t *to, int channels) {
  for (int i = 0; i < TR_MIN(channels, 3); i++) to[i] = from[stored_channels == 1 ? 0 : 2 - i];
  if (channels == 4) to[3] = stored_channels == 4 ? from[3] : UINT8_MAX;
}

tr_status_t tr_bmp_decode(const tr_context_t *context, tr_str_t bytes, int channels, tr_tensor_t *out_image) {
  TR_REQUIRE(bytes.size >= HEADER_SIZE, "BMP: the header is cut short");
  int64_t start = field(bytes, PIXELS_AT);
  int64_t width = field(bytes, WIDTH_AT);
  int64_t height = llabs(field(bytes, HEIGHT_AT));
  bool is_top_down = field(bytes, HEIGHT_AT) < 0;
  int bits = (int)(field(bytes, BITS_AT) & UINT16_MAX);
  TR_REQUIRE(bits == 8 || bits == 24 || bits == 32, "BMP: pixels must have 8, 24 or 32 bits, not %d", bits);
  int stored_channels = bits / 8;
  if (channels == 0) channels = stored_channels;
  TR_REQUIRE(channels > 1 || stored_channels == 1, "BMP: an image in color cannot give 1 channel");
  TR_REQUIRE(start >= 0 && width > 0 && height > 0, "BMP: the header is malformed");
  int64_t row_size = (width * stored_channels + 3) / 4 * 4;
  int64_t spare = (int64_t)bytes.size - start - width * stored_channels;
  TR_REQUIRE(spare >= 0 && spare / row_size >= height - 1, "BMP: the file is cut short");
  TR_TRY(tr_tensor_create(context->device->memory, TR_UINT8, TR_SHAPE(height, width, channels), out_image));
  uint8_t *to = tr_tensor_data(out_image);
  for (int64_t y = 0; y < height; y++) {
    const uint8_t *row = (const uint8_t *)bytes.data + start + (is_top_down ? y : height - 1 - y) * row_size;
    for (int64_t x = 0; x < width; x++, to += channels)
      convert_pixel(row + x * stored_channels, stored_channels, to, channels);
  }
  return TR_OK;
}
