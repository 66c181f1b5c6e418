// clang-format off
#include <stdio.h>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <setjmp.h>

#include "kernels/common/string_output.h"
#include "kernels/image/codecs.h"

enum {
  MAX_SCANS = 500,  // Each scan of a progressive file costs a pass over the image, however short it is.
  OUTPUT_CHUNK_SIZE = 16 << 10,
};

// libjpeg reports an error by a long jump, so all that outlives one is kept here.
typedef struct {
  union {
    struct jpeg_common_struct common;
    struct jpeg_decompress_struct decoder;
    struct jpeg_compress_struct encoder;
  };
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  struct jpeg_destination_mgr destination;
  jmp_buf on_failure;
  tr_status_t status;

  const tr_context_t *context;
  tr_str_t input;
  int channels;
  tr_jpeg_decoding_t decoding;
  int64_t *out_dims;
  tr_tensor_t *out_image;
  int64_t finished_rows;

  const tr_tensor_t *image;
  const tr_jpeg_encoding_t *encoding;
  tr_buf_t *output;
} session_t;

static _Noreturn void fail(j_common_ptr common, tr_status_t status) {
  ((session_t *)common)->status = status;
  longjmp(((session_t *)common)->on_failure, 1);
}

static void on_error(j_common_ptr common) {
  char message[JMSG_LENGTH_MAX];
  common->err->format_message(common, message);
  fail(common, common->err->msg_code == JERR_OUT_OF_MEMORY ? tr_out_of_memory() : tr_invalid("JPEG: %s", message));
}

static void on_message(j_common_ptr common, TR_UNUSED int level) {
  if (common->err->msg_code == JWRN_JPEG_EOF && !((session_t *)common)->decoding.recovers_truncated) on_error(common);
}

static void on_progress(j_common_ptr common) {
  const session_t *session = (session_t *)common;
  if (session->decoder.input_scan_number > MAX_SCANS) fail(common, tr_invalid("JPEG: over %d scans", MAX_SCANS));
  if (tr_cancel_has_fired(session->context->cancel)) fail(common, tr_cancel_reason(session->context->cancel));
}

static tr_status_t run(session_t *session, tr_status_t (*body)(session_t *session)) {
  session->common.err = jpeg_std_error(&session->errors);
  session->errors.error_exit = on_error;
  session->errors.emit_message = on_message;
  if (!setjmp(session->on_failure)) session->status = body(session);
  jpeg_destroy(&session->common);
  return session->status;
}

static void read_header(session_t *session) {
  jpeg_create_decompress(&session->decoder);
  jpeg_mem_src(&session->decoder, (const uint8_t *)session->input.data, session->input.size);
  jpeg_read_header(&session->decoder, TRUE);
}

static tr_status_t read_shape(session_t *session) {
  read_header(session);
  session->out_dims[0] = session->decoder.image_height;
  session->out_dims[1] = session->decoder.image_width;
  session->out_dims[2] = session->decoder.num_components;
  return TR_OK;
}

tr_status_t tr_jpeg_read_shape(tr_str_t bytes, int64_t out_dims[3]) {
  return run(&(session_t){.input = bytes, .out_dims = out_dims}, read_shape);
}

// Adobe's programs store the inks inverted.
static void convert_inks(const uint8_t *inks, int64_t count, bool is_inverted, uint8_t *rgb) {
  int flip = is_inverted ? 0 : 255;
  for (int64_t i = 0; i < count; i++) {
    for (int c = 0; c < 3; c++) rgb[3 * i + c] = (uint8_t)((inks[4 * i + c] ^ flip) * (inks[4 * i + 3] ^ flip) / 255);
  }
}

static void read_rows(session_t *session, const int32_t crop[4]) {
  struct jpeg_decompress_struct *decoder = &session->decoder;
  JDIMENSION left = (JDIMENSION)crop[1];
  JDIMENSION width = (JDIMENSION)crop[3];
  jpeg_crop_scanline(decoder, &left, &width);  // Moves the left edge to that of a block.
  if (crop[0]) jpeg_skip_scanlines(decoder, (JDIMENSION)crop[0]);
  JSAMPARRAY line = decoder->mem->alloc_sarray(&session->common, JPOOL_IMAGE, width * decoder->output_components, 1);
  const uint8_t *wanted = *line + (size_t)(crop[1] - left) * (size_t)decoder->output_components;
  size_t row_size = (size_t)crop[3] * (size_t)session->channels;
  for (; session->finished_rows < crop[2]; session->finished_rows++) {
    uint8_t *row = (uint8_t *)tr_tensor_data(session->out_image) + (size_t)session->finished_rows * row_size;
    jpeg_read_scanlines(decoder, line, 1);
    if (decoder->out_color_space == JCS_CMYK) {
      convert_inks(wanted, crop[3], decoder->saw_Adobe_marker, row);
    } else {
      memcpy(row, wanted, row_size);
    }
  }
}

