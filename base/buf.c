#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"

void tr_buf_deinit(tr_buf_t *buf) {
  tr_free(buf->data);
  *buf = (tr_buf_t){0};
}

static bool grow(tr_buf_t *buf, size_t extra) {
  if (extra > SIZE_MAX / 4 - buf->size) return false;
  size_t capacity = TR_MAX(buf->size + extra, buf->capacity * 2 + 256);
  char *data = tr_realloc(buf->data, capacity);
  if (!data) return false;
  buf->data = data;
  buf->capacity = capacity;
  return true;
}

void *tr_buf_extend(tr_buf_t *buf, size_t size) {
  if (!buf->failed && (!buf->data || size > buf->capacity - buf->size)) buf->failed = !grow(buf, size);
  if (buf->failed) return NULL;
  buf->size += size;
  return buf->data + buf->size - size;
}

void tr_buf_append(tr_buf_t *buf, const void *data, size_t size) {
  void *space = size ? tr_buf_extend(buf, size) : NULL;
  if (space) memcpy(space, data, size);
}

void tr_buf_printf(tr_buf_t *buf, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *space = tr_buf_extend(buf, size);
  if (!space) return;
  va_start(arguments, format);
  vsnprintf(space, size, format, arguments);
  va_end(arguments);
  buf->size--;  // The terminator stays behind the end, so `data` is a C string until the next append.
}
