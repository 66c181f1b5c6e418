// Converts whole protobuf messages to and from bytes, through protobuf-c.
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "proto/wire.h"

// How deeply messages may nest. protobuf-c recurses without a limit of its own, so Tryst applies that of the C++
// library.
enum { TR_MAX_MESSAGE_DEPTH = 100 };

// Decodes `bytes` into a message in `arena`, which need not be guarded. `out_message` is the address of a pointer to
// the message's type. Absent sub-messages are NULL.
tr_status_t tr_message_unpack(const ProtobufCMessageDescriptor *descriptor, tr_str_t bytes, tr_arena_t *arena,
                              void *out_message);

// Does what tr_message_unpack does, for bytes that may lie in several pieces.
tr_status_t tr_message_read(const ProtobufCMessageDescriptor *descriptor, tr_reader_t reader, tr_arena_t *arena,
                            void *out_message);

// Appends the encoding of `message`, which is any protobuf-c message.
void tr_message_pack(const void *message, tr_buf_t *out_bytes);

// Copies any message, and everything that it points to, into `arena`, which need not be guarded.
tr_status_t tr_message_copy(const void *message, tr_arena_t *arena, void *out_copy);

// Returns an empty message in `arena`.
void *tr_message_new(const ProtobufCMessageDescriptor *descriptor, tr_arena_t *arena);

static inline tr_str_t tr_str_of_bytes(ProtobufCBinaryData bytes) {
  return (tr_str_t){bytes.data ? (const char *)bytes.data : "", bytes.len};
}

static inline ProtobufCBinaryData tr_bytes_of_str(tr_str_t text) {
  return (ProtobufCBinaryData){text.size, (uint8_t *)text.data};
}
