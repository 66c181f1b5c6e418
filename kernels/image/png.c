#include <png.h>

#include "base/alloc.h"
#include "kernels/image/codecs.h"

// libpng reports an error by a long jump, so all that outlives one is kept here.
typedef struct {
  png_structp png;
  png_infop info;
  tr_status_t status;
  bool ran_out_of_memory;
  tr_str_t unread;
} session_t;

static void on_error(png_structp png, const char *message) {
  session_t *session = png_get_error_ptr(png);
  tr_status_keep_first(&session->status,
                       session->ran_out_of_memory ? tr_out_of_memory() : tr_invalid("PNG: %s", message));
  png_longjmp(png, 1);
}

static void on_warning(TR_UNUSED png_structp png, TR_UNUSED const char *message) {}

static void *allocate(png_structp png, png_alloc_size_t size) {
  void *block = tr_alloc(size);
  if (!block) ((session_t *)png_get_mem_ptr(png))->ran_out_of_memory = true;
  return block;
}

static void release(TR_UNUSED png_structp png, void *block) { tr_free(block); }

static void read_bytes(png_structp png, png_bytep bytes, size_t size) {
  tr_str_t *unread = &((session_t *)png_get_io_ptr(png))->unread;
  if (size > unread->size) png_error(png, "the file is cut short");
  memcpy(bytes, unread->data, size);
  *unread = (tr_str_t){unread->data + size, unread->size - size};
}

static void choose_transforms(png_structp png, png_infop info, int channels, tr_dtype_t dtype) {
  int color_type = png_get_color_type(png, info);
  if (channels == 0 && color_type == PNG_COLOR_TYPE_PALETTE) channels = png_get_valid(png, info, PNG_INFO_tRNS) ? 4 : 3;
  if (channels == 0) channels = png_get_channels(png, info);
  png_set_expand(png);
  if (channels % 2) {
    png_set_strip_alpha(png);
  } else {
    png_set_add_alpha(png, UINT16_MAX, PNG_FILLER_AFTER);
  }
  if (dtype == TR_UINT8) png_set_strip_16(png);
  png_set_swap(png);
  bool has_color = color_type & PNG_COLOR_MASK_COLOR;
  if (channels < 3 && has_color) png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  if (channels >= 3 && !has_color) png_set_gray_to_rgb(png);
}

static tr_status_t read_image(session_t *session, const tr_context_t *context, int channels, tr_dtype_t dtype,
                              tr_tensor_t *out_image) {
  png_structp png = session->png;
  png_infop info = session->info;
  png_set_read_fn(png, session, read_bytes);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, (png_const_bytep) "zTXt\0iTXt\0tEXt\0sPLT", 4);
  png_read_info(png, info);
  choose_transforms(png, info, channels, dtype);
  int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  int64_t height = png_get_image_height(png, info);
  TR_TRY(tr_tensor_create(context->device->memory, png_get_bit_depth(png, info) == 16 ? TR_UINT16 : TR_UINT8,
                          TR_SHAPE(height, png_get_image_width(png, info), png_get_channels(png, info)), out_image));
  size_t row_size = tr_tensor_bytes(out_image) / (size_t)height;
  TR_REQUIRE(row_size == png_get_rowbytes(png, info), "PNG: the format of the pixels is not supported");
  for (int64_t i = 0; i < passes * height; i++) {
    if (tr_cancel_has_fired(context->cancel)) return tr_cancel_reason(context->cancel);
    png_read_row(png, (png_bytep)tr_tensor_data(out_image) + (size_t)(i % height) * row_size, NULL);
  }
  png_read_end(png, NULL);
  return TR_OK;
}

static tr_status_t try_read_image(session_t *session, const tr_context_t *context, int channels, tr_dtype_t dtype,
                                  tr_tensor_t *out_image) {
  if (setjmp(png_jmpbuf(session->png))) return session->status;
  return read_image(session, context, channels, dtype, out_image);
}

tr_status_t tr_png_decode(const tr_context_t *context, tr_str_t bytes, int channels, tr_dtype_t dtype,
                          tr_tensor_t *out_image) {
  session_t session = {.unread = bytes};
  session.png =
      png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &session, on_error, on_warning, &session, allocate, release);
  session.info = png_create_info_struct(session.png);
  tr_status_t status =
      session.info ? try_read_image(&session, context, channels, dtype, out_image) : tr_out_of_memory();
  png_destroy_read_struct(&session.png, &session.info, NULL);
  return status;
}

static void write_bytes(png_structp png, png_bytep bytes, size_t size) {
  tr_buf_append(png_get_io_ptr(png), bytes, size);
}

static void flush_nothing(TR_UNUSED png_structp png) {}

static void write_image(png_structp png, png_infop info, const tr_tensor_t *image, int level) {
  static const int color_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                    PNG_COLOR_TYPE_RGB_ALPHA};
  const int64_t *dims = tr_tensor_dims(image);
  png_set_compression_level(png, level);
  png_set_compression_mem_level(png, 9);
  png_set_IHDR(png, info, (uint32_t)TR_MIN(dims[1], INT32_MAX), (uint32_t)TR_MIN(dims[0], INT32_MAX),
               8 * (int)tr_dtype_size(image->dtype), color_types[dims[2] - 1], PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  png_set_swap(png);
  size_t row_size = tr_tensor_bytes(image) / (size_t)dims[0];
  for (int64_t i = 0; i < dims[0]; i++) png_write_row(png, (png_bytep)tr_tensor_data(image) + (size_t)i * row_size);
  png_write_end(png, NULL);
}

static tr_status_t try_write_image(session_t *session, const tr_tensor_t *image, int level, tr_buf_t *out_bytes) {
  if (setjmp(png_jmpbuf(session->png))) return session->status;
  png_set_write_fn(session->png, out_bytes, write_bytes, flush_nothing);
  write_image(session->png, session->info, image, level);
  return tr_buf_status(out_bytes);
}

tr_status_t tr_png_encode(const tr_tensor_t *image, int level, tr_buf_t *out_bytes) {
  session_t session = {0};
  session.png =
      png_create_write_struct_2(PNG_LIBPNG_VER_STRING, &session, on_error, on_warning, &session, allocate, release);
  session.info = png_create_info_struct(session.png);
  tr_status_t status = session.info ? try_write_image(&session, image, level, out_bytes) : tr_out_of_memory();
  png_destroy_write_struct(&session.png, &session.info);
  return status;
}
