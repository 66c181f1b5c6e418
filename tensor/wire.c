#include "tensor/wire.h"

#include "tensor/proto.h"

enum { NAME_FIELD = 1, TENSOR_FIELD = 2, CONTENT_FIELD = 4 };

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

tr_status_t tr_wire_write_tensor(tr_rope_t *rope, uint32_t number, const char *name, const tr_tensor_t *tensor) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__TensorProto *proto;
  TR_TRY(tr_tensor_to_proto(tensor, &arena, &proto));
  tr_str_t content = tr_str_of_bytes(proto->tensor_content);
  proto->tensor_content.len = 0;
  size_t tensor_size =
      protobuf_c_message_get_packed_size(&proto->base) + tr_wire_field_size(CONTENT_FIELD, content.size);
  if (name) {
    size_t size = tr_wire_field_size(NAME_FIELD, strlen(name)) + tr_wire_field_size(TENSOR_FIELD, tensor_size);
    tr_wire_write_header(&rope->own, number, size);
    tr_wire_write_bytes(&rope->own, NAME_FIELD, tr_str(name));
  }
  tr_wire_write_header(&rope->own, name ? TENSOR_FIELD : number, tensor_size);
  tr_message_pack(proto, &rope->own);
  tr_wire_write_header(&rope->own, CONTENT_FIELD, content.size);
  bool is_in_buffer = tensor->flags & TR_TENSOR_BUFFERED && !tr_dtype_in(tensor->dtype, TR_OBJECTS);
  tr_rope_append(rope, content, is_in_buffer ? tensor->owner : NULL);
  return tr_rope_has_failed(rope) ? tr_out_of_memory() : TR_OK;
}
