// The packets by which a tensor goes from a send in one process to a receive in another.
#pragma once

#include "rendezvous/rendezvous.h"
#include "rpc/link/packet.h"

enum {
  // A pushed tensor, a feed or an ack. `id` is the step's. A packet without a payload stands for a dead tensor.
  TR_PACKET_TENSOR = 3,
  // Like TR_PACKET_TENSOR, but from a task to the step's master. The key's edge is the number of the fetch.
  TR_PACKET_FETCH = 8,

  // Asks for a tensor. The receiver chooses `id`. The payload is a uint64: the incarnation that it expects the sender
  // to have.
  TR_PACKET_PULL = 12,
  // Says that the tensor of the pull `id` is no longer wanted.
  TR_PACKET_WITHDRAW = 13,
  // Answers the pull `id`. It carries a status, and if that is OK the tensor. A dead tensor has no payload.
  TR_PACKET_PULLED = 14,
};

typedef struct TR_PACKET_FIELDS {
  tr_key_t key;
  uint64_t wants_ack;
} tr_tensor_fields_t;

typedef struct TR_PACKET_FIELDS {
  tr_key_t key;
  uint64_t step;
} tr_pull_fields_t;

// The number of the field `tensor` in RecvTensorResponse, which is read and written without protobuf-c.
enum { TR_RECV_TENSOR_RESPONSE_TENSOR = 1 };
