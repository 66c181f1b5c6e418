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

  // Between tasks, for an edge that is pulled. `id` is the pull's.
  TR_PACKET_PULL = 12,  // The payload is the incarnation that the sender should have, as a uint64.
  TR_PACKET_WITHDRAW = 13,
  TR_PACKET_PULLED = 14,  // Carries a status; or if that is OK, the tensor. No payload means dead.

  // Between the members of a collective group. `id` is the group's key in the first two, and then a member's ticket.
  TR_PACKET_SEEK = 15,     // The payload is the sender's name.
  TR_PACKET_OMEN = 16,     // The sender has failed. Carries a status.
  TR_PACKET_OFFER = 17,    // To the host. The payload is a small tensor, or the dimensions of a large one.
  TR_PACKET_RETRACT = 18,  // To the host. Carries a status.
  TR_PACKET_OUTCOME = 19,  // Carries a status; or if that is OK, a small result.
  TR_PACKET_GO = 20,       // From the host. The payload is the members' tickets.
  TR_PACKET_CHUNK = 21,

  // Between a send or a receive and another task's global rendezvous. `id` is the visitor's ticket.
  TR_PACKET_VISIT = 22,    // The payload is the name.
  TR_PACKET_DEPOSIT = 23,  // Follows the visit of a send, with its tensor.
  TR_PACKET_SETTLE = 24,   // Ends a visit, and any loan.
  TR_PACKET_ANSWER = 25,   // To the visitor. Carries a status; or if that is OK, for a receive the tensor on loan.

  // To a task. `id` is an isolated session's, which is ending. Unlike the request that closes it, this takes effect
  // before any later packet: the session gives up its places in groups, and a job's parked tensors are withdrawn.
  TR_PACKET_LEAVE = 26,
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
      uint64_t is_traced;      // A tr_tracing_t.
    } start;
    struct {
      tr_key_t key;
      uint64_t wants_ack;
    } tensor;
    struct {
      tr_key_t key;
      uint64_t step;
    } pull;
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
    struct {
      uint64_t size;
      uint64_t is_answer;
    } seek;
    struct {
      uint64_t meeting;
      uint32_t size;
      uint32_t rank;
      uint64_t terms;
      uint32_t owner;     // A digest of the member's job or isolated session, or zero.
      uint32_t partners;  // Unless it is zero: the digest of all members' owners that this one insists on.
    } offer;
    struct {
      uint64_t code;
      uint64_t partners;
    } outcome;
    struct {
      uint64_t code;
      uint64_t meeting;
    } retract;
    struct {
      uint64_t root;
      uint64_t partners;
    } go;
    struct {
      uint64_t index;
      uint64_t hop;
    } chunk;
    struct {
      uint64_t is_receive;
      uint64_t dtype;
      uint64_t job;  // As in the visitor's tr_owner_t.
      uint64_t attempt;
    } visit;
    struct {
      uint64_t code;
      uint64_t serial;  // Of the tensor on loan.
    } answer;
    struct {
      uint64_t is_taken;
    } settle;
  };
  tr_tensor_t payload;
  tr_status_t failure;  // Only on arrival: why the payload could not be taken in.
} tr_packet_t;

static inline bool tr_packet_is_for_master(const tr_packet_t *packet) {
  return packet->kind >= TR_PACKET_REPLY && packet->kind <= TR_PACKET_AWAITED;
}

static inline bool tr_packet_is_collective(const tr_packet_t *packet) {
  return packet->kind >= TR_PACKET_SEEK && packet->kind <= TR_PACKET_CHUNK;
}

static inline bool tr_packet_is_for_global_rendezvous(const tr_packet_t *packet) {
  return packet->kind >= TR_PACKET_VISIT && packet->kind <= TR_PACKET_ANSWER;
}

// Lets a chunk arrive where it belongs. `place` is called before the payload is read, and may set that to a view of
// `count` elements; it returns whether it has.
typedef struct {
  void *context;
  bool (*place)(void *context, tr_packet_t *chunk, tr_dtype_t dtype, int64_t count);
} tr_placer_t;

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
  const char *address;   // Empty for a master that dialled in and is in no cluster.
  atomic_bool is_lost;   // Its link has broken. It guards nothing.
  atomic_bool is_stock;  // That is because the other side has no link, like TensorFlow's server. It is set first.

  // Consumes the packet. Never blocks, but this process handles a packet before this returns, so hold no lock. Large
  // payloads travel in a lane of their own, and other packets may overtake them.
  tr_status_t (*send)(struct tr_peer *peer, tr_packet_t *packet);
} tr_peer_t;

static inline tr_peer_t *tr_peer_retain(tr_peer_t *peer) { return (tr_peer_t *)tr_retain((tr_object_t *)peer); }
static inline void tr_peer_release(tr_peer_t *peer) { tr_release((tr_object_t *)peer); }

// For packets whose loss is made up for by the news that the link has broken.
static inline void tr_peer_notify(tr_peer_t *peer, tr_packet_t *packet) { tr_status_free(peer->send(peer, packet)); }
