#include "rpc/link/framing.h"

#include "base/alloc.h"
#include "tensor/proto.h"
#include "tensor/wire.h"

enum {
  MAX_WHOLE_CONTENT = 64 << 10,
  // Past this backlog, a packet that may be overtaken is chunked whatever its size.
  MAX_WHOLE_BACKLOG = 4 << 20,
  CHUNK_BYTES_PER_MESSAGE = 1 << 20,  // A cancellation or a heartbeat may have to wait behind this many bytes.
  MAX_USUAL_SIZE = 512 << 10,
};

typedef enum { WHOLE_RECORD, BEGIN_RECORD, CHUNK_RECORD } record_type_t;

// The head of a record, as it is on the wire.
typedef struct {
  uint16_t type;
  uint16_t kind;
  uint16_t dtype;
  uint16_t rank;
  uint64_t size;
  uint64_t id;
  uint64_t words[TR_PACKET_WORDS];
} head_t;

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "heads and contents go on the wire as they lie in memory");

typedef struct tr_chunked {
  struct tr_chunked *next;
  tr_packet_t packet;
  tr_tensor_t content;
  size_t sent;
} chunked_t;

static void drop_first_chunked(tr_outbox_t *outbox) {
  chunked_t *chunked = outbox->first_chunked;
  outbox->first_chunked = chunked->next;
  tr_packet_deinit(&chunked->packet);
  tr_tensor_release(&chunked->content);
  tr_free(chunked);
}

