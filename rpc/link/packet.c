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
  if (!status) return;
  tr_origin_t origin = tr_status_origin(status);
  TR_AUTO_BUF text = {0};
  tr_buf_printf(&text, "%s%c%s%c%s%c%s", tr_status_message(status), 0, origin.task ? origin.task : "", 0,
                origin.node ? origin.node : "", 0, origin.method ? origin.method : "");
  if (!text.failed) tr_packet_set_text(packet, tr_buf_str(&text));
}

// Takes the text up to the next zero byte off the front of `rest`.
static tr_str_t take_text(tr_str_t *rest) {
  tr_str_t text = {rest->data, strnlen(rest->data, rest->size)};
  size_t taken = TR_MIN(text.size + 1, rest->size);
  *rest = (tr_str_t){rest->data + taken, rest->size - taken};
  return text;
}

// Returns the next text as a string in `storage`, or NULL if it is empty or there is no memory.
static const char *take_name(tr_str_t *rest, tr_buf_t *storage) {
  tr_str_t name = take_text(rest);
  if (!name.size) return NULL;
  tr_buf_printf(storage, "%.*s", (int)TR_MIN(name.size, INT16_MAX), name.data);
  return storage->failed ? NULL : storage->data;
}

static tr_status_t read_origin(tr_status_t status, tr_str_t rest) {
  TR_AUTO_BUF task = {0};
  TR_AUTO_BUF node = {0};
  TR_AUTO_BUF method = {0};
  tr_origin_t origin;
  origin.task = take_name(&rest, &task);
  origin.node = take_name(&rest, &node);
  origin.method = take_name(&rest, &method);
  return tr_status_blame(status, origin);
}

tr_status_t tr_packet_status(const tr_packet_t *packet) {
  if (!packet->code) return tr_status_clone(packet->failure);
  tr_str_t rest = tr_packet_bytes(packet);
  tr_str_t message = take_text(&rest);
  // In two parts, each within what one call may format, so that a long message keeps the node's name at its end.
  size_t head = message.size / 2;
  tr_status_t status =
      tr_error((tr_code_t)TR_MIN(packet->code, UINT8_MAX), "%.*s", (int)TR_MIN(head, INT16_MAX), message.data);
  status = tr_status_append(status, "%.*s", (int)TR_MIN(message.size - head, INT16_MAX), message.data + head);
  return read_origin(status, rest);
}

tr_str_t tr_packet_bytes(const tr_packet_t *packet) {
  const tr_tensor_t *payload = &packet->payload;
  return payload->dtype == TR_UINT8 ? (tr_str_t){tr_tensor_data(payload), (size_t)payload->count} : tr_str("");
}
