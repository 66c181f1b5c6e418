// Packets are what Tryst processes send to each other over a link. One message of a link holds any number of them.
//
// This layer only carries packets. Each protocol above it declares its kinds and their fields in a `packets.h` of its
// own, and registers a handler for each kind (rpc/link/dispatch.h).
#pragma once

#include "base/str.h"
#include "tensor/tensor.h"

// The number is on the wire, and no two protocols may use the same one.
typedef uint16_t tr_packet_kind_t;
enum { TR_PACKET_HEARTBEAT = 0, TR_MAX_PACKET_KINDS = 64 };

// The fixed fields of a packet, as they are on the wire. Its kind says what they mean.
enum { TR_PACKET_WORDS = 4 };
typedef struct {
  uint64_t words[TR_PACKET_WORDS];
} tr_packet_fields_t;

typedef struct {
  tr_packet_kind_t kind;
  uint64_t id;  // Identifies what the packet is about, such as a step.
  union {
    tr_packet_fields_t fields;
    uint64_t code;  // In a kind that carries a status, the first field is the status's code.
  };
  tr_tensor_t payload;
  tr_status_t failure;  // Set only on arrival. It says why the payload could not be taken in.
  // Used only for sending. On a busy link, later packets may pass this one even if it is small.
  bool may_be_overtaken;
} tr_packet_t;

// Declares the fields of a kind: `typedef struct TR_PACKET_FIELDS { uint64_t partition; } tr_start_fields_t;`
#define TR_PACKET_FIELDS __attribute__((may_alias))

// Reads or writes a packet's fields: `TR_FIELDS(start, packet)->partition`
#define TR_FIELDS(name, packet) ((tr_##name##_fields_t *)(packet)->fields.words)

// Initializes a packet's fields, with zeros in the unused bytes: `.fields = TR_MAKE_FIELDS(start, .partition = id)`
#define TR_MAKE_FIELDS(name, ...)                                              \
  ((union {                                                                    \
     struct {                                                                  \
       tr_##name##_fields_t used;                                              \
       char unused[sizeof(tr_packet_fields_t) - sizeof(tr_##name##_fields_t)]; \
     } typed;                                                                  \
     tr_packet_fields_t raw;                                                   \
   }){.typed.used = {__VA_ARGS__}}                                             \
       .raw)

void tr_packet_deinit(tr_packet_t *packet);

// Makes the payload the encoding of a protobuf-c message.
tr_status_t tr_packet_set_message(tr_packet_t *packet, tr_memory_t *memory, const void *message);

// Makes the payload a copy of `text`. If there is no memory, the payload stays empty.
void tr_packet_set_text(tr_packet_t *packet, tr_str_t text);

// Makes the packet carry `status`, which is borrowed. The payload of a failure is its message and its origin's task,
// node and method, with zero bytes between them. If there is no memory for that, only the code is sent.
void tr_packet_set_status(tr_packet_t *packet, tr_status_t status);

// Returns a copy of the status that the packet carries. If that is OK, returns a copy of the packet's `failure`.
tr_status_t tr_packet_status(const tr_packet_t *packet);

// Returns the payload if it consists of plain bytes, and otherwise an empty string.
tr_str_t tr_packet_bytes(const tr_packet_t *packet);

// The other end of a link, which is another process or this one. Reference-counted.
typedef struct tr_peer {
  tr_object_t object;
  const char *address;   // Empty for a master that dialled in and belongs to no cluster.
  atomic_bool is_lost;   // The link has broken. This flag guards no other data.
  atomic_bool is_stock;  // The link failed because the other side is TensorFlow's server. Set before `is_lost`.
  // Consumes the packet, and never blocks. Hold no lock: if the peer is this process, the packet is handled before the
  // call returns. A large payload is sent in chunks, and later packets may overtake it.
  tr_status_t (*send)(struct tr_peer *peer, tr_packet_t *packet);
} tr_peer_t;

static inline tr_peer_t *tr_peer_retain(tr_peer_t *peer) { return (tr_peer_t *)tr_retain((tr_object_t *)peer); }
static inline void tr_peer_release(tr_peer_t *peer) { tr_release((tr_object_t *)peer); }

// Sends a packet and ignores a failure. Use it where the news that the link has broken makes up for the packet.
static inline void tr_peer_notify(tr_peer_t *peer, tr_packet_t *packet) { tr_status_free(peer->send(peer, packet)); }
