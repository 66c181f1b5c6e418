// The packets between a send or a receive on one task and its home on another. `id` identifies the request, and the
// requesting task chooses it.
#pragma once

#include "rpc/link/packet.h"

enum {
  // To the home: starts a send or a receive. The payload is the name.
  TR_PACKET_GLOBAL_REQUEST = 22,
  // To the home: follows the request of a send. The payload is the tensor.
  TR_PACKET_GLOBAL_PUT = 23,
  // To the home: cancels the request, or ends its lease.
  TR_PACKET_GLOBAL_END = 24,
  // From the home. It carries a status. If that is OK and the request is a receive, the payload is the leased tensor.
  TR_PACKET_GLOBAL_REPLY = 25,
};

typedef struct TR_PACKET_FIELDS {
  uint64_t is_receive;
  uint64_t dtype;
  uint64_t job;      // The `job` of the requester's tr_owner_t.
  uint64_t attempt;  // The `id` of the requester's tr_owner_t.
} tr_global_request_fields_t;

typedef struct TR_PACKET_FIELDS {
  uint64_t is_taken;  // The receive has kept the leased tensor.
} tr_global_end_fields_t;

typedef struct TR_PACKET_FIELDS {
  uint64_t code;
  uint64_t serial;  // Identifies the leased tensor.
} tr_global_reply_fields_t;
