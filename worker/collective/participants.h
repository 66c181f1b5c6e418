// Runs this task's side of each collective. A *participant* waits until its group has formed, and then asks the
// group's leader to join it to an instance. The leader answers with the result if the tensor is small, and otherwise
// tells it to start the ring.
//
// Hold the send queue's lock for every call but init, deinit, run and report.
#pragma once

#include "monitor/metrics.h"
#include "monitor/report.h"
#include "worker/collective/groups.h"

// All pointers are borrowed.
typedef struct {
  tr_send_queue_t *queue;
  tr_timers_t *timers;
  tr_collective_groups_t *groups;
  tr_reservations_t *reservations;
} tr_participants_options_t;

// The fields are private to participants.c.
typedef struct {
  tr_participants_options_t options;
  tr_outcomes_t outcomes;
  tr_counter_t result_bytes;
  uint64_t next_id;
  tr_table_t by_id;
} tr_participants_t;

void tr_participants_init(tr_participants_t *participants, tr_participants_options_t options);

// Call this once no step runs and the links are closed.
void tr_participants_deinit(tr_participants_t *participants);

// Does what `run` in tr_collectives_t describes.
void tr_participants_run(tr_participants_t *participants, tr_call_t *call, const tr_collective_t *collective,
                         tr_tensor_t *value);

// What the leader needs to know of its own participant. The pointers are valid while the lock is held.
typedef struct {
  const tr_collective_t *collective;
  const tr_members_t *members;
  bool is_small;  // The leader computes the result, and no ring is needed.
} tr_participant_info_t;

// Returns false unless the participant with this id has asked to join an instance and has not ended.
bool tr_participants_find(const tr_participants_t *participants, uint64_t id, tr_participant_info_t *out_info);

void tr_participants_on_result(tr_participants_t *participants, tr_packet_t *packet);
void tr_participants_on_ring_start(tr_participants_t *participants, tr_packet_t *packet);

// Releases the lock while it works on the chunk.
void tr_participants_on_chunk(tr_participants_t *participants, tr_packet_t *packet);

// Does what `place` in tr_packet_handler_t describes.
bool tr_participants_place_chunk(tr_participants_t *participants, tr_packet_t *packet, tr_dtype_t dtype, int64_t count);

// Ends the participant whose TR_PACKET_INSTANCE_JOIN could not be sent. Consumes `status`.
void tr_participants_on_unsent_join(tr_participants_t *participants, uint64_t id, tr_status_t status);

// Ends the participants whose groups include the peer. Borrows `reason`.
void tr_participants_on_loss(tr_participants_t *participants, const tr_peer_t *peer, tr_status_t reason);

void tr_participants_report(tr_participants_t *participants, tr_report_t *report);
