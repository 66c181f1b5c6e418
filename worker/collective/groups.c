// How the members of a group find each other, and how those who come late learn of a failure.
//
// A task that lacks the roster seeks: it tells the whole cluster, and the tasks that wait in that group answer. So the
// last to come completes every roster, and no other task need be running. A roster serves its session until somebody
// seeks while it is idle, and may be dropped at any such time.
#include "base/alloc.h"
#include "worker/collective/state.h"

#define TICK (100 * TR_MILLISECOND)
#define MAX_SEEK_INTERVAL TR_SECOND
#define GRACE (2 * TR_SECOND)    // For a failed member to come back in.
#define MEMORY (10 * TR_SECOND)  // For how long what a group has done bears on tasks that it does not know.

enum { MAX_IDLE_GROUPS = 1024 };

static tr_part_t *part_of(const tr_list_t *link) { return TR_CONTAINER_OF(link, tr_part_t, place_in_group); }
static bool is_idle(const tr_group_t *group) { return tr_list_is_empty(&group->parts); }
static bool is_recent(int64_t time) { return time && tr_now() - time < MEMORY; }

static void drop_roster(tr_group_t *group) {
  tr_release((tr_object_t *)group->roster);
  group->roster = NULL;
}

static void drop_omen(tr_group_t *group) {
  tr_status_free(group->omen.status);
  tr_peer_release(group->omen.culprit);
  memset(&group->omen, 0, sizeof group->omen);
}

void tr_groups_forget_idle(tr_hub_t *hub, size_t kept_count) {
  for (; hub->idle_group_count > kept_count; hub->idle_group_count--) {
    tr_group_t *group = TR_CONTAINER_OF(tr_list_pop(&hub->idle_groups), tr_group_t, place);
    tr_table_remove(&hub->groups, &group->entry);
    drop_roster(group);
    drop_omen(group);
    tr_free(group);
  }
}

static tr_group_t *find(const tr_hub_t *hub, int32_t key) {
  tr_entry_t *entry = tr_table_find(&hub->groups, (uint32_t)key);
  return entry ? TR_CONTAINER_OF(entry, tr_group_t, entry) : NULL;
}

// NULL if there is no memory.
static tr_group_t *find_or_add(tr_hub_t *hub, int32_t key) {
  tr_group_t *group = find(hub, key);
  if (group || !(group = TR_NEW(tr_group_t))) return group;
  tr_groups_forget_idle(hub, MAX_IDLE_GROUPS - 1);
  group->key = key;
  tr_list_init(&group->parts);
  tr_table_insert(&hub->groups, &group->entry, (uint32_t)key);
  tr_list_append(&hub->idle_groups, &group->place);
  hub->idle_group_count++;
  return group;
}

// Sends the packet, which it consumes, to the other members; or while they are not known, to all who may be.
static void tell_all(tr_hub_t *hub, const tr_members_t *roster, const tr_services_t *services, tr_packet_t *packet) {
  bool is_known = tr_members_is_complete(roster);
  for (int32_t i = 0; i < (is_known ? roster->size : services->cluster->tasks.count); i++) {
    if (i == (is_known ? roster->rank : services->task)) continue;
    tr_peer_t *peer = is_known ? tr_peer_retain(tr_members_at(roster, i)->peer) : NULL;
    const char *address = is_known ? NULL : services->cluster->tasks.items[i].address;
    if (address && tr_links_protocol(hub->links, address) != TR_PROTOCOL_TENSORFLOW)
      tr_status_free(tr_links_find(hub->links, address, false, &peer));
    if (!peer) continue;
    tr_packet_t copy = *packet;
    tr_tensor_share(&packet->payload, &copy.payload);
    tr_send_queue_send(&hub->post, peer, &copy);
    tr_peer_release(peer);
  }
  tr_packet_deinit(packet);
}

static tr_packet_t make_seek(const tr_group_t *group, bool is_answer) {
  tr_packet_t packet = {.kind = TR_PACKET_SEEK,
                        .id = (uint32_t)group->key,
                        .fields = TR_MAKE_FIELDS(seek, (uint64_t)group->roster->size, is_answer)};
  tr_packet_set_text(&packet, tr_str(tr_members_own_name(group->roster)));
  return packet;
}

