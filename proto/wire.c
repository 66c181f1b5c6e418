#include "proto/wire.h"

// tr_wire_read_header looks at no more than a tag and one other varint.
enum { MAX_HEADER_SIZE = 2 * TR_MAX_VARINT_SIZE };

bool tr_wire_read_field_in_pieces(tr_reader_t *message, uint64_t *out_tag, tr_reader_t *out_value) {
  char copy[MAX_HEADER_SIZE];
  tr_str_t start = {message->current.data, TR_MIN(message->remaining, sizeof copy)};
  if (start.size > message->current.size) {  // The header may go on in a later piece.
    tr_reader_t ahead = *message;
    tr_reader_read(&ahead, copy, start.size);
    start.data = copy;
  }
  tr_str_t rest = start;
  uint64_t size;
  return tr_wire_read_header(&rest, out_tag, &size) && tr_reader_read(message, NULL, start.size - rest.size) &&
         tr_reader_split(message, size, out_value);
}

tr_status_t tr_wire_extract(tr_reader_t message, uint32_t number, tr_field_fn *visit, void *context,
                            tr_buf_t *out_rest) {
  while (message.remaining) {
    tr_reader_t whole = message;
    uint64_t tag;
    tr_reader_t value;
    TR_REQUIRE(tr_wire_read_field_in_pieces(&message, &tag, &value), "malformed message");
    if (tag == TR_WIRE_TAG((uint64_t)number, TR_WIRE_BYTES)) {
      TR_TRY(visit(context, value));
    } else {
      size_t size = whole.remaining - message.remaining;
      tr_reader_read(&whole, tr_buf_extend(out_rest, size), size);
    }
  }
  return tr_buf_status(out_rest);
}

tr_status_t tr_wire_keep_field(void *context, tr_reader_t field) {
  *(tr_reader_t *)context = field;
  return TR_OK;
}

void tr_wire_write_varint(tr_buf_t *buf, uint64_t value) {
  uint8_t *next = tr_buf_extend(buf, tr_varint_size(value));
  if (!next) return;
  for (; value >= 0x80; value >>= 7) *next++ = (uint8_t)(value | 0x80);
  *next = (uint8_t)value;
}

void tr_wire_write_tag(tr_buf_t *buf, uint32_t number, int type) {
  tr_wire_write_varint(buf, TR_WIRE_TAG((uint64_t)number, (uint64_t)type));
}

void tr_wire_write_header(tr_buf_t *buf, uint32_t number, size_t size) {
  tr_wire_write_tag(buf, number, TR_WIRE_BYTES);
  tr_wire_write_varint(buf, size);
}

void tr_wire_write_bytes(tr_buf_t *buf, uint32_t number, tr_str_t value) {
  tr_wire_write_header(buf, number, value.size);
  tr_buf_append(buf, value.data, value.size);
}
