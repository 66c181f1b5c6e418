// Matches participants into instances, for the groups in which this task has rank 0 and so is the *leader*.
//
// An *instance* is one run of a collective, with one participant from each member. Only the leader decides which
// participants belong together, so the members cannot get out of step, whatever fails. It checks that they agree, and
// answers each join exactly once: with a small result, with the order to start the ring, or with a failure.
//
// Hold the send queue's lock for every call but init and deinit.
#pragma once

#include "worker/collective/participants.h"

// All pointers are borrowed.
typedef struct {
  tr_send_queue_t *queue;
  const tr_peer_t *self;  // The sender of this task's own packets.
  tr_memory_t *memory;
  const tr_participants_t *participants;
} tr_leader_options_t;

// The fields are private to leader.c.
typedef struct {
  tr_leader_options_t options;
  uint64_t next_number;
  tr_table_t instances;  // The instances that still lack participants, by the hash in their join packets.
} tr_leader_t;

void tr_leader_init(tr_leader_t *leader, tr_leader_options_t options);

// Call this once no step runs and the links are closed.
void tr_leader_deinit(tr_leader_t *leader);

void tr_leader_on_join(tr_leader_t *leader, tr_peer_t *from, tr_packet_t *packet);
void tr_leader_on_cancel(tr_leader_t *leader, const tr_peer_t *from, const tr_packet_t *packet);

// Fails the instances that the peer has joined. Borrows `reason`.
void tr_leader_on_loss(tr_leader_t *leader, const tr_peer_t *peer, tr_status_t reason);
