#include "kernels/common/convert.h"
#include "kernels/common/outputs.h"
#include "kernels/common/string_output.h"
#include "kernels/image/codecs.h"
#include "kernels/image/family.h"

enum { JPEG = 1, PNG = 2, GIF = 4, BMP = 8 };

// Most ops take any format, whatever their name says.
typedef struct {
  unsigned formats;
  enum { ONE_FRAME, ALWAYS_FRAMES, FRAMES_IF_GIF, FIRST_FRAME } frames;
} decoder_kind_t;

typedef struct {
  decoder_kind_t kind;
  int channels;
  tr_dtype_t dtype;
  tr_jpeg_decoding_t jpeg;
} decoding_t;

static tr_status_t read_jpeg_attrs(const tr_node_t *node, tr_jpeg_decoding_t *out_options) {
  int64_t ratio = tr_attr_int(node, "ratio");
  TR_REQUIRE(ratio == 1 || ratio == 2 || ratio == 4 || ratio == 8, "ratio must be 1, 2, 4 or 8, not %" PRId64, ratio);
  *out_options = (tr_jpeg_decoding_t){
      .shrink_factor = (int)ratio,
      .smooths_chroma = tr_attr_bool(node, "fancy_upscaling"),
      .is_accurate = tr_str_is(tr_attr_string(node, "dct_method"), "INTEGER_ACCURATE"),
      .recovers_truncated = tr_attr_bool(node, "try_recover_truncated"),
      .acceptable_fraction = tr_attr_float(node, "acceptable_fraction"),
  };
  return TR_OK;
}

static tr_status_t create_decode(const tr_setup_t *setup, void *state) {
  const tr_node_t *node = setup->node;
  decoding_t *decoding = state;
  int64_t channels = tr_op_find_attr(node->op, "channels") ? tr_attr_int(node, "channels") : 3;
  TR_REQUIRE(channels >= 0 && channels <= 4 && channels != 2, "channels must be 0, 1, 3 or 4, not %" PRId64, channels);
  *decoding = (decoding_t){*(const decoder_kind_t *)setup->def->data, (int)channels, node->output_types[0],
                           .jpeg = {.shrink_factor = 1, .smooths_chroma = true, .acceptable_fraction = 1}};
  if (decoding->kind.frames == FRAMES_IF_GIF && !tr_attr_bool(node, "expand_animations")) {
    decoding->kind.frames = FIRST_FRAME;
  }
  return tr_op_find_attr(node->op, "ratio") ? read_jpeg_attrs(node, &decoding->jpeg) : TR_OK;
}

static unsigned format_of(tr_str_t bytes) {
  if (tr_str_consume(&bytes, "\xff\xd8\xff")) return JPEG;
  if (tr_str_consume(&bytes, "\x89PNG\r\n\x1a\n")) return PNG;
  if (tr_str_consume(&bytes, "GIF8")) return GIF;
  return tr_str_consume(&bytes, "BM") ? BMP : 0;
}

static tr_status_t decode_jpeg(tr_call_t *call, tr_str_t bytes) {
  const decoding_t *decoding = call->state;
  tr_jpeg_decoding_t options = decoding->jpeg;
  if (call->input_count > 1) {
    TR_TRY(tr_check_shape(&call->inputs[1], "crop_window", TR_SHAPE(4)));
    options.crop = tr_tensor_data(&call->inputs[1]);
  }
  return tr_jpeg_decode(call->context, bytes, decoding->channels, &options, &call->outputs[0]);
}

static tr_status_t decode_gif(tr_call_t *call, tr_str_t bytes) {
  const decoding_t *decoding = call->state;
  tr_tensor_t *image = &call->outputs[0];
  TR_REQUIRE(decoding->channels == 0 || decoding->channels == 3, "GIF: cannot give %d channels", decoding->channels);
  TR_TRY(tr_gif_decode(call->context, bytes, decoding->kind.frames == FIRST_FRAME ? 1 : INT64_MAX, image));
  if (decoding->kind.frames == ALWAYS_FRAMES || decoding->kind.frames == FRAMES_IF_GIF) return TR_OK;
  TR_REQUIRE(tr_tensor_dims(image)[0] == 1, "an animated GIF needs DecodeGif or DecodeImage");
  return tr_tensor_reshape(image, tr_shape_part(tr_tensor_shape(image), 1, 4));
}

