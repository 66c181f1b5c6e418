#include <gif_lib.h>

#include "kernels/common/string_output.h"
#include "kernels/image/codecs.h"

// Frames are read one at a time, since the library would take any amount of memory to hold them all.
typedef struct {
  const tr_context_t *context;
  GifFileType *file;
  tr_str_t unread;
  int width;  // These two are the largest of any frame. TensorFlow ignores the size of the screen.
  int height;
  int transparent_color;
  tr_buf_t frames;
  int64_t frame_count;
  tr_buf_t line;
} animation_t;

static void deinit_animation(animation_t *animation) {
  if (animation->file) DGifCloseFile(animation->file, NULL);
  tr_buf_deinit(&animation->frames);
  tr_buf_deinit(&animation->line);
}

static int read_bytes(GifFileType *file, GifByteType *bytes, int wanted) {
  tr_str_t *unread = file->UserData;
  size_t size = TR_MIN((size_t)wanted, unread->size);
  memcpy(bytes, unread->data, size);
  *unread = (tr_str_t){unread->data + size, unread->size - size};
  return (int)size;
}

static tr_status_t failure(int error) {
  return error == D_GIF_ERR_NOT_ENOUGH_MEM ? tr_out_of_memory() : tr_invalid("GIF: %s", GifErrorString(error));
}

static tr_status_t check(const GifFileType *file, int result) {
  return result == GIF_OK ? TR_OK : failure(file->Error);
}

static tr_status_t read_extension(animation_t *animation) {
  int code;
  GifByteType *block;
  TR_TRY(check(animation->file, DGifGetExtension(animation->file, &code, &block)));
  GraphicsControlBlock control;
  if (block && code == GRAPHICS_EXT_FUNC_CODE && DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
    animation->transparent_color = control.TransparentColor;
  }
  while (block) TR_TRY(check(animation->file, DGifGetExtensionNext(animation->file, &block)));
  return TR_OK;
}

static tr_status_t draw_line(animation_t *animation, uint8_t *canvas, int y) {
  GifFileType *file = animation->file;
  const GifImageDesc *patch = &file->Image;
  const ColorMapObject *palette = patch->ColorMap ? patch->ColorMap : file->SColorMap;
  GifPixelType *line = (GifPixelType *)animation->line.data;
  TR_TRY(check(file, DGifGetLine(file, line, patch->Width)));
  for (int x = 0; y < animation->height && x < TR_MIN(patch->Width, animation->width - patch->Left); x++) {
    if (line[x] == animation->transparent_color) continue;
    TR_REQUIRE(palette && line[x] < palette->ColorCount, "GIF: color %d is not in the palette", line[x]);
    memcpy(canvas + 3 * ((size_t)y * (size_t)animation->width + (size_t)(patch->Left + x)), &palette->Colors[line[x]],
           3);
  }
  return TR_OK;
}

static tr_status_t measure_frame(animation_t *animation) {
  GifFileType *file = animation->file;
  animation->width = TR_MAX(animation->width, file->Image.Width);
  animation->height = TR_MAX(animation->height, file->Image.Height);
  GifByteType *block;
  do TR_TRY(check(file, DGifGetCodeNext(file, &block)));
  while (block);
  return TR_OK;
}

// A frame is a patch over the one before it.
static tr_status_t read_frame(animation_t *animation) {
  static const int first_rows[] = {0, 4, 2, 1};
  static const int row_steps[] = {8, 8, 4, 2};
  GifFileType *file = animation->file;
  size_t size = 3 * (size_t)animation->width * (size_t)animation->height;
  TR_REQUIRE(size && file->Image.Width && file->Image.Height, "GIF: a frame has no pixels");
  TR_TRY(tr_memory_check_room(animation->context->device->memory, 2 * (animation->frames.size + size)));
  uint8_t *canvas = tr_buf_extend(&animation->frames, size);
  animation->line.size = 0;
  if (!canvas || !tr_buf_extend(&animation->line, (size_t)file->Image.Width)) return tr_out_of_memory();
  if (animation->frame_count++) {
    memcpy(canvas, canvas - size, size);
  } else {
    memset(canvas, 0, size);
  }
  for (int pass = 0; pass < (file->Image.Interlace ? 4 : 1); pass++) {
    for (int y = first_rows[pass]; y < file->Image.Height; y += file->Image.Interlace ? row_steps[pass] : 1) {
      TR_TRY(draw_line(animation, canvas, file->Image.Top + y));
    }
  }
  animation->transparent_color = NO_TRANSPARENT_COLOR;
  return tr_cancel_reason(animation->context->cancel);
}

// Goes through the file from its start, and calls `on_frame` after each frame's header.
static tr_status_t scan(animation_t *animation, tr_str_t bytes, int64_t max_frames,
                        tr_status_t (*on_frame)(animation_t *animation)) {
  if (animation->file) DGifCloseFile(animation->file, NULL);
  animation->unread = bytes;
  animation->transparent_color = NO_TRANSPARENT_COLOR;
  int error = D_GIF_ERR_READ_FAILED;
  GifFileType *file = animation->file = DGifOpen(&animation->unread, read_bytes, &error);
  if (!file) return failure(error ? error : D_GIF_ERR_READ_FAILED);
  for (GifRecordType record = UNDEFINED_RECORD_TYPE;
       record != TERMINATE_RECORD_TYPE && animation->frame_count < max_frames;) {
    TR_TRY(check(file, DGifGetRecordType(file, &record)));
    if (record == EXTENSION_RECORD_TYPE) TR_TRY(read_extension(animation));
    if (record != IMAGE_DESC_RECORD_TYPE) continue;
    TR_TRY(check(file, DGifGetImageHeader(file)));
    TR_TRY(on_frame(animation));
  }
  return TR_OK;
}

tr_status_t tr_gif_decode(const tr_context_t *context, tr_str_t bytes, int64_t max_frames, tr_tensor_t *out_image) {
  TR_CLEANUP(deinit_animation) animation_t animation = {.context = context};
  tr_status_t status = scan(&animation, bytes, INT64_MAX, measure_frame);
  if (tr_status_code(status) == TR_RESOURCE_EXHAUSTED) return status;
  tr_status_free(status);  // Damage matters only in the frames that are wanted, where the second scan meets it again.
  TR_TRY(scan(&animation, bytes, max_frames, read_frame));
  TR_REQUIRE(animation.frame_count, "GIF: there is no frame");
  TR_TRY(tr_tensor_create(context->device->memory, TR_UINT8,
                          TR_SHAPE(animation.frame_count, animation.height, animation.width, 3), out_image));
  memcpy(tr_tensor_data(out_image), tr_buf_str(&animation.frames).data, animation.frames.size);
  return TR_OK;
}
