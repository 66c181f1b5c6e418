// The packets by which a tensor goes from a send on one task to a receive on another.
#pragma once

#include "rendezvous/rendezvous.h"
#include "rpc/link/packet.h"

enum {
  // A pushed tensor or a feed. `id` is the step's. A packet without a payload stands for a dead tensor.
  TR_PACKET_TENSOR = 3,

  // Between tasks, for an edge that is pulled. `id` is the pull's.
  TR_PACKET_PULL = 12,  // The payload is the incarnation that the sender should have, as a uint64.
  TR_PACKET_WITHDRAW = 13,
  TR_PACKET_PULLED = 14,  // Carries a status; or if that is OK, the tensor. No payload means dead.
};

typedef struct TR_PACKET_FIELDS {
  tr_key_t key;
  uint64_t wants_ack;
} tr_tensor_fields_t;

typedef struct TR_PACKET_FIELDS {
  tr_key_t key;
  uint64_t step;
} tr_pull_fields_t;
