#include "worker/collective/groups.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "worker/collective/packets.h"
#include "worker/collective/quorum.h"

#define TICK (100 * TR_MILLISECOND)
#define MAX_DISCOVERY_INTERVAL TR_SECOND
#define GRACE (2 * TR_SECOND)  // How long a failed member has to come back.
#define RECENT \
  (10 * TR_SECOND)  // How long a group's past use or failure affects tasks and sessions that are new to it.

enum { MAX_IDLE_GROUPS = 1024 };

struct tr_collective_groups {
  tr_collective_groups_options_t options;
  tr_timer_t tick;    // Runs while a group is forming, or is waiting for a failed member to return.
  tr_table_t by_key;  // Each group is also on `busy` or on `idle`.
  tr_list_t busy;
  tr_list_t idle;  // The least recently used comes first.
  size_t idle_count;
};

// What this task knows of one group.
typedef struct tr_collective_group {
  tr_collective_groups_t *groups;
  tr_entry_t entry;
  tr_list_t link;
  int32_t key;
  uint64_t session;       // The session that last formed the group.
  tr_members_t *members;  // It can be NULL only while the group is idle.
  tr_list_t users;
  int64_t used_time;

  // The last session without an owner that has met other steps here, and when. It is zero once that session has ended.
  uint64_t shared_session;
  int64_t shared_time;

  // When the latest user failed, and its step. The time is zero unless it has failed.
  int64_t failed_time;
  uint64_t failed_step;
  bool has_announced_failure;  // Then this task must announce itself again when it next uses the group.

  // These fields are used while the group is forming.
  int64_t next_discovery_time;
  int64_t discovery_interval;
  tr_quorum_t quorum;

  // Another task's failure. It aborts the users that wait here, unless that task comes back within GRACE.
  struct {
    tr_status_t status;  // OK if there is none.
    tr_peer_t *peer;
    int64_t time;
    bool is_of_member;
  } peer_failure;
} group_t;

static group_t *group_of(const tr_list_t *link) { return TR_CONTAINER_OF(link, group_t, link); }
static tr_group_user_t *user_of(const tr_list_t *link) { return TR_CONTAINER_OF(link, tr_group_user_t, link); }
static bool is_idle(const group_t *group) { return tr_list_is_empty(&group->users); }
static bool is_recent(int64_t time) { return time && tr_now() - time < RECENT; }

static void drop_members(group_t *group) {
  tr_release((tr_object_t *)group->members);
  group->members = NULL;
}

static void drop_peer_failure(group_t *group) {
  tr_status_free(group->peer_failure.status);
  tr_peer_release(group->peer_failure.peer);
  memset(&group->peer_failure, 0, sizeof group->peer_failure);
}

static void trim_idle(tr_collective_groups_t *groups, size_t kept_count) {
  for (; groups->idle_count > kept_count; groups->idle_count--) {
    group_t *group = group_of(tr_list_pop(&groups->idle));
    tr_table_remove(&groups->by_key, &group->entry);
    drop_members(group);
    drop_peer_failure(group);
    tr_free(group);
  }
}

void tr_collective_groups_forget_idle(tr_collective_groups_t *groups) { trim_idle(groups, 0); }

tr_collective_groups_t *tr_collective_groups_create(tr_collective_groups_options_t options) {
  tr_collective_groups_t *groups = TR_NEW(tr_collective_groups_t);
  if (!groups) return NULL;
  groups->options = options;
  tr_list_init(&groups->busy);
  tr_list_init(&groups->idle);
  return groups;
}

void tr_collective_groups_destroy(tr_collective_groups_t *groups) {
  if (!groups) return;
  trim_idle(groups, 0);
  tr_table_deinit(&groups->by_key);
  tr_free(groups);
}

static group_t *find(const tr_collective_groups_t *groups, int32_t key) {
  tr_entry_t *entry = tr_table_find(&groups->by_key, (uint32_t)key);
  return entry ? TR_CONTAINER_OF(entry, group_t, entry) : NULL;
}

// Returns NULL if there is no memory.
static group_t *find_or_add(tr_collective_groups_t *groups, int32_t key) {
  group_t *group = find(groups, key);
  if (group || !(group = TR_NEW(group_t))) return group;
  trim_idle(groups, MAX_IDLE_GROUPS - 1);
  group->groups = groups;
  group->key = key;
  tr_list_init(&group->users);
  tr_table_insert(&groups->by_key, &group->entry, (uint32_t)key);
  tr_list_append(&groups->idle, &group->link);
  groups->idle_count++;
  return group;
}

