#include "tensor/tensor_list.h"

#include "proto/wire.h"
#include "tensor/shape_proto.h"

tr_variant_t *tr_tensor_list_create(tr_dtype_t dtype, tr_shape_t element_shape, int64_t max_count) {
  char bytes[sizeof(tr_tensor_list_header_t) + TR_MAX_RANK * sizeof(int64_t)];
  tr_tensor_list_header_t header = {dtype, element_shape.rank, max_count};
  size_t dims_size = (size_t)TR_MAX(element_shape.rank, 0) * sizeof(int64_t);
  memcpy(bytes, &header, sizeof header);
  if (dims_size) memcpy(bytes + sizeof header, element_shape.dims, dims_size);
  return tr_variant_create(TR_TENSOR_LIST_NAME, (tr_str_t){bytes, sizeof header + dims_size}, 0);
}

// The metadata consists of varints for the number of unset elements, their indices, the dtype and the maximum count,
// followed by the shape as a message.
tr_str_t tr_tensor_list_encode_metadata(const tr_variant_t *list, tr_arena_t *arena) {
  size_t unset_count = 0;
  for (int64_t i = 0; i < list->count; i++) unset_count += !tr_tensor_is_set(&list->items[i]);
  const Tensorflow__TensorShapeProto *shape = tr_shape_to_proto(tr_tensor_list_shape(list), arena);
  size_t size = (unset_count + 3) * TR_MAX_VARINT_SIZE + protobuf_c_message_get_packed_size(&shape->base);
  tr_buf_t bytes = {.data = tr_arena_alloc(arena, size), .capacity = size};  // Enough, so it never grows.
  tr_wire_write_varint(&bytes, unset_count);
  for (int64_t i = 0; i < list->count; i++) {
    if (!tr_tensor_is_set(&list->items[i])) tr_wire_write_varint(&bytes, (uint64_t)i);
  }
  tr_wire_write_varint(&bytes, tr_tensor_list_header(list)->dtype);
  tr_wire_write_varint(&bytes, (uint64_t)tr_tensor_list_header(list)->max_count);
  tr_message_pack(shape, &bytes);
  return tr_buf_str(&bytes);
}

static tr_status_t malformed(void) { return tr_invalid("the metadata of a TensorList is malformed"); }

tr_status_t tr_tensor_list_decode(tr_memory_t *memory, tr_str_t metadata, int64_t set_count, tr_variant_t **out_list) {
  uint64_t unset_count, index, dtype, max_count;
  if (!tr_wire_read_varint(&metadata, &unset_count)) return malformed();
  for (uint64_t i = 0; i < unset_count; i++) {
    if (!tr_wire_read_varint(&metadata, &index)) return malformed();
  }
  if (!tr_wire_read_varint(&metadata, &dtype) || !tr_wire_read_varint(&metadata, &max_count)) return malformed();
  if (!tr_dtype_in((int64_t)dtype, TR_ALL_DTYPES)) return malformed();
  TR_AUTO_ARENA arena = {0};
  Tensorflow__TensorShapeProto *proto;
  TR_TRY(tr_message_unpack(&tensorflow__tensor_shape_proto__descriptor, metadata, &arena, &proto));
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_shape_from_proto(proto, dims, &shape));
  tr_variant_t *list = tr_tensor_list_create((tr_dtype_t)dtype, shape, (int32_t)max_count);
  tr_status_t status = list ? tr_variant_resize(list, memory, set_count + (int64_t)unset_count) : tr_out_of_memory();
  if (status) tr_release((tr_object_t *)list);
  *out_list = status ? NULL : list;
  return status;
}

tr_status_t tr_tensor_list_place_items(tr_variant_t *list, tr_str_t metadata) {
  uint64_t gaps = 0;
  tr_wire_read_varint(&metadata, &gaps);
  if (list->count == 0) return TR_OK;
  // The elements go to the end first, so that each can then move forward to a place that is free.
  memmove(list->items + gaps, list->items, (list->count - gaps) * sizeof *list->items);
  memset(list->items, 0, gaps * sizeof *list->items);
  for (uint64_t place = 0, gap; gaps > 0; gaps--, place++) {
    if (!tr_wire_read_varint(&metadata, &gap) || gap < place || gap > list->count - gaps) return malformed();
    for (; place < gap; place++) tr_tensor_move(&list->items[place + gaps], &list->items[place]);
  }
  for (int64_t i = 0; i < list->count; i++) {
    tr_dtype_t dtype = list->items[i].dtype;
    TR_REQUIRE(!dtype || dtype == tr_tensor_list_header(list)->dtype, "a TensorList of %s has an element of %s",
               tr_dtype_name(tr_tensor_list_header(list)->dtype), tr_dtype_name(dtype));
  }
  return TR_OK;
}