// Gives the pixels a wider dtype. Floats go up to 1. In TensorFlow only PNG's white stays the highest integer.
static tr_status_t widen(tr_call_t *call, tr_dtype_t dtype, unsigned format) {
  tr_tensor_t *image = &call->outputs[0];
  if (image->dtype == dtype) return TR_OK;
  TR_AUTO_TENSOR narrow = {0};
  tr_tensor_move(image, &narrow);
  TR_TRY(tr_call_convert(call, &narrow, dtype, image));
  int factor = format == PNG ? 0x101 : 0x100;
  float scale = 1.0F / (narrow.dtype == TR_UINT8 ? UINT8_MAX : UINT16_MAX);
  for (int64_t i = 0; dtype == TR_FLOAT && i < narrow.count; i++) ((float *)tr_tensor_data(image))[i] *= scale;
  for (int64_t i = 0; dtype == TR_UINT16 && i < narrow.count; i++) ((uint16_t *)tr_tensor_data(image))[i] *= factor;
  return TR_OK;
}

static tr_status_t decode(tr_call_t *call) {
  const decoding_t *decoding = call->state;
  tr_tensor_t *image = &call->outputs[0];
  tr_str_t bytes;
  TR_TRY(tr_call_string_input(call, 0, "contents", &bytes));
  unsigned format = format_of(bytes);
  TR_REQUIRE(format, "the %zu bytes are not a JPEG, PNG, GIF or BMP image", bytes.size);
  TR_REQUIRE(format & decoding->kind.formats, "this op does not take the image's format; DecodeImage does");
  tr_dtype_t png_dtype = decoding->dtype == TR_UINT8 ? TR_UINT8 : TR_UINT16;
  if (format == JPEG) TR_TRY(decode_jpeg(call, bytes));
  if (format == PNG) TR_TRY(tr_png_decode(call->context, bytes, decoding->channels, png_dtype, image));
  if (format == GIF) TR_TRY(decode_gif(call, bytes));
  if (format == BMP) TR_TRY(tr_bmp_decode(call->context, bytes, decoding->channels, image));
  const int64_t *dims = tr_tensor_dims(image);
  if (decoding->kind.frames == ALWAYS_FRAMES && format != GIF) {
    TR_TRY(tr_tensor_reshape(image, TR_SHAPE(1, dims[0], dims[1], dims[2])));
  }
  return widen(call, decoding->dtype, format);
}

// A few bytes can stand for a large image.
static double decode_work(const tr_call_t *call) { return 1e6 + 10 * tr_string_work(call); }

static tr_status_t extract_shape(tr_call_t *call) {
  tr_str_t bytes;
  TR_TRY(tr_call_string_input(call, 0, "contents", &bytes));
  TR_AUTO_TENSOR shape = {0};
  TR_TRY(tr_tensor_create(NULL, TR_INT64, TR_SHAPE(3), &shape));
  TR_TRY(tr_jpeg_read_shape(bytes, tr_tensor_data(&shape)));
  return tr_call_convert(call, &shape, *(tr_dtype_t *)call->state, &call->outputs[0]);
}

static tr_status_t create_encode_png(const tr_setup_t *setup, void *state) {
  int64_t level = tr_attr_int(setup->node, "compression");
  TR_REQUIRE(level >= -1 && level <= 9, "compression must be from -1 to 9, not %" PRId64, level);
  *(int *)state = (int)level;
  return TR_OK;
}

static tr_status_t encode_png(tr_call_t *call) {
  const tr_tensor_t *images = &call->inputs[0];
  TR_TRY(tr_check_min_rank(images, "image", 3));
  tr_shape_t shape = {3, tr_tensor_dims(images) + images->rank - 3};
  TR_REQUIRE(images->count && shape.dims[2] <= 4, "an image must have pixels of 1 to 4 channels, but has shape %s",
             TR_TENSOR_SHAPE_TEXT(images));
  TR_TRY(tr_call_output(call, 0, TR_STRING, tr_shape_part(tr_tensor_shape(images), 0, images->rank - 3)));
  for (int64_t i = 0; i < call->outputs[0].count; i++) {
    TR_AUTO_TENSOR image = {0};
    TR_TRY(tr_tensor_view(images, i * tr_shape_product(shape, 0, 3), shape, &image));
    TR_AUTO_BUF bytes = {0};
    TR_TRY(tr_png_encode(&image, *(int *)call->state, &bytes));
    TR_TRY(tr_string_store_buf(tr_call_memory(call), &call->outputs[0], i, &bytes));
  }
  return TR_OK;
}

typedef struct {
  int64_t quality;
  int channels;  // 0 for either 1 or 3.
  tr_jpeg_encoding_t options;
} jpeg_encoder_t;

