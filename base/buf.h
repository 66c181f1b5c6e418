// A growing buffer of bytes. A zeroed buffer is empty. Once an allocation has failed, the buffer stays failed and
// ignores all that is appended, so it is enough to check tr_buf_status once, at the end.
#pragma once

#include "base/status.h"
#include "base/str.h"

typedef struct {
  char *data;
  size_t size;
  size_t capacity;
  bool failed;
} tr_buf_t;

void tr_buf_deinit(tr_buf_t *buf);
#define TR_AUTO_BUF TR_CLEANUP(tr_buf_deinit) tr_buf_t

// Appends `size` bytes for the caller to fill in, and returns their address. Returns NULL if the buffer has failed.
void *tr_buf_extend(tr_buf_t *buf, size_t size);

void tr_buf_append(tr_buf_t *buf, const void *data, size_t size);

// Appends formatted text. A zero byte follows it without being counted, so `data` is a C string until the next append.
TR_PRINTF(2, 3) void tr_buf_printf(tr_buf_t *buf, const char *format, ...);

static inline tr_status_t tr_buf_status(const tr_buf_t *buf) { return buf->failed ? tr_out_of_memory() : TR_OK; }
static inline tr_str_t tr_buf_str(const tr_buf_t *buf) { return (tr_str_t){buf->data ? buf->data : "", buf->size}; }
