#include "kernels/common/message_output.h"

#include "kernels/common/string_output.h"

tr_status_t tr_call_output_message(tr_call_t *call, int index, const void *message) {
  size_t size = protobuf_c_message_get_packed_size(message);
  TR_REQUIRE(size <= INT32_MAX, "a message of %zu bytes is over the limit of 2 GiB for protocol buffers", size);
  TR_TRY(tr_call_output(call, index, TR_STRING, TR_SCALAR));
  char *bytes;
  TR_TRY(tr_string_make(tr_call_memory(call), &call->outputs[index], 0, size, &bytes));
  protobuf_c_message_pack(message, (uint8_t *)bytes);
  return TR_OK;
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
