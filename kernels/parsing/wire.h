// Walks protocol buffers in place. Unpacking an Example into messages would take many times as long as parsing it.
#pragma once

#include "base/macros.h"
#include "base/str.h"

enum { TR_WIRE_VARINT = 0, TR_WIRE_64_BITS = 1, TR_WIRE_BYTES = 2, TR_WIRE_32_BITS = 5 };
#define TR_WIRE_TAG(number, type) ((number) << 3 | (type))

TR_ALWAYS_INLINE bool tr_wire_read_varint(tr_str_t *bytes, uint64_t *out_value) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes->size && i < 10; i++) {
    uint8_t byte = (uint8_t)bytes->data[i];
    value |= (uint64_t)(byte & 0x7f) << (7 * i);
    if (TR_LIKELY(byte < 0x80)) {
      *bytes = (tr_str_t){bytes->data + i + 1, bytes->size - i - 1};
      *out_value = value;
      return true;
    }
  }
  return false;
}

// Takes a field off the front of `*bytes`. Its value comes without its length. False if it is malformed.
TR_ALWAYS_INLINE bool tr_wire_read_field(tr_str_t *bytes, uint64_t *out_tag, tr_str_t *out_value) {
  uint64_t size;
  if (!tr_wire_read_varint(bytes, out_tag)) return false;
  int type = *out_tag & 7;
  if (TR_LIKELY(type == TR_WIRE_BYTES)) {
    if (!tr_wire_read_varint(bytes, &size)) return false;
  } else if (type == TR_WIRE_VARINT) {
    tr_str_t rest = *bytes;
    if (!tr_wire_read_varint(&rest, &size)) return false;
    size = bytes->size - rest.size;
  } else if (type == TR_WIRE_32_BITS || type == TR_WIRE_64_BITS) {
    size = type == TR_WIRE_32_BITS ? 4 : 8;
  } else {
    return false;
  }
  if (size > bytes->size) return false;
  *out_value = (tr_str_t){bytes->data, size};
  *bytes = (tr_str_t){bytes->data + size, bytes->size - size};
  return true;
}
