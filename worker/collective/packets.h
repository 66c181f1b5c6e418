// The packets of collectives.
#pragma once

#include "rpc/link/packet.h"

enum {
  // Between the members of a collective group. `id` is the group's key in the first two, and then a member's ticket.
  TR_PACKET_SEEK = 15,     // The payload is the sender's name.
  TR_PACKET_OMEN = 16,     // The sender has failed. Carries a status.
  TR_PACKET_OFFER = 17,    // To the host. The payload is a small tensor, or the dimensions of a large one.
  TR_PACKET_RETRACT = 18,  // To the host. Carries a status.
  TR_PACKET_OUTCOME = 19,  // Carries a status; or if that is OK, a small result.
  TR_PACKET_GO = 20,       // From the host. The payload is the members' tickets.
  TR_PACKET_CHUNK = 21,
};

typedef struct TR_PACKET_FIELDS {
  uint64_t size;
  uint64_t is_answer;
} tr_seek_fields_t;

typedef struct TR_PACKET_FIELDS {
  uint64_t meeting;
  uint32_t size;
  uint32_t rank;
  uint64_t terms;
  uint32_t owner;     // A digest of the member's job or isolated session, or zero.
  uint32_t partners;  // Unless it is zero: the digest of all members' owners that this one insists on.
} tr_offer_fields_t;

typedef struct TR_PACKET_FIELDS {
  uint64_t code;
  uint64_t partners;
} tr_outcome_fields_t;

typedef struct TR_PACKET_FIELDS {
  uint64_t code;
  uint64_t meeting;
} tr_retract_fields_t;

typedef struct TR_PACKET_FIELDS {
  uint64_t root;
  uint64_t partners;
} tr_go_fields_t;

typedef struct TR_PACKET_FIELDS {
  uint64_t index;
  uint64_t hop;
} tr_chunk_fields_t;