static void seek(tr_hub_t *hub, tr_group_t *group, const tr_services_t *services) {
  tr_packet_t packet = make_seek(group, false);
  tell_all(hub, group->roster, services, &packet);
  group->owes_return = false;
}

// Borrows `reason`.
static void tell_of_failure(tr_hub_t *hub, tr_group_t *group, const tr_services_t *services, tr_status_t reason) {
  tr_packet_t packet = {.kind = TR_PACKET_OMEN, .id = (uint32_t)group->key};
  tr_status_t status = tr_blame_member(tr_services_own_task(services)->name, group->key, reason);
  tr_packet_set_status(&packet, status);
  tr_status_free(status);
  tell_all(hub, group->roster, services, &packet);
  group->owes_return = true;
}

// Consumes `status`. Ends the parts that are still waiting for others.
static void end_waiting(tr_group_t *group, tr_status_t status, tr_telling_t telling) {
  TR_LIST_FOR_EACH (link, &group->parts) {
    if (part_of(link)->state != TR_PART_RUNNING) tr_part_end(part_of(link), tr_status_clone(status), telling);
  }
  tr_status_free(status);
}

// Consumes `status`. Ends the parts that have waited since `latest_start`, but for those that their own step will end.
static void end_let_down(tr_group_t *group, tr_status_t status, int64_t latest_start) {
  TR_LIST_FOR_EACH (link, &group->parts) {
    tr_part_t *part = part_of(link);
    if (part->state != TR_PART_RUNNING && !part->collective.is_within_step && part->start_time <= latest_start)
      tr_part_end(part, tr_status_clone(status), TR_TELL_MEETING);
  }
  tr_status_free(status);
}

// Tasks start late and links break, so a search is repeated.
static void seek_again(tr_hub_t *hub, tr_group_t *group, int64_t now) {
  const tr_part_t *oldest = part_of(tr_list_first(&group->parts));
  tr_status_t status = tr_group_check_prospects(group, oldest, now);
  if (status) {
    end_waiting(group, status, TR_TELL_GROUP);
    return;
  }
  seek(hub, group, oldest->call->context->services);
  group->seek_interval = TR_MIN(2 * group->seek_interval, MAX_SEEK_INTERVAL);
  group->seek_time = now + group->seek_interval;
}

static void on_tick(tr_timer_t *timer);

static void tick_if_needed(tr_hub_t *hub, const tr_group_t *group) {
  if (!is_idle(group) && (group->omen.status || !tr_members_is_complete(group->roster)))
    tr_timer_start(hub->device->env->timers, &hub->tick, tr_now() + TICK, on_tick);
}

static void on_tick(tr_timer_t *timer) {
  tr_hub_t *hub = TR_CONTAINER_OF(timer, tr_hub_t, tick);
  tr_send_queue_lock(&hub->post);
  int64_t now = tr_now();
  TR_LIST_FOR_EACH (link, &hub->busy_groups) {
    tr_group_t *group = TR_CONTAINER_OF(link, tr_group_t, place);
    if (group->omen.status && group->omen.time <= now - GRACE)
      end_let_down(group, tr_status_clone(group->omen.status), now - GRACE);
    if (!is_idle(group) && !tr_members_is_complete(group->roster) && group->seek_time <= now)
      seek_again(hub, group, now);
    tick_if_needed(hub, group);
  }
  tr_send_queue_unlock(&hub->post);
}

static tr_status_t wake(tr_hub_t *hub, tr_group_t *group, const tr_part_t *part) {
  const tr_services_t *services = part->call->context->services;
  int32_t size = part->collective.group_size;
  bool is_same_session = group->session == services->session;
  if (group->omen.status && !(group->omen.is_of_member ? is_same_session : is_recent(group->omen.time)))
    drop_omen(group);
  if (!group->roster || group->roster->size != size || !is_same_session || group->owes_return) {
    drop_roster(group);
    if (!(group->roster = tr_members_create(size, tr_services_own_task(services)->name, &hub->self)))
      return tr_out_of_memory();
    group->session = services->session;
    group->viable_time = part->start_time;
    group->seek_interval = TICK;
    group->seek_time = part->start_time + TICK;
    seek(hub, group, services);
  }
  tr_list_unlink(&group->place);
  tr_list_append(&hub->busy_groups, &group->place);
  hub->idle_group_count--;
  return TR_OK;
}

