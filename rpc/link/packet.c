#include "rpc/link/packet.h"

#include "proto/message.h"

void tr_packet_deinit(tr_packet_t *packet) {
  tr_tensor_release(&packet->payload);
  tr_status_free(packet->failure);
  packet->failure = TR_OK;
}

tr_status_t tr_packet_set_message(tr_packet_t *packet, tr_memory_t *memory, const void *message) {
  int64_t size = (int64_t)protobuf_c_message_get_packed_size(message);
  TR_TRY(tr_tensor_create(memory, TR_UINT8, TR_SHAPE(size), &packet->payload));
  protobuf_c_message_pack(message, tr_tensor_data(&packet->payload));
  return TR_OK;
}

void tr_packet_set_text(tr_packet_t *packet, tr_str_t text) {
  tr_status_free(tr_tensor_create(NULL, TR_UINT8, TR_SHAPE((int64_t)text.size), &packet->payload));
  if (tr_tensor_is_set(&packet->payload)) memcpy(tr_tensor_data(&packet->payload), text.data, text.size);
}

void tr_packet_set_status(tr_packet_t *packet, tr_status_t status) {
  packet->code = tr_status_code(status);
  if (status) tr_packet_set_text(packet, tr_str(tr_status_message(status)));
}

tr_status_t tr_packet_status(const tr_packet_t *packet) {
  if (!packet->code) return tr_status_clone(packet->failure);
  tr_str_t message = tr_packet_bytes(packet);
  // In two parts, each within what one call may format, so that a long message keeps the node's name at its end.
  size_t head = message.size / 2;
  tr_status_t status =
      tr_error((tr_code_t)TR_MIN(packet->code, UINT8_MAX), "%.*s", (int)TR_MIN(head, INT16_MAX), message.data);
  return tr_status_append(status, "%.*s", (int)TR_MIN(message.size - head, INT16_MAX), message.data + head);
}

tr_str_t tr_packet_bytes(const tr_packet_t *packet) {
  const tr_tensor_t *payload = &packet->payload;
  return payload->dtype == TR_UINT8 ? (tr_str_t){tr_tensor_data(payload), (size_t)payload->count} : tr_str("");
}
