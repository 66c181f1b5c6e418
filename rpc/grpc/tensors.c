#include "rpc/grpc/tensors.h"

#include "proto/master.pb-c.h"
#include "proto/message.h"

enum { NAMED_TENSOR_VALUE = 2 };

tr_status_t tr_wire_split_named_tensor(tr_reader_t message, tr_arena_t *arena, const char **out_name,
                                       tr_reader_t *out_tensor) {
  TR_AUTO_BUF rest = {0};
  Tensorflow__NamedTensorProto *named;
  *out_tensor = (tr_reader_t){0};
  TR_TRY(tr_wire_extract(message, NAMED_TENSOR_VALUE, tr_wire_keep_field, out_tensor, &rest));
  TR_TRY(tr_message_unpack(&tensorflow__named_tensor_proto__descriptor, tr_buf_str(&rest), arena, &named));
  *out_name = named->name;
  return TR_OK;
}

tr_status_t tr_wire_check_size(const tr_rope_t *message) {
  if (tr_rope_size(message) <= INT32_MAX) return TR_OK;
  return tr_error(TR_RESOURCE_EXHAUSTED, "the tensors take %zu bytes, but TensorFlow's protocol can carry at most %d",
                  tr_rope_size(message), INT32_MAX);
}