static bool is_shared(const tr_part_t *part) {
  return !part->collective.is_within_step && !part->call->context->services->owner.id;
}

bool tr_group_is_shared(const tr_hub_t *hub, int32_t key) {
  tr_group_t *group = find(hub, key);
  if (!group) return false;
  TR_LIST_FOR_EACH (link, &group->parts) {
    if (is_shared(part_of(link))) return true;
  }
  return group->shared_session && is_recent(group->shared_time);
}

void tr_groups_forget_session(tr_hub_t *hub, const tr_services_t *services, tr_status_t reason) {
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&hub->groups, entry));) {
    tr_group_t *group = TR_CONTAINER_OF(entry, tr_group_t, entry);
    if (group->shared_session == services->session) group->shared_session = 0;
    TR_LIST_FOR_EACH (link, &group->parts) {
      tr_part_t *part = part_of(link);
      if (services->owner.id && part->call->context->services == services && !part->collective.is_within_step)
        tr_part_end(part, tr_status_clone(reason), TR_TELL_GROUP);
    }
  }
}

tr_status_t tr_group_join(tr_part_t *part) {
  tr_hub_t *hub = part->hub;
  const tr_services_t *services = part->call->context->services;
  if (!part->collective.is_within_step) TR_TRY(tr_place_claim(hub, services, part->collective.group_key));
  tr_group_t *group = find_or_add(hub, part->collective.group_key);
  if (!group) return tr_out_of_memory();
  if (is_idle(group)) TR_TRY(wake(hub, group, part));
  TR_REQUIRE(group->roster->size == part->collective.group_size,
             "group_size is %d, but another collective on this task uses group %d with %d", part->collective.group_size,
             group->key, group->roster->size);
  if (group->owes_return) seek(hub, group, services);
  part->group = group;
  tr_list_append(&group->parts, &part->place_in_group);
  group->used_time = part->start_time;
  if (is_shared(part)) {
    group->shared_session = services->session;
    group->shared_time = part->start_time;
  }
  group->failed_time = 0;
  tick_if_needed(hub, group);
  return TR_OK;
}

void tr_group_leave(tr_part_t *part, bool tells_others) {
  tr_hub_t *hub = part->hub;
  tr_group_t *group = part->group;
  if (tells_others && !group->owes_return) tell_of_failure(hub, group, part->call->context->services, part->status);
  part->group = NULL;
  tr_list_unlink(&part->place_in_group);
  if (part->status) {
    group->failed_time = tr_now();
    group->failed_step = part->call->context->step_id;
  }
  if (!is_idle(group)) return;
  if (part->status) drop_omen(group);  // This task has had its share.
  if (!tr_members_is_complete(group->roster)) drop_roster(group);
  tr_list_unlink(&group->place);
  tr_list_append(&hub->idle_groups, &group->place);
  hub->idle_group_count++;
}

void tr_groups_let_down(tr_hub_t *hub, const tr_services_t *services, const tr_context_t *step, int32_t key) {
  const tr_place_t *place = tr_place_find(hub, key);
  bool is_taken = place ? place->owner != services->owner.id : services->owner.id && tr_group_is_shared(hub, key);
  if (is_taken) return;  // The other members are not waiting for this step.
  tr_group_t *group = find_or_add(hub, key);
  if (!group || (group->failed_time && group->failed_step == step->step_id)) return;  // Its part has seen to it.
  if (is_idle(group) && group->session != services->session) drop_roster(group);
  tr_status_t reason = tr_cancel_reason(step->cancel);
  tell_of_failure(hub, group, services, reason);
  tr_status_free(reason);
}

