#include "proto/message.h"

static tr_status_t malformed(const ProtobufCMessageDescriptor *descriptor) {
  return tr_invalid("malformed %s message", descriptor->short_name);
}

static tr_status_t check_depth(const ProtobufCMessageDescriptor *descriptor, tr_str_t bytes, int depth) {
  TR_REQUIRE(depth <= TR_MAX_MESSAGE_DEPTH, "messages are nested more than %d deep", TR_MAX_MESSAGE_DEPTH);
  if (bytes.size / 2 <= (size_t)(TR_MAX_MESSAGE_DEPTH - depth)) return TR_OK;  // Each level takes two bytes or more.
  while (bytes.size) {
    uint64_t tag;
    tr_str_t value;
    if (!tr_wire_read_field(&bytes, &tag, &value) || tag > UINT32_MAX) return malformed(descriptor);
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(descriptor, (unsigned)tr_wire_number(tag));
    if (field && field->type == PROTOBUF_C_TYPE_MESSAGE && tr_wire_type(tag) == TR_WIRE_BYTES) {
      TR_TRY(check_depth(field->descriptor, value, depth + 1));
    }
  }
  return TR_OK;
}

typedef struct {
  const ProtobufCMessageDescriptor *descriptor;
  tr_str_t bytes;
  tr_arena_t *arena;
  ProtobufCMessage *message;
} unpacking_t;

static void *allocate(void *arena, size_t size) { return tr_arena_alloc(arena, size); }

static void keep(TR_UNUSED void *arena, TR_UNUSED void *block) {}

static tr_status_t unpack(void *context) {
  unpacking_t *job = context;
  ProtobufCAllocator allocator = {allocate, keep, job->arena};
  job->message =
      protobuf_c_message_unpack(job->descriptor, &allocator, job->bytes.size, (const uint8_t *)job->bytes.data);
  return job->message ? TR_OK : malformed(job->descriptor);
}

tr_status_t tr_message_unpack(const ProtobufCMessageDescriptor *descriptor, tr_str_t bytes, tr_arena_t *arena,
                              void *out_message) {
  unpacking_t job = {descriptor, bytes, arena, NULL};
  tr_status_t status = check_depth(descriptor, bytes, 0);
  if (!status) status = tr_arena_guard(arena, unpack, &job);
  memcpy(out_message, &job.message, sizeof(void *));
  return status;
}

tr_status_t tr_message_read(const ProtobufCMessageDescriptor *descriptor, tr_reader_t reader, tr_arena_t *arena,
                            void *out_message) {
  TR_AUTO_BUF storage = {0};
  tr_str_t bytes;
  TR_TRY(tr_reader_flatten(reader, &storage, &bytes));
  return tr_message_unpack(descriptor, bytes, arena, out_message);
}

void tr_message_pack(const void *message, tr_buf_t *out_bytes) {
  uint8_t *space = tr_buf_extend(out_bytes, protobuf_c_message_get_packed_size(message));
  if (space) protobuf_c_message_pack(message, space);
}

tr_status_t tr_message_copy(const void *message, tr_arena_t *arena, void *out_copy) {
  TR_AUTO_BUF bytes = {0};
  tr_message_pack(message, &bytes);
  TR_TRY(tr_buf_status(&bytes));
  return tr_message_unpack(((const ProtobufCMessage *)message)->descriptor, tr_buf_str(&bytes), arena, out_copy);
}

void *tr_message_new(const ProtobufCMessageDescriptor *descriptor, tr_arena_t *arena) {
  void *message = tr_arena_alloc(arena, descriptor->sizeof_message);
  if (message) protobuf_c_message_init(descriptor, message);
  return message;
}