void tr_outbox_deinit(tr_outbox_t *outbox) {
  tr_rope_deinit(&outbox->whole);
  while (outbox->first_chunked) drop_first_chunked(outbox);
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

static void write_header(tr_buf_t *buf, const tr_packet_t *packet, record_type_t type, size_t content_size) {
  const tr_tensor_t *payload = &packet->payload;
  uint16_t rank = tr_tensor_is_set(payload) ? (uint16_t)payload->rank : 0;
  head_t head = {type, packet->kind, payload->dtype, rank, content_size, packet->id, {0}};
  memcpy(head.words, packet->fields.words, sizeof head.words);
  char *space = tr_buf_extend(buf, sizeof head + rank * sizeof(int64_t));
  if (!space) return;
  memcpy(space, &head, sizeof head);
  memcpy(space + sizeof head, tr_tensor_dims(payload), rank * sizeof(int64_t));
}

// Messages tend to be as large as those of the step before, and a buffer that grows is copied each time.
static void make_usual_room(tr_outbox_t *outbox) {
  tr_buf_t *own = &outbox->whole.own;
  if (own->data || own->failed || !outbox->usual_size) return;
  own->data = tr_alloc(outbox->usual_size);  // If that is refused, a small message may still fit.
  own->capacity = own->data ? outbox->usual_size : 0;
}

static void write_content(tr_rope_t *rope, const tr_tensor_t *content, size_t offset, size_t size) {
  tr_str_t bytes = {(const char *)tr_tensor_data(content) + offset, size};
  tr_rope_append(rope, bytes, content->flags & TR_TENSOR_BUFFERED ? content->owner : NULL);
}

tr_status_t tr_outbox_add(tr_outbox_t *outbox, const tr_packet_t *packet, const tr_tensor_t *content) {
  size_t size = tr_tensor_bytes(content);
  bool is_over_backlog = packet->may_be_overtaken && size && tr_rope_size(&outbox->whole) > MAX_WHOLE_BACKLOG;
  if (size <= MAX_WHOLE_CONTENT && !is_over_backlog) {
    make_usual_room(outbox);
    write_header(&outbox->whole.own, packet, WHOLE_RECORD, size);
    write_content(&outbox->whole, content, 0, size);
    return TR_OK;
  }
  chunked_t *chunked = tr_alloc(sizeof *chunked);
  if (!chunked) return tr_out_of_memory();
  *chunked = (chunked_t){.packet = *packet};
  tr_tensor_share(&packet->payload, &chunked->packet.payload);
  tr_tensor_share(content, &chunked->content);
  *(outbox->first_chunked ? &outbox->last_chunked->next : &outbox->first_chunked) = chunked;
  outbox->last_chunked = chunked;
  return TR_OK;
}

tr_rope_t tr_outbox_take(tr_outbox_t *outbox) {
  tr_rope_t message = outbox->whole;
  outbox->whole = (tr_rope_t){0};
  outbox->usual_size = TR_MIN(TR_MAX(message.own.size, outbox->usual_size / 8 * 7), MAX_USUAL_SIZE);
  for (size_t room = CHUNK_BYTES_PER_MESSAGE; room && outbox->first_chunked;) {
    chunked_t *chunked = outbox->first_chunked;
    size_t size = tr_tensor_bytes(&chunked->content);
    size_t chunk = TR_MIN(size - chunked->sent, room);
    if (!chunked->sent) write_header(&message.own, &chunked->packet, BEGIN_RECORD, size);
    tr_buf_append(&message.own, &(head_t){.type = CHUNK_RECORD, .size = chunk}, sizeof(head_t));
    write_content(&message, &chunked->content, chunked->sent, chunk);
    room -= chunk;
    chunked->sent += chunk;
    if (chunked->sent == size) drop_first_chunked(outbox);
  }
  return message;
}

void tr_inbox_deinit(tr_inbox_t *inbox) {
  tr_packet_deinit(&inbox->chunked);
  tr_tensor_release(&inbox->chunked_content);
}

// Allocates the payload. A lack of memory fails only the packet, and not the link. Returns false if the record is
// malformed.
static bool read_header(const tr_inbox_t *inbox, const head_t *head, tr_reader_t *message, tr_packet_t *packet) {
  *packet = (tr_packet_t){.kind = head->kind, .id = head->id};
  memcpy(packet->fields.words, head->words, sizeof head->words);
  if (!head->dtype) return !head->rank && !head->size;
  int64_t dims[TR_MAX_RANK];
  if (head->rank > TR_MAX_RANK || !tr_reader_read(message, dims, head->rank * sizeof *dims)) return false;
  if (head->rank != 1 || !inbox->dispatcher || !tr_dispatch_place(inbox->dispatcher, packet, head->dtype, dims[0]))
    packet->failure = tr_tensor_create(inbox->memory, head->dtype, (tr_shape_t){head->rank, dims}, &packet->payload);
  return packet->failure || tr_dtype_in(head->dtype, TR_OBJECTS) || tr_tensor_bytes(&packet->payload) == head->size;
}

typedef struct {
  tr_inbox_t *inbox;
  tr_reader_t message;
  void (*deliver)(void *context, tr_packet_t *packet);
  void *context;
} reading_t;

static void deliver_packet(const reading_t *reading, tr_packet_t *packet) {
  if (packet->failure) tr_tensor_release(&packet->payload);
  reading->deliver(reading->context, packet);
  tr_packet_deinit(packet);
}

static bool read_whole(reading_t *reading, const head_t *head) {
  TR_CLEANUP(tr_packet_deinit) tr_packet_t packet;
  tr_memory_t *memory = reading->inbox->memory;
  tr_reader_t content;
  if (!read_header(reading->inbox, head, &reading->message, &packet) ||
      !tr_reader_split(&reading->message, head->size, &content))
    return false;
  if (tr_tensor_is_set(&packet.payload)) packet.failure = tr_wire_read_content(memory, content, &packet.payload);
  deliver_packet(reading, &packet);
  return true;
}

static bool begin_chunked(reading_t *reading, const head_t *head) {
  tr_inbox_t *inbox = reading->inbox;
  if (inbox->chunked_size || !head->size) return false;
  tr_packet_t *packet = &inbox->chunked;
  inbox->chunked_size = head->size;
  if (!read_header(inbox, head, &reading->message, packet)) return false;
  if (tr_dtype_in(packet->payload.dtype, TR_OBJECTS)) {
    packet->failure =
        tr_tensor_create(inbox->memory, TR_UINT8, TR_SHAPE((int64_t)inbox->chunked_size), &inbox->chunked_content);
  } else {
    tr_tensor_move(&packet->payload, &inbox->chunked_content);
  }
  return true;
}

static bool read_chunk(reading_t *reading, uint64_t size) {
  tr_inbox_t *inbox = reading->inbox;
  tr_packet_t *packet = &inbox->chunked;
  if (!size || size > inbox->chunked_size - inbox->chunked_received) return false;
  char *content = packet->failure ? NULL : tr_tensor_data(&inbox->chunked_content);
  if (!tr_reader_read(&reading->message, content ? content + inbox->chunked_received : NULL, size)) return false;
  inbox->chunked_received += size;
  if (inbox->chunked_received < inbox->chunked_size) return true;
  if (content && tr_tensor_is_set(&packet->payload)) {
    packet->failure =
        tr_tensor_decode_content(inbox->memory, (tr_str_t){content, inbox->chunked_size}, &packet->payload);
  } else if (content) {
    tr_tensor_move(&inbox->chunked_content, &packet->payload);
    tr_tensor_normalize_bools(&packet->payload);
  }
  tr_tensor_release(&inbox->chunked_content);
  inbox->chunked_size = inbox->chunked_received = 0;
  deliver_packet(reading, packet);
  return true;
}

static bool read_record(reading_t *reading) {
  head_t head;
  if (!tr_reader_read(&reading->message, &head, sizeof head)) return false;
  if (head.kind >= TR_MAX_PACKET_KINDS || head.dtype >= TR_DTYPE_COUNT || head.size > INT64_MAX) return false;
  switch (head.type) {
    case WHOLE_RECORD: return read_whole(reading, &head);
    case BEGIN_RECORD: return begin_chunked(reading, &head);
    case CHUNK_RECORD: return read_chunk(reading, head.size);
    default: return false;
  }
}

tr_status_t tr_inbox_read(tr_inbox_t *inbox, tr_reader_t message, void (*deliver)(void *context, tr_packet_t *packet),
                          void *context) {
  reading_t reading = {inbox, message, deliver, context};
  while (reading.message.remaining) TR_REQUIRE(read_record(&reading), "it sent a malformed message");
  return TR_OK;
}
