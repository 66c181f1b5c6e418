#include "tensor/wire.h"

#include "tensor/proto.h"

enum { NAME_FIELD = 1, TENSOR_FIELD = 2, CONTENT_FIELD = 4, TYPE_BITS = 3, TYPE_MASK = 7 };

static bool read_field(tr_reader_t *message, uint64_t *out_tag, tr_reader_t *out_value) {
  uint64_t number;
  if (!tr_reader_varint(message, out_tag)) return false;
  switch (*out_tag & TYPE_MASK) {
    case PROTOBUF_C_WIRE_TYPE_VARINT: return tr_reader_varint(message, &number);
    case PROTOBUF_C_WIRE_TYPE_64BIT: return tr_reader_read(message, NULL, sizeof(uint64_t));
    case PROTOBUF_C_WIRE_TYPE_32BIT: return tr_reader_read(message, NULL, sizeof(uint32_t));
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
      return tr_reader_varint(message, &number) && tr_reader_split(message, number, out_value);
    default: return false;
  }
}

static uint64_t tag_of(uint32_t number) { return (uint64_t)number << TYPE_BITS | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED; }

tr_status_t tr_wire_extract(tr_reader_t message, uint32_t number, tr_field_fn *visit, void *context,
                            tr_buf_t *out_rest) {
  while (message.remaining) {
    tr_reader_t whole = message;
    uint64_t tag;
    tr_reader_t value = {0};
    TR_REQUIRE(read_field(&message, &tag, &value), "malformed message");
    if (tag == tag_of(number)) {
      TR_TRY(visit(context, value));
    } else {
      size_t size = whole.remaining - message.remaining;
      tr_reader_read(&whole, tr_buf_extend(out_rest, size), size);
    }
  }
  return tr_buf_status(out_rest);
}

tr_status_t tr_wire_read_content(tr_memory_t *memory, tr_reader_t content, tr_tensor_t *tensor) {
  if (!tr_dtype_in(tensor->dtype, TR_OBJECTS) && content.remaining == tr_tensor_bytes(tensor)) {
    tr_reader_read(&content, tr_tensor_data(tensor), content.remaining);
    tr_tensor_normalize_bools(tensor);
    return TR_OK;
  }
  TR_AUTO_BUF storage = {0};
  tr_str_t bytes;
  TR_TRY(tr_reader_flatten(content, &storage, &bytes));
  return tr_tensor_decode_content(memory, bytes, tensor);
}

tr_status_t tr_wire_keep_field(void *context, tr_reader_t field) {
  *(tr_reader_t *)context = field;
  return TR_OK;
}

tr_status_t tr_wire_read_tensor(tr_memory_t *memory, tr_reader_t message, tr_tensor_t *out_tensor) {
  *out_tensor = (tr_tensor_t){0};
  TR_AUTO_BUF rest = {0};
  TR_AUTO_ARENA arena = {0};
  tr_reader_t content = {0};
  Tensorflow__TensorProto *proto;
  TR_TRY(tr_wire_extract(message, CONTENT_FIELD, tr_wire_keep_field, &content, &rest));
  TR_TRY(tr_message_unpack(&tensorflow__tensor_proto__descriptor, tr_buf_str(&rest), &arena, &proto));
  if (!content.remaining || !proto->dtype) return tr_tensor_from_proto(memory, proto, out_tensor);
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_shape_from_proto(proto->tensor_shape, dims, &shape));
  int64_t count;
  TR_TRY(tr_shape_count(shape, &count));
  TR_REQUIRE((uint64_t)count <= content.remaining, "%zu bytes of content do not make a tensor of shape %s",
             content.remaining, TR_SHAPE_TEXT(shape));
  TR_TRY(tr_tensor_create(memory, (tr_dtype_t)proto->dtype, shape, out_tensor));
  tr_status_t status = tr_wire_read_content(memory, content, out_tensor);
  if (status) tr_tensor_release(out_tensor);
  return status;
}

void tr_wire_write_header(tr_buf_t *buf, uint32_t number, size_t size) {
  tr_buf_append_varint(buf, tag_of(number));
  tr_buf_append_varint(buf, size);
}

// For fields numbered below 16, whose tags are one byte.
static size_t field_size(size_t value_size) { return 1 + tr_varint_size(value_size) + value_size; }

tr_status_t tr_wire_write_tensor(tr_rope_t *rope, uint32_t number, const char *name, const tr_tensor_t *tensor) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__TensorProto *proto;
  TR_TRY(tr_tensor_to_proto(tensor, &arena, &proto));
  tr_str_t content = tr_str_of_bytes(proto->tensor_content);
  proto->tensor_content.len = 0;
  size_t tensor_size = protobuf_c_message_get_packed_size(&proto->base) + field_size(content.size);
  if (name) {
    tr_wire_write_header(&rope->own, number, field_size(strlen(name)) + field_size(tensor_size));
    tr_wire_write_header(&rope->own, NAME_FIELD, strlen(name));
    tr_buf_append(&rope->own, name, strlen(name));
  }
  tr_wire_write_header(&rope->own, name ? TENSOR_FIELD : number, tensor_size);
  tr_message_pack(proto, &rope->own);
  tr_wire_write_header(&rope->own, CONTENT_FIELD, content.size);
  bool is_in_buffer = tensor->flags & TR_TENSOR_BUFFERED && !tr_dtype_in(tensor->dtype, TR_OBJECTS);
  tr_rope_append(rope, content, is_in_buffer ? tensor->owner : NULL);
  return tr_rope_has_failed(rope) ? tr_out_of_memory() : TR_OK;
}
