// Reads and writes protobuf's wire format in place, one field at a time. Use it where unpacking a whole message with
// protobuf-c (proto/message.h) would be too slow, as for a tf.Example, or would copy too much, as for a large tensor.
//
// The functions that parsing kernels call for every value are inline. Groups, an obsolete wire type, are malformed.
#pragma once

#include "base/buf.h"
#include "base/rope.h"

// A field starts with a varint, its tag, which holds the field's number and its wire type.
enum { TR_WIRE_VARINT = 0, TR_WIRE_64_BITS = 1, TR_WIRE_BYTES = 2, TR_WIRE_32_BITS = 5 };
#define TR_WIRE_TAG(number, type) ((number) << 3 | (type))
TR_ALWAYS_INLINE uint64_t tr_wire_number(uint64_t tag) { return tag >> 3; }
TR_ALWAYS_INLINE int tr_wire_type(uint64_t tag) { return (int)(tag & 7); }

enum { TR_MAX_VARINT_SIZE = 10 };

// Takes a varint off the front of `*bytes`. Returns false, and takes nothing, if the varint is cut short or too long.
TR_ALWAYS_INLINE bool tr_wire_read_varint(tr_str_t *bytes, uint64_t *out_value) {
  if (TR_LIKELY(bytes->size && !(*bytes->data & 0x80))) {
    *out_value = (uint64_t)*bytes->data;
    *bytes = (tr_str_t){bytes->data + 1, bytes->size - 1};
    return true;
  }
  uint64_t value = 0;
  for (size_t i = 0; i < bytes->size && i < TR_MAX_VARINT_SIZE; i++) {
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

// Given eight bytes of packed varints, returns a word with a 1 in each byte that ends a varint, and 0 in the others.
TR_ALWAYS_INLINE uint64_t tr_wire_find_ends(uint64_t word) { return ~word >> 7 & 0x0101010101010101; }

// Counts the varints that end in `packed`, without checking them. tr_wire_read_varints never returns more.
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

// Takes varints off the front of `*packed` until it is empty or the next one is malformed, and returns their number.
// The processor cannot predict their lengths, so varints of up to eight bytes are decoded without a branch.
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

// Takes a field's tag off the front of `*bytes`, and also its length if it has one, so that the value comes next. Gives
// the size of the value, which may be more than the bytes that are left. Returns false if the field is malformed.
TR_ALWAYS_INLINE bool tr_wire_read_header(tr_str_t *bytes, uint64_t *out_tag, uint64_t *out_size) {
  if (!tr_wire_read_varint(bytes, out_tag)) return false;
  int type = tr_wire_type(*out_tag);
  if (TR_LIKELY(type == TR_WIRE_BYTES)) return tr_wire_read_varint(bytes, out_size);
  if (type == TR_WIRE_VARINT) {
    tr_str_t rest = *bytes;
    if (!tr_wire_read_varint(&rest, out_size)) return false;
    *out_size = bytes->size - rest.size;
    return true;
  }
  *out_size = type == TR_WIRE_32_BITS ? 4 : 8;
  return type == TR_WIRE_32_BITS || type == TR_WIRE_64_BITS;
}

// Takes a field off the front of `*bytes`, and gives the bytes of its value, without a length. Returns false if there
// is no field, or if it is malformed or cut short.
TR_ALWAYS_INLINE bool tr_wire_read_field(tr_str_t *bytes, uint64_t *out_tag, tr_str_t *out_value) {
  uint64_t size;
  if (!tr_wire_read_header(bytes, out_tag, &size) || size > bytes->size) return false;
  *out_value = (tr_str_t){bytes->data, size};
  *bytes = (tr_str_t){bytes->data + size, bytes->size - size};
  return true;
}

// Does what tr_wire_read_field does, for a message whose bytes may lie in several pieces. The value is not copied.
bool tr_wire_read_field_in_pieces(tr_reader_t *message, uint64_t *out_tag, tr_reader_t *out_value);

typedef tr_status_t tr_field_fn(void *context, tr_reader_t field);

// Calls `visit` with the value of each length-delimited field that has this `number`, and appends all other fields to
// `out_rest`, where they make a message that protobuf-c can unpack. Stops at the first failure of `visit`.
tr_status_t tr_wire_extract(tr_reader_t message, uint32_t number, tr_field_fn *visit, void *context,
                            tr_buf_t *out_rest);

// A visitor for tr_wire_extract that stores the field in the reader that `context` points to. The last field wins.
tr_status_t tr_wire_keep_field(void *context, tr_reader_t field);

static inline size_t tr_varint_size(uint64_t value) { return (size_t)(63 - __builtin_clzll(value | 1)) / 7 + 1; }

// The size of a whole length-delimited field: its tag, its length and a value of `value_size` bytes.
static inline size_t tr_wire_field_size(uint32_t number, size_t value_size) {
  return tr_varint_size(TR_WIRE_TAG((uint64_t)number, TR_WIRE_BYTES)) + tr_varint_size(value_size) + value_size;
}

void tr_wire_write_varint(tr_buf_t *buf, uint64_t value);
void tr_wire_write_tag(tr_buf_t *buf, uint32_t number, int type);

// Appends the tag and the length of a length-delimited field. The caller then appends `size` bytes.
void tr_wire_write_header(tr_buf_t *buf, uint32_t number, size_t size);

// Appends a whole length-delimited field.
void tr_wire_write_bytes(tr_buf_t *buf, uint32_t number, tr_str_t value);
