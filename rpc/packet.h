// What Tryst processes say to each other. One message of a link holds any number of packets.
#pragma once

#include "rendezvous/rendezvous.h"

// The numbers are on the wire. `id` is a step's, unless it says otherwise.
typedef enum {
  TR_PACKET_HEARTBEAT = 0,

  // To a task.
  TR_PACKET_REQUEST = 1,  // `id` is the request's. The payload is a tryst.v1.TaskRequest.
  TR_PACKET_START = 2,
  TR_PACKET_TENSOR = 3,  // A feed, or a tensor from another task. No payload means dead.
  TR_PACKET_ABORT = 4,   // Carries a status.
  TR_PACKET_COST = 5,    // `id` is a partition's.
  TR_PACKET_PROBE = 6,   // Asks what the step is waiting for.

  // To a master.
  TR_PACKET_REPLY = 7,     // `id` is the request's. Carries a status.
  TR_PACKET_FETCH = 8,     // The key's edge is the fetch's number.
  TR_PACKET_FINISH = 9,    // Carries a status; or if that is OK, any trace as a tensorflow.DeviceStepStats.
  TR_PACKET_LOST = 10,     // `id` is a session's. The link between two tasks has broken. Carries a status.
  TR_PACKET_AWAITED = 11,  // Answers a probe. The payload is text.
  TR_PACKET_KIND_COUNT,
} tr_packet_kind_t;

enum { TR_PACKET_WORDS = 4 };

typedef struct {
  tr_packet_kind_t kind;
  uint64_t id;
  union {
    uint64_t words[TR_PACKET_WORDS];
    uint64_t code;  // Of a status, whose message is the payload. It is the first word of each struct that has one.
    struct {
      uint64_t partition;
      uint64_t timeout_nanos;  // Zero for none.
      uint64_t is_traced;
    } start;
    struct {
      tr_key_t key;
      uint64_t wants_receipt;
    } tensor;
    struct {
      uint64_t edge;
      uint64_t nanos;
    } cost;
    struct {
      uint64_t code;
      uint64_t incarnation;
      uint64_t memory_limit;
    } reply;
    struct {
      uint64_t code;
      uint64_t reporter;  // Positions in the session's cluster.
      uint64_t task;
    } lost;
  };
  tr_tensor_t payload;
  tr_status_t failure;  // Only on arrival: why the payload could not be taken in.
} tr_packet_t;

static inline bool tr_packet_is_for_master(const tr_packet_t *packet) { return packet->kind >= TR_PACKET_REPLY; }

void tr_packet_deinit(tr_packet_t *packet);

// Makes the payload the encoding of a protobuf-c message.
tr_status_t tr_packet_set_message(tr_packet_t *packet, tr_memory_t *memory, const void *message);

// Without memory, the payload stays empty.
void tr_packet_set_text(tr_packet_t *packet, tr_str_t text);

// Borrows `status`. Without memory for its message, the code goes alone.
void tr_packet_set_status(tr_packet_t *packet, tr_status_t status);

// The status that the packet carries, or else its failure.
tr_status_t tr_packet_status(const tr_packet_t *packet);

// A payload of plain bytes; empty for any other.
tr_str_t tr_packet_bytes(const tr_packet_t *packet);

// Another process, or this one. Counted.
typedef struct tr_peer {
  tr_object_t object;
  const char *address;  // Empty for a master that dialled in and is in no cluster.
  atomic_bool is_lost;  // Its link has broken. It guards nothing.

  // Consumes the packet. Never blocks, but this process handles a packet before this returns, so hold no lock. Large
  // payloads travel in a lane of their own, and other packets may overtake them.
  tr_status_t (*send)(struct tr_peer *peer, tr_packet_t *packet);
} tr_peer_t;

static inline tr_peer_t *tr_peer_retain(tr_peer_t *peer) { return (tr_peer_t *)tr_retain((tr_object_t *)peer); }
static inline void tr_peer_release(tr_peer_t *peer) { tr_release((tr_object_t *)peer); }

// For packets whose loss is made up for by the news that the link has broken.
static inline void tr_peer_notify(tr_peer_t *peer, tr_packet_t *packet) { tr_status_free(peer->send(peer, packet)); }