static tr_status_t create_encode_jpeg(const tr_setup_t *setup, void *state) {
  const tr_node_t *node = setup->node;
  jpeg_encoder_t *encoder = state;
  encoder->options = (tr_jpeg_encoding_t){.halves_chroma = true, .density_unit = 1, .x_density = 300, .y_density = 300};
  if (!tr_node_is(node, "EncodeJpeg")) return TR_OK;
  encoder->quality = tr_attr_int(node, "quality");
  encoder->channels = (int[]){0, 1, 3}[tr_attr_choice(node, "format")];
  encoder->options = (tr_jpeg_encoding_t){
      .is_progressive = tr_attr_bool(node, "progressive"),
      .optimizes_size = tr_attr_bool(node, "optimize_size"),
      .halves_chroma = tr_attr_bool(node, "chroma_downsampling"),
      .density_unit = 1 + tr_attr_choice(node, "density_unit"),
      .x_density = (int)tr_attr_int(node, "x_density"),
      .y_density = (int)tr_attr_int(node, "y_density"),
  };
  return tr_attr_keep_string(node, "xmp_metadata", &encoder->options.xmp_metadata);
}

static void destroy_encode_jpeg(void *state) { tr_kept_string_free(((jpeg_encoder_t *)state)->options.xmp_metadata); }

static tr_status_t encode_jpeg(tr_call_t *call) {
  const jpeg_encoder_t *encoder = call->state;
  const tr_tensor_t *image = &call->inputs[0];
  TR_TRY(tr_check_rank(image, "image", 3));
  int64_t channels = tr_tensor_dims(image)[2];
  TR_REQUIRE(encoder->channels ? channels == encoder->channels : channels == 1 || channels == 3,
             "an image must have 1 channel for grayscale or 3 for rgb, but has shape %s", TR_TENSOR_SHAPE_TEXT(image));
  int64_t quality = encoder->quality;
  if (call->input_count > 1) TR_TRY(tr_read_int(&call->inputs[1], "quality", &quality));
  TR_REQUIRE(quality >= 0 && quality <= 100, "quality must be from 0 to 100, not %" PRId64, quality);
  tr_jpeg_encoding_t options = encoder->options;
  options.quality = (int)quality;
  TR_AUTO_BUF bytes = {0};
  TR_TRY(tr_jpeg_encode(image, &options, &bytes));
  return tr_call_output_string(call, 0, &bytes);
}

#define DECODER(formats, frames)                                                                       \
  &(const decoder_kind_t){formats, frames}, .state_size = sizeof(decoding_t), .create = create_decode, \
                                            .compute = decode, .work = decode_work
#define JPEG_ATTRS                                                                                         \
  "; channels: int = 0; ratio: int = 1; fancy_upscaling: bool = true; try_recover_truncated: bool = false" \
  "; acceptable_fraction: float = 1; dct_method: {'', 'INTEGER_FAST', 'INTEGER_ACCURATE'} = ''"
#define JPEG_ENCODER                                                                                  \
  .state_size = sizeof(jpeg_encoder_t), .create = create_encode_jpeg, .destroy = destroy_encode_jpeg, \
  .compute = encode_jpeg, .work = tr_string_work

const tr_kernel_def_t tr_codec_kernels[] = {
    {"DecodeJpeg(contents: string) -> (image: uint8)" JPEG_ATTRS, DECODER(JPEG | PNG | GIF, ONE_FRAME)},
    {"DecodeAndCropJpeg(contents: string, crop_window: int32) -> (image: uint8)" JPEG_ATTRS, DECODER(JPEG, ONE_FRAME)},
    {"DecodePng(contents: string) -> (image: dtype); channels: int = 0; dtype: {uint8, uint16} = uint8",
     DECODER(JPEG | PNG | GIF, ONE_FRAME)},
    {"DecodeGif(contents: string) -> (image: uint8)", DECODER(JPEG | PNG | GIF, ALWAYS_FRAMES)},
    {"DecodeBmp(contents: string) -> (image: uint8); channels: int = 0", DECODER(BMP, ONE_FRAME)},
    {"DecodeImage(contents: string) -> (image: dtype); channels: int = 0; dtype: {uint8, uint16, float} = uint8"
     "; expand_animations: bool = true",
     DECODER(JPEG | PNG | GIF | BMP, FRAMES_IF_GIF)},
    {"ExtractJpegShape(contents: string) -> (image_shape: output_type); output_type: {int32, int64} = int32",
     .state_size = sizeof(tr_dtype_t), .create = tr_create_with_output_dtype, .compute = extract_shape,
     .work = tr_string_work},
    {"EncodePng(image: T) -> (contents: string); compression: int = -1; T: {uint8, uint16} = uint8",
     .state_size = sizeof(int), .create = create_encode_png, .compute = encode_png, .work = tr_string_work},
    {"EncodeJpeg(image: uint8) -> (contents: string); format: {'', 'grayscale', 'rgb'} = ''; quality: int = 95"
     "; progressive: bool = false; optimize_size: bool = false; chroma_downsampling: bool = true"
     "; density_unit: {'in', 'cm'} = 'in'; x_density: int = 300; y_density: int = 300; xmp_metadata: string = ''",
     JPEG_ENCODER},
    {"EncodeJpegVariableQuality(images: uint8, quality: int32) -> (contents: string)", JPEG_ENCODER},
    {0},
};
