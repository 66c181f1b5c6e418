#include <stdlib.h>

#include "proto/wire.h"
#include "tensor/elements.h"
#include "tensor/proto.h"
#include "tensor/tensor_list.h"

static tr_str_t pack(const void *message, tr_arena_t *arena) {
  void *bytes = tr_arena_alloc(arena, protobuf_c_message_get_packed_size(message));
  return (tr_str_t){bytes, protobuf_c_message_pack(message, bytes)};
}

static tr_str_t encode_handle(const tr_handle_t *handle, tr_arena_t *arena) {
  Tensorflow__ResourceHandleProto proto = TENSORFLOW__RESOURCE_HANDLE_PROTO__INIT;
  proto.device = (char *)handle->device;
  proto.container = (char *)handle->container;
  proto.name = (char *)handle->name;
  proto.maybe_type_name = tr_arena_strdup(arena, tr_str(handle->type_name));
  char *mark = strrchr(proto.maybe_type_name, '#');  // A handle from the wire has its type's number after this.
  if (mark) {
    *mark = 0;
    proto.hash_code = strtoull(mark + 1, NULL, 10);
  }
  return pack(&proto, arena);
}

// A variant holds tensors, so this calls tr_tensor_to_proto again. TR_MAX_VARIANT_DEPTH bounds the recursion.
static tr_status_t encode_variant(const tr_variant_t *variant, tr_arena_t *arena, tr_str_t *out_bytes) {
  TR_REQUIRE(!variant->local_state, "a %s cannot leave its task", variant->type_name);
  Tensorflow__VariantTensorDataProto proto = TENSORFLOW__VARIANT_TENSOR_DATA_PROTO__INIT;
  proto.type_name = (char *)variant->type_name;
  bool is_list = tr_variant_is_list(variant);
  proto.metadata = tr_bytes_of_str(is_list ? tr_tensor_list_encode_metadata(variant, arena) : variant->metadata);
  proto.tensors = TR_ARENA_NEW(arena, Tensorflow__TensorProto *, variant->count);
  for (int64_t i = 0; i < variant->count; i++) {
    if (is_list && !tr_tensor_is_set(&variant->items[i])) continue;
    TR_TRY(tr_tensor_to_proto(&variant->items[i], arena, &proto.tensors[proto.n_tensors++]));
  }
  *out_bytes = pack(&proto, arena);
  return TR_OK;
}

typedef struct {
  const tr_tensor_t *tensor;
  tr_arena_t *arena;
  tr_str_t content;
  Tensorflow__TensorProto *proto;
} encoding_t;

static tr_status_t encode_objects(void *context) {
  encoding_t *job = context;
  const tr_tensor_t *tensor = job->tensor;
  tr_str_t *bodies = TR_ARENA_NEW(job->arena, tr_str_t, tensor->count);
  size_t size = 0;
  for (int64_t i = 0; i < tensor->count; i++) {
    const tr_object_t *object = tr_tensor_object(tensor, i);
    if (object && tensor->dtype == TR_STRING) bodies[i] = tr_tensor_string(tensor, i);
    if (object && tensor->dtype == TR_RESOURCE) bodies[i] = encode_handle((const tr_handle_t *)object, job->arena);
    if (object && tensor->dtype == TR_VARIANT)
      TR_TRY(encode_variant((const tr_variant_t *)object, job->arena, &bodies[i]));
    size += tr_varint_size(bodies[i].size) + bodies[i].size;
  }
  tr_buf_t content = {.data = tr_arena_alloc(job->arena, size), .capacity = size};  // Exact, so it never grows.
  for (int64_t i = 0; i < tensor->count; i++) tr_wire_write_varint(&content, bodies[i].size);
  for (int64_t i = 0; i < tensor->count; i++) tr_buf_append(&content, bodies[i].data, bodies[i].size);
  job->content = tr_buf_str(&content);
  return TR_OK;
}

tr_status_t tr_tensor_encode_content(const tr_tensor_t *tensor, tr_arena_t *arena, tr_str_t *out_content) {
  encoding_t job = {tensor, arena, {tr_tensor_data(tensor), tr_tensor_bytes(tensor)}, NULL};
  if (tr_dtype_in(tensor->dtype, TR_OBJECTS)) TR_TRY(tr_arena_guard(arena, encode_objects, &job));
  *out_content = job.content;
  return TR_OK;
}

static tr_status_t encode_tensor(void *context) {
  encoding_t *job = context;
  job->proto = tr_message_new(&tensorflow__tensor_proto__descriptor, job->arena);
  if (!tr_tensor_is_set(job->tensor)) return TR_OK;
  TR_TRY(tr_tensor_encode_content(job->tensor, job->arena, &job->content));
  job->proto->dtype = job->tensor->dtype;
  job->proto->tensor_shape = tr_shape_to_proto(tr_tensor_shape(job->tensor), job->arena);
  job->proto->tensor_content = tr_bytes_of_str(job->content);
  return TR_OK;
}

tr_status_t tr_tensor_to_proto(const tr_tensor_t *tensor, tr_arena_t *arena, Tensorflow__TensorProto **out_proto) {
  encoding_t job = {.tensor = tensor, .arena = arena};
  tr_status_t status = tr_arena_guard(arena, encode_tensor, &job);
  *out_proto = job.proto;
  return status;
}

typedef struct {
  const tr_tensor_t *tensor;
  tr_arena_t *arena;
  Tensorflow__TensorProto **out_proto;
} listing_t;

static tr_status_t list_strings(void *context) {
  const listing_t *job = context;
  Tensorflow__TensorProto *proto = tr_message_new(&tensorflow__tensor_proto__descriptor, job->arena);
  proto->dtype = TENSORFLOW__DATA_TYPE__DT_STRING;
  proto->tensor_shape = tr_shape_to_proto(tr_tensor_shape(job->tensor), job->arena);
  proto->n_string_val = (size_t)job->tensor->count;
  proto->string_val = TR_ARENA_NEW(job->arena, ProtobufCBinaryData, job->tensor->count);
  for (int64_t i = 0; i < job->tensor->count; i++) {
    proto->string_val[i] = tr_bytes_of_str(tr_tensor_string(job->tensor, i));
  }
  *job->out_proto = proto;
  return TR_OK;
}

tr_status_t tr_tensor_to_stored_proto(const tr_tensor_t *tensor, tr_arena_t *arena,
                                      Tensorflow__TensorProto **out_proto) {
  if (tensor->dtype != TR_STRING) return tr_tensor_to_proto(tensor, arena, out_proto);
  return tr_arena_guard(arena, list_strings, &(listing_t){tensor, arena, out_proto});
}
