#include "monitor/text.h"

#include <utf8proc.h>

#include "base/alloc.h"
#include "proto/message.h"

// Returns the size in bytes of the first character. Gives the character, or -1 if it is not valid UTF-8.
static size_t read_character(const char *text, size_t size, utf8proc_int32_t *out_character) {
  utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)text, (utf8proc_ssize_t)size, out_character);
  if (length < 0) *out_character = -1;
  return (size_t)TR_MAX(length, 1);
}

void tr_utf8_sanitize(char *text, size_t size) {
  for (size_t offset = 0, length; offset < size; offset += length) {
    utf8proc_int32_t character;
    length = read_character(text + offset, size - offset, &character);
    if (character < 0) text[offset] = '?';
  }
}

void tr_buf_append_escaped(tr_buf_t *buf, tr_str_t text) {
  for (size_t offset = 0, length; offset < text.size; offset += length) {
    utf8proc_int32_t character;
    length = read_character(text.data + offset, text.size - offset, &character);
    if (character >= 0 && utf8proc_category(character) != UTF8PROC_CATEGORY_CC) {
      tr_buf_append(buf, text.data + offset, length);
    } else if (character == '\n' || character == '\t') {
      tr_buf_append(buf, character == '\n' ? "\\n" : "\\t", 2);
    } else {
      for (size_t i = 0; i < length; i++) tr_buf_printf(buf, "\\x%02x", (unsigned char)text.data[offset + i]);
    }
  }
}

json_t *tr_json_string(const char *text) {
  TR_AUTO_FREE char *copy = tr_strdup(text ? text : "");
  if (copy) tr_utf8_sanitize(copy, strlen(copy));
  return json_string(copy);
}

static int append_piece(const char *piece, size_t size, void *buf) {
  tr_buf_append(buf, piece, size);
  return 0;
}

void tr_buf_append_json(tr_buf_t *buf, json_t *value) {
  enum { DIGITS = 15 };  // The most digits that survive a conversion from text to double and back.
  if (json_dump_callback(value, append_piece, buf, JSON_COMPACT | JSON_REAL_PRECISION(DIGITS)) != 0) buf->failed = true;
  json_decref(value);
}

void tr_message_sanitize(void *message) {
  const ProtobufCMessageDescriptor *type = ((ProtobufCMessage *)message)->descriptor;
  for (const ProtobufCFieldDescriptor *field = type->fields; field < type->fields + type->n_fields; field++) {
    bool is_string = field->type == PROTOBUF_C_TYPE_STRING;
    if (!is_string && field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    const char *quantifier = (char *)message + field->quantifier_offset;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && *(const uint32_t *)quantifier != field->id) continue;
    void **place = (void **)((char *)message + field->offset);
    bool is_repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
    void **items = is_repeated ? *place : place;
    for (size_t i = 0; i < (is_repeated ? *(const size_t *)quantifier : 1); i++) {
      if (items[i] && is_string) tr_utf8_sanitize(items[i], strlen(items[i]));
      if (items[i] && !is_string) tr_message_sanitize(items[i]);
    }
  }
}