// Sends the packet to the other members. While those are not known, it goes to every task that is not known to be a
// stock server. Consumes the packet.
static void send_to_all(const group_t *group, const tr_services_t *services, tr_packet_t *packet) {
  const tr_collective_groups_options_t *options = &group->groups->options;
  const tr_members_t *members = group->members;
  bool is_known = tr_members_is_complete(members);
  for (int32_t i = 0; i < (is_known ? members->size : services->cluster->tasks.count); i++) {
    if (i == (is_known ? members->rank : services->task)) continue;
    tr_peer_t *peer = is_known ? tr_peer_retain(tr_members_at(members, i)->peer) : NULL;
    const char *address = is_known ? NULL : services->cluster->tasks.items[i].address;
    if (address && tr_links_protocol(options->links, address) != TR_PROTOCOL_TENSORFLOW)
      tr_status_free(tr_links_find(options->links, address, false, &peer));
    if (!peer) continue;
    tr_packet_t copy = *packet;
    tr_tensor_share(&packet->payload, &copy.payload);
    tr_send_queue_send(options->queue, peer, &copy);
    tr_peer_release(peer);
  }
  tr_packet_deinit(packet);
}

static tr_packet_t make_discover_packet(const group_t *group, bool is_answer) {
  tr_packet_t packet = {.kind = TR_PACKET_GROUP_DISCOVER,
                        .id = (uint32_t)group->key,
                        .fields = TR_MAKE_FIELDS(group_discover, (uint64_t)group->members->size, is_answer)};
  tr_packet_set_text(&packet, tr_str(tr_members_own_name(group->members)));
  return packet;
}

static void announce_self(group_t *group, const tr_services_t *services) {
  tr_packet_t packet = make_discover_packet(group, false);
  send_to_all(group, services, &packet);
  group->has_announced_failure = false;
}

// Borrows `reason`.
static void announce_failure(group_t *group, const tr_services_t *services, tr_status_t reason) {
  tr_packet_t packet = {.kind = TR_PACKET_GROUP_FAILURE, .id = (uint32_t)group->key};
  tr_status_t status = tr_blame_member(tr_services_own_task(services)->name, group->key, reason);
  tr_packet_set_status(&packet, status);
  tr_status_free(status);
  send_to_all(group, services, &packet);
  group->has_announced_failure = true;
}

// Aborts the users that are still waiting, and tells the group. Consumes `status`.
static void abort_waiting(group_t *group, tr_status_t status) {
  TR_LIST_FOR_EACH (link, &group->users) {
    tr_group_user_t *user = user_of(link);
    if (user->is_waiting) user->abort(user, tr_status_clone(status), TR_NOTIFY_GROUP);
  }
  tr_status_free(status);
}

// Aborts the users that have been waiting since `latest_start` or longer, because another task has failed. A user whose
// members all run in one step is left for that step to end. Consumes `status`.
static void abort_for_peer(group_t *group, tr_status_t status, int64_t latest_start) {
  TR_LIST_FOR_EACH (link, &group->users) {
    tr_group_user_t *user = user_of(link);
    if (user->is_waiting && !user->is_within_step && user->start_time <= latest_start)
      user->abort(user, tr_status_clone(status), TR_NOTIFY_INSTANCE);
  }
  tr_status_free(status);
}

// Tasks start late and links break, so the announcement is repeated at growing intervals.
static void retry_discovery(group_t *group, int64_t now) {
  const tr_group_user_t *oldest = user_of(tr_list_first(&group->users));
  const tr_services_t *services = oldest->context->services;
  tr_status_t status =
      tr_quorum_check(&group->quorum, group->groups->options.links, services, group->members, oldest->start_time, now);
  if (status) {
    abort_waiting(group, status);
    return;
  }
  announce_self(group, services);
  group->discovery_interval = TR_MIN(2 * group->discovery_interval, MAX_DISCOVERY_INTERVAL);
  group->next_discovery_time = now + group->discovery_interval;
}

static void on_tick(tr_timer_t *timer);

static void tick_if_needed(const group_t *group) {
  if (!is_idle(group) && (group->peer_failure.status || !tr_members_is_complete(group->members)))
    tr_timer_start(group->groups->options.timers, &group->groups->tick, tr_now() + TICK, on_tick);
}

static void on_tick(tr_timer_t *timer) {
  tr_collective_groups_t *groups = TR_CONTAINER_OF(timer, tr_collective_groups_t, tick);
  tr_send_queue_lock(groups->options.queue);
  int64_t now = tr_now();
  TR_LIST_FOR_EACH (link, &groups->busy) {
    group_t *group = group_of(link);
    if (group->peer_failure.status && group->peer_failure.time <= now - GRACE)
      abort_for_peer(group, tr_status_clone(group->peer_failure.status), now - GRACE);
    if (!is_idle(group) && !tr_members_is_complete(group->members) && group->next_discovery_time <= now)
      retry_discovery(group, now);
    tick_if_needed(group);
  }
  tr_send_queue_unlock(groups->options.queue);
}