// Consumes `status`.
static void receive_omen(tr_hub_t *hub, tr_group_t *group, tr_peer_t *culprit, tr_status_t status) {
  bool is_member = tr_members_find_peer(group->roster, culprit) >= 0;
  bool is_formed = tr_members_is_complete(group->roster);
  if (is_member && !is_formed) {
    end_let_down(group, status, TR_NEVER);
  } else if ((is_idle(group) && is_recent(group->failed_time)) || (is_formed && !is_member)) {
    tr_status_free(status);
  } else {
    drop_omen(group);
    group->omen.status = status;
    group->omen.culprit = tr_peer_retain(culprit);
    group->omen.time = tr_now();
    group->omen.is_of_member = is_member;
    tick_if_needed(hub, group);
  }
}

static tr_status_t check_seeker(const tr_group_t *group, tr_str_t name, uint64_t size) {
  const tr_members_t *roster = group->roster;
  TR_AUTO_BUF names = {0};
  TR_REQUIRE(size == (uint64_t)roster->size,
             "the members of collective group %d disagree on group_size: %s has %d, but %.*s has %d", group->key,
             tr_members_own_name(roster), roster->size, TR_STR_ARGS(name), (int32_t)size);
  TR_REQUIRE(!tr_members_is_complete(roster) || tr_members_find_name(roster, name) >= 0,
             "collective group %d has a group_size of %d and consists of %s, so %.*s cannot join it", group->key,
             roster->size, tr_members_describe(roster, &names), TR_STR_ARGS(name));
  return TR_OK;
}

static void welcome(tr_group_t *group, tr_peer_t *from, tr_str_t name) {
  if (tr_members_find_name(group->roster, name) >= 0) return;
  tr_status_t status = tr_members_add(group->roster, name, from);
  if (status) end_waiting(group, status, TR_TELL_GROUP);
  if (status || !tr_members_is_complete(group->roster)) return;
  drop_omen(group);
  TR_LIST_FOR_EACH (link, &group->parts) tr_part_offer(part_of(link));
}

static void receive_seek(tr_hub_t *hub, tr_group_t *group, tr_peer_t *from, const tr_packet_t *packet) {
  tr_str_t name = tr_packet_bytes(packet);
  if (group->omen.status && tr_is_same_task(group->omen.culprit, from)) drop_omen(group);
  if (!group->roster || !name.size || (is_idle(group) && TR_FIELDS(seek, packet)->is_answer)) return;
  tr_status_t refusal = check_seeker(group, name, TR_FIELDS(seek, packet)->size);
  // The seeker is either too late for a group that it does not fit, or the first of a new one with this key.
  if (refusal && is_recent(group->used_time))
    tr_send_queue_send_status(&hub->post, from, (tr_packet_t){.kind = TR_PACKET_OMEN, .id = packet->id}, refusal);
  if (is_idle(group)) {
    tr_status_free(refusal);
    drop_roster(group);
    return;
  }
  if (!TR_FIELDS(seek, packet)->is_answer) {
    tr_packet_t answer = make_seek(group, true);
    tr_send_queue_send(&hub->post, from, &answer);
  }
  if (refusal) {
    end_waiting(group, refusal, TR_TELL_GROUP);
  } else {
    welcome(group, from, name);
  }
}

void tr_groups_receive(tr_hub_t *hub, tr_peer_t *from, const tr_packet_t *packet) {
  int32_t key = (int32_t)packet->id;
  tr_group_t *group = packet->kind == TR_PACKET_OMEN ? find_or_add(hub, key) : find(hub, key);
  if (!group) return;
  if (packet->kind == TR_PACKET_SEEK) {
    receive_seek(hub, group, from, packet);
  } else if (packet->code) {
    receive_omen(hub, group, from, tr_packet_status(packet));
  }
}

// The parts that depend on the peer have ended.
void tr_groups_lose_peer(tr_hub_t *hub, tr_peer_t *peer, tr_status_t reason) {
  TR_LIST_FOR_EACH (link, &hub->idle_groups) {
    tr_group_t *group = TR_CONTAINER_OF(link, tr_group_t, place);
    int32_t rank = tr_members_find_peer(group->roster, peer);
    if (rank < 0) continue;
    receive_omen(hub, group, peer, tr_blame_member(tr_members_at(group->roster, rank)->name, group->key, reason));
    drop_roster(group);
  }
}
