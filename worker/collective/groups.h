// Finds the members of each group, and spreads the news of a member's failure to those that have not met it yet.
//
// A task that does not know a group's members announces itself to the whole cluster, and the tasks that wait in that
// group answer. So the last member to arrive completes every member's list, and no other task needs to be running.
// A complete list serves its session until another task announces itself while no collective here uses the group.
// A group that no collective uses is *idle*, and may be forgotten at any time.
//
// Hold the send queue's lock for every call but create and destroy.
#pragma once

#include "rpc/link/links.h"
#include "rpc/link/send_queue.h"
#include "worker/collective/members.h"
#include "worker/collective/reservations.h"

typedef struct tr_collective_groups tr_collective_groups_t;

// Who must be told when a collective fails on this task.
typedef enum {
  TR_NOTIFY_NOBODY,    // The other members know already.
  TR_NOTIFY_INSTANCE,  // The members that have joined the same instance.
  TR_NOTIFY_GROUP,     // Those members, and also the ones that have yet to arrive.
} tr_notify_scope_t;

// A collective's use of its group. The caller owns it, and keeps it and `context` alive until it has left the group.
typedef struct tr_group_user {
  const tr_context_t *context;
  int64_t start_time;
  bool is_within_step;  // All members run in one step, which will itself end the collective if a member fails.
  bool is_waiting;      // It still waits for other members to arrive. The caller clears this when they all have.

  // Called when the group's members become known. It is not called if they were known when the user entered.
  void (*on_formed)(struct tr_group_user *user);
  // Ends the collective, and must leave the group. Consumes `status`.
  void (*abort)(struct tr_group_user *user, tr_status_t status, tr_notify_scope_t scope);

  // Private to groups.c.
  struct tr_collective_group *group;
  tr_list_t link;
} tr_group_user_t;

// All pointers are borrowed.
typedef struct {
  tr_send_queue_t *queue;
  tr_links_t *links;
  tr_peer_t *self;  // Stands for this task in lists of members.
  tr_timers_t *timers;
  tr_reservations_t *reservations;
} tr_collective_groups_options_t;

// Returns NULL if there is no memory.
tr_collective_groups_t *tr_collective_groups_create(tr_collective_groups_options_t options);

// Call this once all groups are idle and the timers have ended.
void tr_collective_groups_destroy(tr_collective_groups_t *groups);

// Adds a user to a group, and starts to look for the members if they are not known. Fails if the place in the group is
// another owner's, or if this task is using the group with another size.
tr_status_t tr_collective_groups_enter(tr_collective_groups_t *groups, int32_t key, int32_t size,
                                       tr_group_user_t *user);

// Removes a user from its group. `status` is the collective's result, and is borrowed. With `announces_failure`, the
// other members are told of it.
void tr_group_user_leave(tr_group_user_t *user, tr_status_t status, bool announces_failure);

// Returns the members that are known so far, borrowed from the group. The user must be in its group.
tr_members_t *tr_group_user_members(const tr_group_user_t *user);

// Tells a group's other members that `step` has failed, unless one of its collectives has done so.
void tr_collective_groups_announce_failure(tr_collective_groups_t *groups, const tr_services_t *services,
                                           const tr_context_t *step, int32_t key);

// Notes that a session has ended. If it has an owner, its users that meet other steps are aborted with `reason`, which
// is borrowed.
void tr_collective_groups_end_session(tr_collective_groups_t *groups, const tr_services_t *services,
                                      tr_status_t reason);

void tr_collective_groups_forget_idle(tr_collective_groups_t *groups);

size_t tr_collective_groups_count_users(const tr_collective_groups_t *groups);

void tr_collective_groups_on_discover(tr_collective_groups_t *groups, tr_peer_t *from, const tr_packet_t *packet);
void tr_collective_groups_on_failure(tr_collective_groups_t *groups, tr_peer_t *from, const tr_packet_t *packet);

// Call this after ending the users whose groups include the peer. Borrows `reason`.
void tr_collective_groups_on_loss(tr_collective_groups_t *groups, tr_peer_t *peer, tr_status_t reason);