// Prepares an idle group for its first user. The group forms again unless its list of members still holds.
static tr_status_t activate(group_t *group, int32_t size, const tr_group_user_t *user) {
  tr_collective_groups_t *groups = group->groups;
  const tr_services_t *services = user->context->services;
  bool is_same_session = group->session == services->session;
  if (group->peer_failure.status &&
      !(group->peer_failure.is_of_member ? is_same_session : is_recent(group->peer_failure.time)))
    drop_peer_failure(group);
  if (!group->members || group->members->size != size || !is_same_session || group->has_announced_failure) {
    drop_members(group);
    if (!(group->members = tr_members_create(size, tr_services_own_task(services)->name, groups->options.self)))
      return tr_out_of_memory();
    group->session = services->session;
    group->quorum = (tr_quorum_t){group->key, user->start_time};
    group->discovery_interval = TICK;
    group->next_discovery_time = user->start_time + TICK;
    announce_self(group, services);
  }
  tr_list_unlink(&group->link);
  tr_list_append(&groups->busy, &group->link);
  groups->idle_count--;
  return TR_OK;
}

static bool shares_place(const tr_group_user_t *user) {
  return !user->is_within_step && !user->context->services->owner.id;
}

// Whether a session without an owner is meeting other steps in the group, or is still open and has done so lately.
static bool is_shared(const tr_collective_groups_t *groups, int32_t key) {
  group_t *group = find(groups, key);
  if (!group) return false;
  TR_LIST_FOR_EACH (link, &group->users) {
    if (shares_place(user_of(link))) return true;
  }
  return group->shared_session && is_recent(group->shared_time);
}

tr_status_t tr_collective_groups_enter(tr_collective_groups_t *groups, int32_t key, int32_t size,
                                       tr_group_user_t *user) {
  const tr_services_t *services = user->context->services;
  tr_reservations_t *reservations = groups->options.reservations;
  if (!user->is_within_step && tr_reservations_owner(reservations, key) != services->owner.id)
    TR_TRY(tr_reservations_claim(reservations, services, key, is_shared(groups, key)));
  group_t *group = find_or_add(groups, key);
  if (!group) return tr_out_of_memory();
  if (is_idle(group)) TR_TRY(activate(group, size, user));
  TR_REQUIRE(group->members->size == size,
             "group_size is %d, but another collective on this task uses group %d with %d", size, key,
             group->members->size);
  if (group->has_announced_failure) announce_self(group, services);
  user->group = group;
  tr_list_append(&group->users, &user->link);
  group->used_time = user->start_time;
  if (shares_place(user)) {
    group->shared_session = services->session;
    group->shared_time = user->start_time;
  }
  group->failed_time = 0;
  tick_if_needed(group);
  return TR_OK;
}

void tr_group_user_leave(tr_group_user_t *user, tr_status_t status, bool announces_failure) {
  group_t *group = user->group;
  if (announces_failure && !group->has_announced_failure) announce_failure(group, user->context->services, status);
  user->group = NULL;
  tr_list_unlink(&user->link);
  if (status) {
    group->failed_time = tr_now();
    group->failed_step = user->context->step_id;
  }
  if (!is_idle(group)) return;
  if (status) drop_peer_failure(group);  // One fault fails this task once, so its next attempt starts afresh.
  if (!tr_members_is_complete(group->members)) drop_members(group);
  tr_list_unlink(&group->link);
  tr_list_append(&group->groups->idle, &group->link);
  group->groups->idle_count++;
}

tr_members_t *tr_group_user_members(const tr_group_user_t *user) { return user->group->members; }

void tr_collective_groups_announce_failure(tr_collective_groups_t *groups, const tr_services_t *services,
                                           const tr_context_t *step, int32_t key) {
  uint64_t holder = tr_reservations_owner(groups->options.reservations, key);
  // If the place is another session's, the other members are not waiting for this step.
  if (holder ? holder != services->owner.id : services->owner.id && is_shared(groups, key)) return;
  group_t *group = find_or_add(groups, key);
  if (!group || (group->failed_time && group->failed_step == step->step_id)) return;
  if (is_idle(group) && group->session != services->session) drop_members(group);
  tr_status_t reason = tr_cancel_reason(step->cancel);
  announce_failure(group, services, reason);
  tr_status_free(reason);
}

void tr_collective_groups_end_session(tr_collective_groups_t *groups, const tr_services_t *services,
                                      tr_status_t reason) {
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&groups->by_key, entry));) {
    group_t *group = TR_CONTAINER_OF(entry, group_t, entry);
    if (group->shared_session == services->session) group->shared_session = 0;
    TR_LIST_FOR_EACH (link, &group->users) {
      tr_group_user_t *user = user_of(link);
      if (services->owner.id && user->context->services == services && !user->is_within_step)
        user->abort(user, tr_status_clone(reason), TR_NOTIFY_GROUP);
    }
  }
}

