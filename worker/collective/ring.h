// One member's work on a large collective, whose chunks travel from each rank to the next.
//
// A chunk starts at its origin, and *visits* each member on its way. In an all-reduce it first gathers the members'
// values and then goes round again with the result, so every element is computed once and all get the same bits. A
// member starts a new chunk of its own when an earlier one has got through, which keeps the pipeline full and bounds
// what is in transit.
//
// Once the ring is open, visits may run at once on any threads.
#pragma once

#include "executor/services.h"
#include "rpc/link/packet.h"
#include "worker/collective/packets.h"

typedef struct {
  tr_collective_kind_t kind;
  const tr_reducer_t *reducer;
  tr_tensor_t input;
  tr_tensor_t output;  // It may share its elements with the input.
  int32_t size;
  int32_t rank;
  int64_t chunk_length;
  int64_t chunk_count;

  // Set by tr_ring_open.
  int32_t root;
  tr_peer_t *next;  // Borrowed.
  uint64_t next_ticket;
} tr_ring_t;

// Makes the output. `value` is as for tr_collectives_t, and is consumed. The group has at least two members.
tr_status_t tr_ring_init(tr_ring_t *ring, tr_memory_t *memory, const tr_collective_t *collective, tr_tensor_t *value);
void tr_ring_deinit(tr_ring_t *ring);

// Returns how many visits this member is to have. After the last, the output is whole.
int64_t tr_ring_open(tr_ring_t *ring, int32_t rank, int32_t root, tr_peer_t *next, uint64_t next_ticket);

// These two add the visits that they make to `*visits`. The first starts this member's first chunks.
tr_status_t tr_ring_start(const tr_ring_t *ring, int64_t *visits);
tr_status_t tr_ring_receive(const tr_ring_t *ring, tr_packet_t *chunk, int64_t *visits);

// If the chunk is a finished part of the output, makes its payload a view of that part, to be received in place.
bool tr_ring_place(const tr_ring_t *ring, tr_packet_t *chunk, tr_dtype_t dtype, int64_t count);
