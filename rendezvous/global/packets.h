// The packets of the global rendezvous.
#pragma once

#include "rpc/link/packet.h"

enum {
  // Between a send or a receive and another task's global rendezvous. `id` is the visitor's ticket.
  TR_PACKET_VISIT = 22,    // The payload is the name.
  TR_PACKET_DEPOSIT = 23,  // Follows the visit of a send, with its tensor.
  TR_PACKET_SETTLE = 24,   // Ends a visit, and any loan.
  TR_PACKET_ANSWER = 25,   // To the visitor. Carries a status; or if that is OK, for a receive the tensor on loan.
};

typedef struct TR_PACKET_FIELDS {
  uint64_t is_receive;
  uint64_t dtype;
  uint64_t job;  // As in the visitor's tr_owner_t.
  uint64_t attempt;
} tr_visit_fields_t;

typedef struct TR_PACKET_FIELDS {
  uint64_t code;
  uint64_t serial;  // Of the tensor on loan.
} tr_answer_fields_t;

typedef struct TR_PACKET_FIELDS {
  uint64_t is_taken;
} tr_settle_fields_t;