static tr_status_t read_image(session_t *session) {
  struct jpeg_decompress_struct *decoder = &session->decoder;
  const tr_jpeg_decoding_t *options = &session->decoding;
  read_header(session);
  session->progress.progress_monitor = on_progress;
  decoder->progress = &session->progress;
  if (session->channels == 0) session->channels = TR_MIN(decoder->num_components, 3);
  TR_REQUIRE(session->channels == 1 || session->channels == 3, "JPEG: cannot give %d channels", session->channels);
  J_COLOR_SPACE colors = decoder->out_color_space == JCS_CMYK ? JCS_CMYK : JCS_RGB;
  decoder->out_color_space = session->channels == 1 ? JCS_GRAYSCALE : colors;
  decoder->do_fancy_upsampling = options->smooths_chroma;
  decoder->dct_method = options->is_accurate ? JDCT_ISLOW : JDCT_IFAST;
  decoder->scale_num = 1;
  decoder->scale_denom = (unsigned)options->shrink_factor;
  jpeg_calc_output_dimensions(decoder);

  const int32_t whole[] = {0, 0, (int32_t)decoder->output_height, (int32_t)decoder->output_width};
  const int32_t *crop = options->crop ? options->crop : whole;
  TR_REQUIRE(crop[0] >= 0 && crop[1] >= 0 && crop[2] > 0 && crop[3] > 0 && crop[2] <= whole[2] - crop[0] &&
                 crop[3] <= whole[3] - crop[1],
             "the crop_window [%d, %d, %d, %d] is not within the image of %d x %d", crop[0], crop[1], crop[2], crop[3],
             whole[2], whole[3]);
  tr_memory_t *memory = session->context->device->memory;
  TR_TRY(tr_tensor_create(memory, TR_UINT8, TR_SHAPE(crop[2], crop[3], session->channels), session->out_image));
  size_t coefficient_count = (size_t)decoder->image_width * decoder->image_height * (size_t)decoder->num_components;
  if (jpeg_has_multiple_scans(decoder)) TR_TRY(tr_memory_check_room(memory, coefficient_count * sizeof(JCOEF)));
  jpeg_start_decompress(decoder);
  read_rows(session, crop);
  return TR_OK;
}

tr_status_t tr_jpeg_decode(const tr_context_t *context, tr_str_t bytes, int channels, const tr_jpeg_decoding_t *options,
                           tr_tensor_t *out_image) {
  session_t session = {
      .context = context, .input = bytes, .channels = channels, .decoding = *options, .out_image = out_image};
  tr_status_t status = run(&session, read_image);
  if (tr_status_code(status) != TR_INVALID_ARGUMENT || session.finished_rows == 0) return status;
  int64_t height = tr_tensor_dims(out_image)[0];
  if (!((float)session.finished_rows >= options->acceptable_fraction * (float)height)) return status;
  tr_status_free(status);
  int64_t finished = out_image->count / height * session.finished_rows;
  memset((char *)tr_tensor_data(out_image) + finished, 0, (size_t)(out_image->count - finished));
  return TR_OK;
}

static boolean extend_output(j_compress_ptr encoder) {
  encoder->dest->next_output_byte = tr_buf_extend(((session_t *)encoder)->output, OUTPUT_CHUNK_SIZE);
  encoder->dest->free_in_buffer = OUTPUT_CHUNK_SIZE;
  if (!encoder->dest->next_output_byte) fail((j_common_ptr)encoder, tr_out_of_memory());
  return TRUE;
}

static void start_output(j_compress_ptr encoder) { extend_output(encoder); }

static void finish_output(j_compress_ptr encoder) {
  ((session_t *)encoder)->output->size -= encoder->dest->free_in_buffer;
}

static void write_xmp(j_compress_ptr encoder, tr_str_t metadata) {
  static const char signature[] = "http://ns.adobe.com/xap/1.0/";
  jpeg_write_m_header(encoder, JPEG_APP0 + 1, (unsigned)TR_MIN(sizeof signature + metadata.size, UINT16_MAX));
  for (size_t i = 0; i < sizeof signature; i++) jpeg_write_m_byte(encoder, signature[i]);
  for (size_t i = 0; i < metadata.size; i++) jpeg_write_m_byte(encoder, metadata.data[i]);
}

static tr_status_t write_image(session_t *session) {
  struct jpeg_compress_struct *encoder = &session->encoder;
  const tr_jpeg_encoding_t *options = session->encoding;
  const int64_t *dims = tr_tensor_dims(session->image);
  jpeg_create_compress(encoder);
  session->destination = (struct jpeg_destination_mgr){
      .init_destination = start_output, .empty_output_buffer = extend_output, .term_destination = finish_output};
  encoder->dest = &session->destination;
  encoder->image_height = (JDIMENSION)TR_MIN(dims[0], UINT16_MAX);  // The library refuses that size.
  encoder->image_width = (JDIMENSION)TR_MIN(dims[1], UINT16_MAX);
  encoder->input_components = (int)dims[2];
  encoder->in_color_space = dims[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(encoder);
  encoder->optimize_coding = options->optimizes_size;
  encoder->density_unit = (UINT8)options->density_unit;
  encoder->X_density = (UINT16)options->x_density;
  encoder->Y_density = (UINT16)options->y_density;
  jpeg_set_quality(encoder, options->quality, TRUE);
  if (options->is_progressive) jpeg_simple_progression(encoder);
  if (!options->halves_chroma) encoder->comp_info[0].h_samp_factor = encoder->comp_info[0].v_samp_factor = 1;
  jpeg_start_compress(encoder, TRUE);
  if (options->xmp_metadata.size) write_xmp(encoder, options->xmp_metadata);
  for (int64_t i = 0; i < dims[0]; i++) {
    jpeg_write_scanlines(encoder, &(JSAMPROW){(JSAMPROW)tr_tensor_data(session->image) + i * dims[1] * dims[2]}, 1);
  }
  jpeg_finish_compress(encoder);
  return TR_OK;
}

tr_status_t tr_jpeg_encode(const tr_tensor_t *image, const tr_jpeg_encoding_t *options, tr_buf_t *out_bytes) {
  return run(&(session_t){.image = image, .encoding = options, .output = out_bytes}, write_image);
}
