// Packs packets into the messages of a link, and unpacks them again. Not thread-safe.
//
// A message is a run of records. Each starts with a head of 56 bytes, little-endian: its type, a packet's kind, and its
// payload's dtype and rank (16 bits each); then the content's size, the packet's id and its four words (64 bits each).
// The dimensions follow (64 bits each). In a record of type 0, so does the content, as in a TensorProto. With type 1
// the packet is bulk: its content comes in later records of type 2, each a head with only a size, and so many bytes.
// One bulk packet is under way at a time, and all others overtake it.
#pragma once

#include "base/rope.h"
#include "rpc/link/dispatch.h"

// Start from a zeroed one.
typedef struct {
  tr_rope_t whole;
  size_t usual_size;
  struct tr_chunked *first_chunked;
  struct tr_chunked *last_chunked;
} tr_outbox_t;

void tr_outbox_deinit(tr_outbox_t *outbox);

// Encodes a payload of objects, so that adding the packet is quick. Needs no outbox, and so no lock.
tr_status_t tr_outbox_prepare(tr_memory_t *memory, const tr_packet_t *packet, tr_tensor_t *out_content);

// Borrows both. A lack of memory may also show later, as a failed rope.
tr_status_t tr_outbox_add(tr_outbox_t *outbox, const tr_packet_t *packet, const tr_tensor_t *content);

static inline bool tr_outbox_is_empty(const tr_outbox_t *outbox) {
  return !outbox->whole.own.size && !tr_rope_has_failed(&outbox->whole) && !outbox->first_chunked;
}

// The next message: all the express packets, and some bulk.
tr_rope_t tr_outbox_take(tr_outbox_t *outbox);

// Start from a zeroed one, with `memory` set.
typedef struct {
  tr_memory_t *memory;
  const tr_dispatcher_t *dispatcher;  // Optional. It may say where a payload goes.
  tr_packet_t chunked;
  tr_tensor_t chunked_content;  // Where the chunks go. Empty if they are dropped.
  uint64_t chunked_received;
  uint64_t chunked_size;
} tr_inbox_t;

void tr_inbox_deinit(tr_inbox_t *inbox);

// Calls `deliver`, which may take the payload, for each packet that the message completes. Fails if it is malformed.
tr_status_t tr_inbox_read(tr_inbox_t *inbox, tr_reader_t message, void (*deliver)(void *context, tr_packet_t *packet),
                          void *context);
