#include "kernels/image/codecs.h"

#include "tests/support/support.h"

enum { PNG, JPEG, PROGRESSIVE_JPEG, GIF, BMP, FORMAT_COUNT };
enum { MEMORY_LIMIT = 1 << 20 };

// Makes a file of 9 x 12 pixels if there is an encoder, and otherwise of one pixel that is [3, 2, 1].
static void make_file(int format, tr_buf_t *file) {
  static const char gif[] = "GIF89a\1\0\1\0\x80\0\0\3\2\1\0\0\0,\0\0\0\0\1\0\1\0\0\2\2\x44\1\0;";
  static const char bmp[58] = {'B', 'M', [10] = 54, [18] = 1, [22] = 1, [28] = 24, [54] = 1, 2, 3};
  TR_AUTO_TENSOR image = {0};
  assert_ok(tr_tensor_create(NULL, TR_UINT8, TR_SHAPE(9, 12, 3), &image));
  for (int i = 0; i < image.count; i++) ((uint8_t *)tr_tensor_data(&image))[i] = (uint8_t)(3 - i % 3 + i / 3);
  tr_jpeg_encoding_t options = {.quality = 100, .is_progressive = format == PROGRESSIVE_JPEG};
  switch (format) {
    case PNG: assert_ok(tr_png_encode(&image, -1, file)); break;
    case GIF: tr_buf_append(file, gif, sizeof gif - 1); break;
    case BMP: tr_buf_append(file, bmp, sizeof bmp); break;
    default: assert_ok(tr_jpeg_encode(&image, &options, file));
  }
}

static tr_status_t decode(int format, tr_str_t file, tr_tensor_t *out_image) {
  tr_device_t device = {0};
  TR_TRY(tr_memory_create(MEMORY_LIMIT, &device.memory));
  const tr_context_t context = {.device = &device, .cancel = &(tr_cancel_t){0}};
  const tr_jpeg_decoding_t options = {.shrink_factor = 1, .is_accurate = true, .acceptable_fraction = 1};
  tr_status_t status;
  switch (format) {
    case PNG: status = tr_png_decode(&context, file, 0, TR_UINT8, out_image); break;
    case GIF: status = tr_gif_decode(&context, file, INT64_MAX, out_image); break;
    case BMP: status = tr_bmp_decode(&context, file, 0, out_image); break;
    default: status = tr_jpeg_decode(&context, file, 0, &options, out_image);
  }
  tr_memory_release(device.memory);
  return status;
}

static void each_format_gives_its_pixels(TR_UNUSED void **state) {
  for (int format = 0; format < FORMAT_COUNT; format++) {
    TR_AUTO_BUF file = {0};
    make_file(format, &file);
    TR_AUTO_TENSOR image = {0};
    assert_ok(decode(format, tr_buf_str(&file), &image));
    assert_int_equal(image.count, format < GIF ? 9 * 12 * 3 : 3);
    int slack = format == JPEG || format == PROGRESSIVE_JPEG ? 2 : 0;
    for (int i = 0; i < image.count; i++)
      assert_in_range(tr_tensor_int(&image, i) - (3 - i % 3 + i / 3) + slack, 0, 2 * slack);
  }
}

static void a_file_that_is_cut_short_is_refused(TR_UNUSED void **state) {
  for (int format = 0; format < FORMAT_COUNT; format++) {
    TR_AUTO_BUF file = {0};
    make_file(format, &file);
    for (size_t size = 0; size + 2 < file.size; size++) {
      TR_AUTO_TENSOR image = {0};
      assert_fails(decode(format, (tr_str_t){file.data, size}, &image), TR_INVALID_ARGUMENT, "");
    }
  }
}

static void a_damaged_file_stays_within_the_memory_limit(TR_UNUSED void **state) {
  uint64_t seed = 1;
  for (int i = 0; i < 3000; i++) {
    TR_AUTO_BUF file = {0};
    make_file(i % FORMAT_COUNT, &file);
    for (int j = 0; j < 2; j++) file.data[test_random(&seed, (uint32_t)file.size)] = (char)test_random(&seed, 256);
    TR_AUTO_TENSOR image = {0};
    tr_status_t status = decode(i % FORMAT_COUNT, tr_buf_str(&file), &image);
    if (!status) assert_in_range(image.count, 1, MEMORY_LIMIT);
    if (status && tr_status_code(status) != TR_RESOURCE_EXHAUSTED) {
      assert_fails(status, TR_INVALID_ARGUMENT, "");
    } else {
      tr_status_free(status);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(each_format_gives_its_pixels),
      leak_checked_test(a_file_that_is_cut_short_is_refused),
      leak_checked_test(a_damaged_file_stays_within_the_memory_limit),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
