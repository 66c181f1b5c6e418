// What the files of this folder share. All of it is guarded by the hub's post, and every function here needs its lock.
#pragma once

#include "rpc/link/send_queue.h"
#include "worker/collective/collectives.h"
#include "worker/collective/members.h"
#include "worker/collective/ring.h"

typedef struct {
  tr_collectives_t service;
  tr_device_t *device;
  tr_links_t *links;
  tr_peer_t self;
  tr_timer_t tick;  // Pending only while a group is forming, or waits under a bad omen.
  tr_outcomes_t outcomes;
  tr_counter_t bytes;

  tr_send_queue_t post;
  uint64_t next_ticket;
  tr_table_t parts;     // By ticket.
  tr_table_t meetings;  // That this task hosts.
  tr_table_t places;    // By the key of their group.
  tr_table_t groups;    // By key. Each is on one of the two lists.
  tr_list_t busy_groups;
  tr_list_t idle_groups;  // The least recently used first.
  size_t idle_group_count;
} tr_hub_t;

// This task's place in a group, while a job or an isolated session has it.
typedef struct {
  tr_entry_t entry;
  uint64_t owner;
  uint64_t job;
  uint32_t partners;  // A job keeps the members of its first collective. This is their digest, or zero before that.
  char owner_name[TR_OWNER_NAME_SIZE];
} tr_place_t;

// What this task knows of a group.
typedef struct {
  tr_entry_t entry;
  tr_list_t place;
  int32_t key;
  uint64_t session;      // That last formed it.
  tr_members_t *roster;  // NULL only while it is idle.
  tr_list_t parts;       // That have not ended.
  int64_t used_time;
  uint64_t shared_session;  // The last that has met other steps here without being isolated. Zero once it has closed.
  int64_t shared_time;
  int64_t failed_time;  // Of its latest part, if that has failed. Otherwise zero.
  uint64_t failed_step;
  bool owes_return;  // The others have been told of a failure here, and must be told when this task is back.

  // While it is forming.
  int64_t seek_time;
  int64_t seek_interval;
  int64_t viable_time;  // When enough tasks were last within reach.

  // The failure of another task, which ends the parts that wait here unless that task comes back soon.
  struct {
    tr_status_t status;
    tr_peer_t *culprit;
    int64_t time;
    bool is_of_member;
  } omen;
} tr_group_t;

typedef enum { TR_PART_SEEKING, TR_PART_OFFERED, TR_PART_RUNNING } tr_part_state_t;

// This task's part in one collective. Counted. The table keeps one that has made an offer until its host has answered.
typedef struct {
  tr_object_t object;
  tr_entry_t entry;  // Its hash is the ticket.
  bool is_listed;
  tr_list_t place_in_group;
  tr_hub_t *hub;
  tr_collective_t collective;
  tr_call_t *call;    // Until it is delivered.
  tr_group_t *group;  // Until it has ended.
  tr_part_state_t state;
  tr_status_t status;
  uint64_t iteration;
  int64_t start_time;
  tr_watch_t watch;
  tr_timer_t timeout;
  tr_work_t delivery;

  // From the offer on.
  tr_members_t *roster;
  uint64_t meeting;

  // A small one uses only the ring's input and output.
  bool is_small;
  tr_ring_t ring;
  tr_tensor_t tickets;    // Of all members.
  tr_buf_t early_chunks;  // Packets that have overtaken the host's answer.
  tr_work_t opening;
  int64_t visits_left;
  int visitors;  // Threads that work on the ring without the lock. Delivery waits for them.
} tr_part_t;

// Who must be told when a part fails.
typedef enum {
  TR_TELL_NOBODY,   // The collective's other members know.
  TR_TELL_MEETING,  // Those who are in the collective with it.
  TR_TELL_GROUP,    // And those who are still to come.
} tr_telling_t;

// part.c
void tr_part_run(tr_collectives_t *collectives, tr_call_t *call, const tr_collective_t *collective, tr_tensor_t *value);
tr_part_t *tr_part_find(const tr_hub_t *hub, uint64_t ticket);
void tr_part_offer(tr_part_t *part);  // Its group's roster is complete.
void tr_part_end(tr_part_t *part, tr_status_t status,
                 tr_telling_t telling);  // Consumes `status`. Only the first counts.
void tr_part_receive(tr_part_t *part, tr_packet_t *packet);
void tr_parts_lose_peer(tr_hub_t *hub, const tr_peer_t *peer, tr_status_t reason);

// Borrows `status`.
tr_status_t tr_blame_member(const char *name, int32_t group_key, tr_status_t status);

// group.c
tr_status_t tr_group_join(tr_part_t *part);
void tr_group_leave(tr_part_t *part, bool tells_others);  // The part has its status.
void tr_groups_receive(tr_hub_t *hub, tr_peer_t *from, const tr_packet_t *packet);
void tr_groups_lose_peer(tr_hub_t *hub, tr_peer_t *peer, tr_status_t reason);
void tr_groups_let_down(tr_hub_t *hub, const tr_services_t *services, const tr_context_t *step, int32_t key);
void tr_groups_forget_idle(tr_hub_t *hub, size_t kept_count);

// Whether a session that is not isolated is meeting other steps in the group, or is open and has done so lately.
bool tr_group_is_shared(const tr_hub_t *hub, int32_t key);

// Ends the session's parts that meet other steps. Borrows `reason`.
void tr_groups_forget_session(tr_hub_t *hub, const tr_services_t *services, tr_status_t reason);

// places.c. Members that all run in one step meet only each other, and so need no place.
tr_place_t *tr_place_find(const tr_hub_t *hub, int32_t key);
tr_status_t tr_place_claim(tr_hub_t *hub, const tr_services_t *services, int32_t key);
void tr_places_release(tr_hub_t *hub, uint64_t owner);  // With zero, those of all but jobs.

// prospects.c. Fails if the cluster has too few tasks that could join.
tr_status_t tr_group_check_prospects(tr_group_t *group, const tr_part_t *oldest, int64_t now);

// meeting.c
tr_status_t tr_offer_describe(const tr_part_t *part, tr_packet_t *packet);  // Fills in the terms and the payload.
void tr_meetings_receive(tr_hub_t *hub, tr_peer_t *from, tr_packet_t *packet);
void tr_meetings_lose_peer(tr_hub_t *hub, const tr_peer_t *peer, tr_status_t reason);
