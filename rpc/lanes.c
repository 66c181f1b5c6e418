#include "rpc/lanes.h"

#include "base/alloc.h"
#include "tensor/proto.h"
#include "tensor/wire.h"

enum {
  WHOLE_RECORD = 0,
  BULK_RECORD = 1,
  CHUNK_RECORD = 2,
  RECORD_TYPES = 4,
  MAX_EXPRESS_CONTENT = 64 << 10,
  MAX_EXPRESS_BACKLOG = 4 << 20,  // Past this, tensors of any size go as bulk.
  BULK_PER_MESSAGE = 1 << 20,     // As much as a cancel or a heartbeat may have to wait for.
};

typedef struct tr_bulk {
  struct tr_bulk *next;
  tr_packet_t packet;
  tr_tensor_t content;
  size_t sent;
} bulk_t;

static void drop_first_bulk(tr_outbox_t *outbox) {
  bulk_t *bulk = outbox->first_bulk;
  outbox->first_bulk = bulk->next;
  tr_packet_deinit(&bulk->packet);
  tr_tensor_release(&bulk->content);
  tr_free(bulk);
}

void tr_outbox_deinit(tr_outbox_t *outbox) {
  tr_rope_deinit(&outbox->express);
  while (outbox->first_bulk) drop_first_bulk(outbox);
}

tr_status_t tr_outbox_prepare(tr_memory_t *memory, const tr_packet_t *packet, tr_tensor_t *out_content) {
  if (!tr_dtype_in(packet->payload.dtype, TR_OBJECTS)) {
    tr_tensor_share(&packet->payload, out_content);
    return TR_OK;
  }
  *out_content = (tr_tensor_t){0};
  TR_AUTO_ARENA arena = {0};
  tr_str_t bytes;
  TR_TRY(tr_tensor_encode_content(&packet->payload, &arena, &bytes));
  TR_TRY(tr_tensor_create(memory, TR_UINT8, TR_SHAPE((int64_t)bytes.size), out_content));
  memcpy(tr_tensor_data(out_content), bytes.data, bytes.size);
  return TR_OK;
}

static void write_header(tr_buf_t *buf, const tr_packet_t *packet, int record_type, size_t content_size) {
  tr_buf_append_varint(buf, (uint64_t)packet->kind * RECORD_TYPES + (uint64_t)record_type);
  tr_buf_append_varint(buf, packet->id);
  for (int i = 0; i < TR_PACKET_WORDS; i++) tr_buf_append_varint(buf, packet->words[i]);
  const tr_tensor_t *payload = &packet->payload;
  tr_buf_append_varint(buf, payload->dtype);
  if (!tr_tensor_is_set(payload)) return;
  tr_buf_append_varint(buf, (uint64_t)payload->rank);
  for (int i = 0; i < payload->rank; i++) tr_buf_append_varint(buf, (uint64_t)tr_tensor_dims(payload)[i]);
  tr_buf_append_varint(buf, content_size);
}

static void write_content(tr_rope_t *rope, const tr_tensor_t *content, size_t offset, size_t size) {
  tr_str_t bytes = {(const char *)tr_tensor_data(content) + offset, size};
  tr_rope_append(rope, bytes, content->flags & TR_TENSOR_BUFFERED ? content->owner : NULL);
}

tr_status_t tr_outbox_add(tr_outbox_t *outbox, const tr_packet_t *packet, const tr_tensor_t *content) {
  size_t size = tr_tensor_bytes(content);
  bool is_crowding = packet->kind == TR_PACKET_TENSOR && size && tr_rope_size(&outbox->express) > MAX_EXPRESS_BACKLOG;
  if (size <= MAX_EXPRESS_CONTENT && !is_crowding) {
    write_header(&outbox->express.own, packet, WHOLE_RECORD, size);
    write_content(&outbox->express, content, 0, size);
    return TR_OK;
  }
  bulk_t *bulk = tr_alloc(sizeof *bulk);
  if (!bulk) return tr_out_of_memory();
  *bulk = (bulk_t){.packet = *packet};
  tr_tensor_share(&packet->payload, &bulk->packet.payload);
  tr_tensor_share(content, &bulk->content);
  *(outbox->first_bulk ? &outbox->last_bulk->next : &outbox->first_bulk) = bulk;
  outbox->last_bulk = bulk;
  return TR_OK;
}

tr_rope_t tr_outbox_take(tr_outbox_t *outbox) {
  tr_rope_t message = outbox->express;
  outbox->express = (tr_rope_t){0};
  for (size_t room = BULK_PER_MESSAGE; room && outbox->first_bulk;) {
    bulk_t *bulk = outbox->first_bulk;
    size_t size = tr_tensor_bytes(&bulk->content);
    size_t chunk = TR_MIN(size - bulk->sent, room);
    if (!bulk->sent) write_header(&message.own, &bulk->packet, BULK_RECORD, size);
    tr_buf_append_varint(&message.own, CHUNK_RECORD);
    tr_buf_append_varint(&message.own, chunk);
    write_content(&message, &bulk->content, bulk->sent, chunk);
    room -= chunk;
    bulk->sent += chunk;
    if (bulk->sent == size) drop_first_bulk(outbox);
  }
  return message;
}

void tr_inbox_deinit(tr_inbox_t *inbox) {
  tr_packet_deinit(&inbox->bulk);
  tr_tensor_release(&inbox->bulk_content);
}

