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
