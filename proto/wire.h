// Walks protocol buffers in place. Unpacking an Example into messages would take many times as long as parsing it.
#pragma once

#include "base/macros.h"
#include "base/str.h"

enum { TR_WIRE_VARINT = 0, TR_WIRE_64_BITS = 1, TR_WIRE_BYTES = 2, TR_WIRE_32_BITS = 5 };
#define TR_WIRE_TAG(number, type) ((number) << 3 | (type))

TR_ALWAYS_INLINE bool tr_wire_read_varint(tr_str_t *bytes, uint64_t *out_value) {
  if (TR_LIKELY(bytes->size && !(*bytes->data & 0x80))) {
    *out_value = (uint64_t)*bytes->data;
    *bytes = (tr_str_t){bytes->data + 1, bytes->size - 1};
    return true;
  }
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

// Sets the lowest bit of each of eight bytes that ends a varint.
TR_ALWAYS_INLINE uint64_t tr_wire_find_ends(uint64_t word) { return ~word >> 7 & 0x0101010101010101; }

TR_ALWAYS_INLINE int64_t tr_wire_count_varints(tr_str_t packed) {
  int64_t count = 0;
  size_t i = 0;
  for (uint64_t word; i + sizeof word <= packed.size; i += sizeof word) {
    memcpy(&word, packed.data + i, sizeof word);
    count += (int64_t)(tr_wire_find_ends(word) * 0x0101010101010101 >> 56);
  }
  for (; i < packed.size; i++) count += !(packed.data[i] & 0x80);
  return count;
}

// Takes all the sound varints off the front of `*packed`, and returns their number. Their lengths are hard to guess,
// so those of up to eight bytes are decoded without a branch.
TR_ALWAYS_INLINE int64_t tr_wire_read_varints(tr_str_t *packed, uint64_t *out_values) {
  for (int64_t count = 0;; count++) {
    uint64_t word = UINT64_MAX;
    if (packed->size >= sizeof word) memcpy(&word, packed->data, sizeof word);
    uint64_t ends = tr_wire_find_ends(word);
    if (!ends) {
      if (tr_wire_read_varint(packed, &out_values[count])) continue;
      return count;
    }
    size_t size = (size_t)__builtin_ctzll(ends) / 8 + 1;
    word &= UINT64_MAX >> (64 - 8 * size);
    word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
    word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
    out_values[count] = (word & 0x0fffffff) | (word >> 32) << 28;
    *packed = (tr_str_t){packed->data + size, packed->size - size};
  }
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