size_t tr_collective_groups_count_users(const tr_collective_groups_t *groups) {
  size_t count = 0;
  TR_LIST_FOR_EACH (link, &groups->busy) {
    TR_LIST_FOR_EACH (user, &group_of(link)->users) count++;
  }
  return count;
}

// Consumes `status`. The failure of a known member ends a group that is forming at once. A failure is ignored if it
// comes from outside a complete group, or if this task has just failed too. Otherwise the peer gets time to come back.
static void note_peer_failure(group_t *group, tr_peer_t *peer, tr_status_t status) {
  bool is_member = tr_members_find_peer(group->members, peer) >= 0;
  bool is_formed = tr_members_is_complete(group->members);
  if (is_member && !is_formed) {
    abort_for_peer(group, status, TR_NEVER);
  } else if ((is_idle(group) && is_recent(group->failed_time)) || (is_formed && !is_member)) {
    tr_status_free(status);
  } else {
    drop_peer_failure(group);
    group->peer_failure.status = status;
    group->peer_failure.peer = tr_peer_retain(peer);
    group->peer_failure.time = tr_now();
    group->peer_failure.is_of_member = is_member;
    tick_if_needed(group);
  }
}

void tr_collective_groups_on_failure(tr_collective_groups_t *groups, tr_peer_t *from, const tr_packet_t *packet) {
  group_t *group = find_or_add(groups, (int32_t)packet->id);
  if (group && packet->code) note_peer_failure(group, from, tr_packet_status(packet));
}

static tr_status_t check_candidate(const group_t *group, tr_str_t name, uint64_t size) {
  const tr_members_t *members = group->members;
  TR_AUTO_BUF names = {0};
  TR_REQUIRE(size == (uint64_t)members->size,
             "the members of collective group %d disagree on group_size: %s has %d, but %.*s has %d", group->key,
             tr_members_own_name(members), members->size, TR_STR_ARGS(name), (int32_t)size);
  TR_REQUIRE(!tr_members_is_complete(members) || tr_members_find_name(members, name) >= 0,
             "collective group %d has a group_size of %d and consists of %s, so %.*s cannot join it", group->key,
             members->size, tr_members_describe(members, &names), TR_STR_ARGS(name));
  return TR_OK;
}

static void add_member(group_t *group, tr_peer_t *peer, tr_str_t name) {
  if (tr_members_find_name(group->members, name) >= 0) return;
  tr_status_t status = tr_members_add(group->members, name, peer);
  if (status) abort_waiting(group, status);
  if (status || !tr_members_is_complete(group->members)) return;
  drop_peer_failure(group);
  TR_LIST_FOR_EACH (link, &group->users) user_of(link)->on_formed(user_of(link));
}

void tr_collective_groups_on_discover(tr_collective_groups_t *groups, tr_peer_t *from, const tr_packet_t *packet) {
  group_t *group = find(groups, (int32_t)packet->id);
  if (!group) return;
  const tr_group_discover_fields_t *fields = TR_FIELDS(group_discover, packet);
  tr_str_t name = tr_packet_bytes(packet);
  if (group->peer_failure.status && tr_is_same_task(group->peer_failure.peer, from)) drop_peer_failure(group);
  if (!group->members || !name.size || (is_idle(group) && fields->is_answer)) return;
  tr_status_t refusal = check_candidate(group, name, fields->size);
  // A sender that does not fit may be late for this group, or the first member of a new group with the same key. It is
  // taken to be late only if the group was used recently.
  if (refusal && is_recent(group->used_time)) {
    tr_packet_t failure = {.kind = TR_PACKET_GROUP_FAILURE, .id = packet->id};
    tr_send_queue_send_status(groups->options.queue, from, failure, refusal);
  }
  if (is_idle(group)) {
    tr_status_free(refusal);
    drop_members(group);
    return;
  }
  if (!fields->is_answer) {
    tr_packet_t answer = make_discover_packet(group, true);
    tr_send_queue_send(groups->options.queue, from, &answer);
  }
  if (refusal) {
    abort_waiting(group, refusal);
  } else {
    add_member(group, from, name);
  }
}

void tr_collective_groups_on_loss(tr_collective_groups_t *groups, tr_peer_t *peer, tr_status_t reason) {
  TR_LIST_FOR_EACH (link, &groups->idle) {
    group_t *group = group_of(link);
    int32_t rank = tr_members_find_peer(group->members, peer);
    if (rank < 0) continue;
    note_peer_failure(group, peer, tr_blame_member(tr_members_at(group->members, rank)->name, group->key, reason));
    drop_members(group);
  }
}
