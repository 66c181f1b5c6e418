// The packets between a master and its tasks. `id` is a step's, unless a comment says otherwise.
#pragma once

#include "rendezvous/packets.h"

enum {
  // To a task.
  TR_PACKET_REQUEST = 1,  // `id` is the request's. The payload is a tryst.v1.TaskRequest.
  TR_PACKET_START = 2,
  TR_PACKET_ABORT = 4,  // Carries a status.
  TR_PACKET_COST = 5,   // `id` is a partition's.
  TR_PACKET_PROBE = 6,  // Asks what the step is waiting for.

  // To a master.
  TR_PACKET_REPLY = 7,     // `id` is the request's. Carries a status.
  TR_PACKET_FETCH = 8,     // The key's edge is the fetch's number.
  TR_PACKET_FINISH = 9,    // Carries a status; or if that is OK, any trace as a tensorflow.DeviceStepStats.
  TR_PACKET_LOST = 10,     // `id` is a session's. The link between two tasks has broken. Carries a status.
  TR_PACKET_AWAITED = 11,  // Answers a probe. The payload is text.

  // To a task. `id` is an isolated session's, which is ending. Unlike the request that closes it, this takes effect
  // before any later packet: the session gives up its places in groups, and a job's parked tensors are withdrawn.
  TR_PACKET_LEAVE = 26,
};

typedef struct TR_PACKET_FIELDS {
  uint64_t partition;
  uint64_t timeout_nanos;  // Zero for none.
  uint64_t is_traced;      // A tr_tracing_t.
} tr_start_fields_t;

typedef struct TR_PACKET_FIELDS {
  uint64_t edge;
  uint64_t nanos;
} tr_cost_fields_t;

typedef struct TR_PACKET_FIELDS {
  uint64_t code;
  uint64_t incarnation;
  uint64_t memory_limit;
} tr_reply_fields_t;

typedef struct TR_PACKET_FIELDS {
  uint64_t code;
  uint64_t reporter;  // Positions in the session's cluster.
  uint64_t task;
} tr_lost_fields_t;