// Makes room for the payload. A lack of it is the packet's failure, and not the link's.
static bool read_header(tr_memory_t *memory, tr_reader_t *message, tr_packet_t *packet, uint64_t *out_content_size) {
  *out_content_size = 0;
  uint64_t dtype;
  bool is_whole = tr_reader_varint(message, &packet->id);
  for (int i = 0; i < TR_PACKET_WORDS; i++) is_whole = is_whole && tr_reader_varint(message, &packet->words[i]);
  if (!is_whole || !tr_reader_varint(message, &dtype) || dtype >= TR_DTYPE_COUNT) return false;
  if (!dtype) return true;
  uint64_t rank;
  int64_t dims[TR_MAX_RANK];
  is_whole = tr_reader_varint(message, &rank) && rank <= TR_MAX_RANK;
  for (uint64_t i = 0; is_whole && i < rank; i++) is_whole = tr_reader_varint(message, (uint64_t *)&dims[i]);
  if (!is_whole || !tr_reader_varint(message, out_content_size) || *out_content_size > INT64_MAX) return false;
  packet->failure = tr_tensor_create(memory, (tr_dtype_t)dtype, (tr_shape_t){(int)rank, dims}, &packet->payload);
  return packet->failure || tr_dtype_in((int64_t)dtype, TR_OBJECTS) ||
         tr_tensor_bytes(&packet->payload) == *out_content_size;
}

typedef struct {
  tr_inbox_t *inbox;
  tr_reader_t message;
  void (*deliver)(void *context, tr_packet_t *packet);
  void *context;
} reading_t;

static void hand_on(const reading_t *reading, tr_packet_t *packet) {
  if (packet->failure) tr_tensor_release(&packet->payload);
  reading->deliver(reading->context, packet);
  tr_packet_deinit(packet);
}

static bool read_whole(reading_t *reading, tr_packet_kind_t kind) {
  TR_CLEANUP(tr_packet_deinit) tr_packet_t packet = {.kind = kind};
  tr_memory_t *memory = reading->inbox->memory;
  uint64_t size;
  tr_reader_t content;
  if (!read_header(memory, &reading->message, &packet, &size) || !tr_reader_split(&reading->message, size, &content))
    return false;
  if (tr_tensor_is_set(&packet.payload)) packet.failure = tr_wire_read_content(memory, content, &packet.payload);
  hand_on(reading, &packet);
  return true;
}

static bool begin_bulk(reading_t *reading, tr_packet_kind_t kind) {
  tr_inbox_t *inbox = reading->inbox;
  if (inbox->bulk_size) return false;
  tr_packet_t *packet = &inbox->bulk;
  *packet = (tr_packet_t){.kind = kind};
  inbox->bulk_received = 0;
  if (!read_header(inbox->memory, &reading->message, packet, &inbox->bulk_size) || !inbox->bulk_size) return false;
  if (tr_dtype_in(packet->payload.dtype, TR_OBJECTS)) {
    packet->failure =
        tr_tensor_create(inbox->memory, TR_UINT8, TR_SHAPE((int64_t)inbox->bulk_size), &inbox->bulk_content);
  } else {
    tr_tensor_move(&packet->payload, &inbox->bulk_content);
  }
  return true;
}

static bool read_chunk(reading_t *reading) {
  tr_inbox_t *inbox = reading->inbox;
  tr_packet_t *packet = &inbox->bulk;
  uint64_t size;
  if (!tr_reader_varint(&reading->message, &size) || !size || size > inbox->bulk_size - inbox->bulk_received)
    return false;
  char *content = packet->failure ? NULL : tr_tensor_data(&inbox->bulk_content);
  if (!tr_reader_read(&reading->message, content ? content + inbox->bulk_received : NULL, size)) return false;
  inbox->bulk_received += size;
  if (inbox->bulk_received < inbox->bulk_size) return true;
  if (content && tr_tensor_is_set(&packet->payload)) {
    packet->failure = tr_tensor_decode_content(inbox->memory, (tr_str_t){content, inbox->bulk_size}, &packet->payload);
  } else if (content) {
    tr_tensor_move(&inbox->bulk_content, &packet->payload);
    tr_tensor_normalize_bools(&packet->payload);
  }
  tr_tensor_release(&inbox->bulk_content);
  inbox->bulk_size = inbox->bulk_received = 0;
  hand_on(reading, packet);
  return true;
}

static bool read_record(reading_t *reading) {
  uint64_t head;
  if (!tr_reader_varint(&reading->message, &head) || head / RECORD_TYPES >= TR_PACKET_KIND_COUNT) return false;
  switch (head % RECORD_TYPES) {
    case WHOLE_RECORD: return read_whole(reading, head / RECORD_TYPES);
    case BULK_RECORD: return begin_bulk(reading, head / RECORD_TYPES);
    case CHUNK_RECORD: return read_chunk(reading);
    default: return false;
  }
}

tr_status_t tr_inbox_read(tr_inbox_t *inbox, tr_reader_t message, void (*deliver)(void *context, tr_packet_t *packet),
                          void *context) {
  reading_t reading = {inbox, message, deliver, context};
  while (reading.message.remaining) TR_REQUIRE(read_record(&reading), "it sent a malformed message");
  return TR_OK;
}
