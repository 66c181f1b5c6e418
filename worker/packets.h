// The packets between a master and its tasks. `id` is a step's, unless a kind's comment says otherwise.
// rendezvous/packets.h has the packets that carry feeds and fetches.
#pragma once

#include "rendezvous/packets.h"

// From a master to a task.
enum {
  TR_PACKET_REQUEST = 1,  // The payload is a tryst.v1.TaskRequest. `id` is the request's.
  TR_PACKET_START = 2,    // Runs a registered partition.
  TR_PACKET_ABORT = 4,    // Ends the step with the status that it carries. No TR_PACKET_FINISH need follow.
  TR_PACKET_PROBE = 6,    // Asks what the step is waiting for.

  // The isolated session `id` is ending. It gives up its places in collective groups, and if it is a job's, the tensors
  // that it has parked are withdrawn. Unlike the request that closes the session, this acts before any later packet.
  TR_PACKET_LEAVE = 26,
};

// From one task to another.
enum {
  TR_PACKET_COST = 5,  // Tells the sender of an edge how much work waits for its tensor. `id` is the partition's.
};

// From a task to a master.
enum {
  TR_PACKET_REPLY = 7,   // Answers the request `id`, and carries a status.
  TR_PACKET_FINISH = 9,  // Carries a status. If that is OK, the payload is any trace, as a tensorflow.DeviceStepStats.
  TR_PACKET_LOST = 10,   // The link between two tasks of the session `id` has broken. It carries a status.
  TR_PACKET_AWAITED = 11,  // Answers a probe. The payload is text.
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
  uint64_t incarnation;   // Of the task's device.
  uint64_t memory_limit;  // Of the task's device, in bytes.
} tr_reply_fields_t;

typedef struct TR_PACKET_FIELDS {
  uint64_t code;
  uint64_t reporter;  // The position in the session's cluster of the task that sends the packet.
  uint64_t task;      // The position of the task to which its link has broken.
} tr_lost_fields_t;
