// A member's part in one collective: it waits for its group, makes an offer to the host, and gets back either the
// result or leave to run the ring.
#include "base/alloc.h"
#include "worker/collective/state.h"

// Up to these sizes, of one member's tensor and of all together, the host computes the result. Such an offer must
// not be overtaken on the link.
enum { MAX_SMALL_BYTES = 64 << 10, MAX_HOSTED_BYTES = 1 << 20 };

tr_status_t tr_blame_member(const char *name, int32_t group_key, tr_status_t status) {
  return tr_status_annotate(tr_status_clone(status), "member %s of collective group %d has failed", name, group_key);
}

static tr_packet_t *early_chunks(const tr_part_t *part, size_t *out_count) {
  *out_count = part->early_chunks.size / sizeof(tr_packet_t);
  return (tr_packet_t *)part->early_chunks.data;
}

static void destroy(tr_object_t *object) {
  tr_part_t *part = (tr_part_t *)object;
  size_t count;
  tr_packet_t *chunks = early_chunks(part, &count);
  for (size_t i = 0; i < count; i++) tr_packet_deinit(&chunks[i]);
  tr_buf_deinit(&part->early_chunks);
  tr_tensor_release(&part->tickets);
  tr_release((tr_object_t *)part->roster);
  tr_status_free(part->status);
  tr_free(part);
}

tr_part_t *tr_part_find(const tr_hub_t *hub, uint64_t ticket) {
  tr_entry_t *entry = tr_table_find(&hub->parts, ticket);
  return entry ? TR_CONTAINER_OF(entry, tr_part_t, entry) : NULL;
}

static void unlist(tr_part_t *part) {
  if (!part->is_listed) return;
  part->is_listed = false;
  tr_table_remove(&part->hub->parts, &part->entry);
  tr_release(&part->object);
}

static void deliver(tr_work_t *work) {
  tr_part_t *part = TR_CONTAINER_OF(work, tr_part_t, delivery);
  tr_call_t *call = part->call;
  tr_cancel_unwatch(call->context->cancel, &part->watch);
  if (part->collective.timeout) tr_timer_stop(part->hub->device->env->timers, &part->timeout);
  tr_status_t status = tr_status_clone(part->status);
  tr_outcomes_add(&part->hub->outcomes, status);
  if (!status) {
    tr_count(&part->hub->bytes, tr_tensor_bytes(&part->ring.output));
    tr_tensor_move(&part->ring.output, call->outputs);
  }
  tr_ring_deinit(&part->ring);
  tr_release(&part->object);
  call->done(call, status);
}

static bool has_ended(const tr_part_t *part) { return !part->group; }

// Tells the host, or with the members' tickets each of them.
static void tell_meeting(const tr_part_t *part) {
  const tr_members_t *roster = part->roster;
  tr_status_t status = tr_blame_member(tr_members_own_name(roster), part->collective.group_key, part->status);
  if (!tr_tensor_is_set(&part->tickets)) {
    tr_packet_t packet = {
        .kind = TR_PACKET_RETRACT, .id = part->entry.hash, .fields = TR_MAKE_FIELDS(retract, .meeting = part->meeting)};
    tr_send_queue_send_status(&part->hub->post, tr_members_at(roster, 0)->peer, packet, status);
  }
  for (int32_t rank = 0; tr_tensor_is_set(&part->tickets) && rank < roster->size; rank++) {
    tr_packet_t packet = {.kind = TR_PACKET_OUTCOME, .id = (uint64_t)tr_tensor_int(&part->tickets, rank)};
    if (rank != roster->rank)
      tr_send_queue_send_status(&part->hub->post, tr_members_at(roster, rank)->peer, packet, status);
  }
  tr_status_free(status);
}

void tr_part_end(tr_part_t *part, tr_status_t status, tr_telling_t telling) {
  if (has_ended(part)) {
    tr_status_free(status);
    return;
  }
  part->status = status;
  bool tells_meeting = telling != TR_TELL_NOBODY && part->roster;
  if (tells_meeting) tell_meeting(part);
  tr_group_leave(part, telling == TR_TELL_GROUP && !part->collective.is_within_step);
  if (!part->visitors) tr_send_queue_defer(&part->hub->post, &part->delivery);
  // The host may have let the ring begin meanwhile, and its answer then says whom else to tell.
  if (!tells_meeting || part->state != TR_PART_OFFERED) unlist(part);
}

// NULL unless the part is a job's, and meets other steps.
static tr_place_t *place_of_job(const tr_part_t *part) {
  if (!part->call->context->services->owner.job || part->collective.is_within_step) return NULL;
  return tr_place_find(part->hub, part->collective.group_key);
}

static void keep_partners(const tr_part_t *part, uint64_t partners) {
  tr_place_t *place = place_of_job(part);
  if (place) place->partners = (uint32_t)partners;
}

void tr_part_offer(tr_part_t *part) {
  const tr_collective_t *collective = &part->collective;
  tr_members_t *roster = part->group->roster;
  // Within one step, nothing that an earlier step has left behind can be mistaken for a member.
  uint64_t identity[] = {roster->digest, (uint64_t)collective->group_key, (uint64_t)collective->instance_key,
                         part->iteration, collective->is_within_step ? part->call->context->step_id : 0};
  part->meeting = tr_str_hash((tr_str_t){(const char *)identity, sizeof identity});
  tr_packet_t packet = {.kind = TR_PACKET_OFFER,
                        .id = part->entry.hash,
                        .fields = TR_MAKE_FIELDS(offer, part->meeting, (uint32_t)roster->size, (uint32_t)roster->rank)};
  const tr_place_t *place = place_of_job(part);
  TR_FIELDS(offer, &packet)->owner = (uint32_t)part->call->context->services->owner.id;
  TR_FIELDS(offer, &packet)->partners = place ? place->partners : 0;
  tr_status_t status = tr_offer_describe(part, &packet);
  if (status) {
    tr_part_end(part, status, TR_TELL_GROUP);
  } else {
    part->state = TR_PART_OFFERED;
    part->roster = (tr_members_t *)tr_retain(&roster->object);
    tr_send_queue_send(&part->hub->post, tr_members_at(roster, 0)->peer, &packet);
  }
}

// Consumes `status`.
static void end_visit(tr_part_t *part, int64_t visits, tr_status_t status) {
  if (tr_status_code(status) == TR_UNAVAILABLE) {
    const char *next = tr_members_at(part->roster, (part->roster->rank + 1) % part->roster->size)->name;
    status = tr_status_annotate(status, "cannot reach %s", next);
  }
  part->visits_left -= visits;
  if (status || part->visits_left <= 0) tr_part_end(part, status, status ? TR_TELL_GROUP : TR_TELL_NOBODY);
  if (--part->visitors == 0 && has_ended(part)) tr_send_queue_defer(&part->hub->post, &part->delivery);
}

static void open_ring(tr_work_t *work) {
  tr_part_t *part = TR_CONTAINER_OF(work, tr_part_t, opening);
  tr_send_queue_t *post = &part->hub->post;
  int64_t visits = 0;
  tr_status_t status = tr_ring_start(&part->ring, &visits);
  size_t count;
  tr_packet_t *chunks = early_chunks(part, &count);
  for (size_t i = 0; i < count && !status; i++) {
    status = tr_ring_receive(&part->ring, &chunks[i], &visits);
    tr_packet_deinit(&chunks[i]);
  }
  tr_send_queue_lock(post);
  end_visit(part, visits, status);
  tr_send_queue_unlock(post);
}

static void receive_go(tr_part_t *part, tr_packet_t *packet) {
  const tr_members_t *roster = part->roster;
  bool fits = !part->is_small && packet->payload.dtype == TR_UINT64 && packet->payload.count == roster->size &&
              TR_FIELDS(go, packet)->root < (uint64_t)roster->size;
  if (fits) tr_tensor_move(&packet->payload, &part->tickets);
  if (has_ended(part)) {
    if (fits) tell_meeting(part);
    unlist(part);
  } else if (!fits) {
    tr_status_t status = tr_status_clone(packet->failure);
    tr_part_end(part, status ? status : tr_error(TR_INTERNAL, "the host's answer does not fit"), TR_TELL_NOBODY);
  } else {
    int32_t next = (roster->rank + 1) % roster->size;
    keep_partners(part, TR_FIELDS(go, packet)->partners);
    part->state = TR_PART_RUNNING;
    part->visits_left = tr_ring_open(&part->ring, roster->rank, (int32_t)TR_FIELDS(go, packet)->root,
                                     tr_members_at(roster, next)->peer, (uint64_t)tr_tensor_int(&part->tickets, next));
    part->visitors++;
    tr_send_queue_defer(&part->hub->post, &part->opening);
  }
}

// Releases the lock meanwhile.
static void receive_chunk(tr_part_t *part, tr_packet_t *packet) {
  part->visitors++;
  tr_send_queue_unlock(&part->hub->post);
  int64_t visits = 0;
  tr_status_t status = tr_ring_receive(&part->ring, packet, &visits);
  tr_tensor_release(&packet->payload);  // It may be a view of the output, whose consumer is to be its only owner.
  tr_send_queue_lock(&part->hub->post);
  end_visit(part, visits, status);
}

static void keep_early_chunk(tr_part_t *part, tr_packet_t *packet) {
  tr_packet_t *kept = tr_buf_extend(&part->early_chunks, sizeof *kept);
  if (kept) {
    *kept = *packet;
    *packet = (tr_packet_t){0};
  } else {
    tr_part_end(part, tr_out_of_memory(), TR_TELL_GROUP);
  }
}

static tr_status_t take_result(tr_part_t *part, tr_packet_t *packet) {
  TR_TRY(tr_packet_status(packet));
  const tr_tensor_t *input = &part->ring.input;
  int64_t blocks = part->collective.kind == TR_ALL_GATHER ? part->collective.group_size : 1;
  if (!part->is_small || packet->payload.dtype != input->dtype || packet->payload.count != blocks * input->count)
    return tr_error(TR_INTERNAL, "the host's result does not fit");
  keep_partners(part, TR_FIELDS(outcome, packet)->partners);
  tr_tensor_move(&packet->payload, &part->ring.output);
  return TR_OK;
}

// `part` is NULL for a straggler.
void tr_part_receive(tr_part_t *part, tr_packet_t *packet) {
  if (!part || part->state == TR_PART_SEEKING) return;
  if (packet->kind == TR_PACKET_OUTCOME) {
    if (has_ended(part)) {
      unlist(part);
    } else {
      tr_part_end(part, take_result(part, packet), TR_TELL_NOBODY);
    }
  } else if (packet->kind == TR_PACKET_GO) {
    if (part->state == TR_PART_OFFERED) receive_go(part, packet);
  } else if (part->state == TR_PART_RUNNING) {
    receive_chunk(part, packet);
  } else if (!has_ended(part)) {
    keep_early_chunk(part, packet);
  }
}

void tr_parts_lose_peer(tr_hub_t *hub, const tr_peer_t *peer, tr_status_t reason) {
  for (tr_entry_t *entry = tr_table_next(&hub->parts, NULL), *next; entry; entry = next) {
    next = tr_table_next(&hub->parts, entry);
    tr_part_t *part = (tr_part_t *)tr_retain(&TR_CONTAINER_OF(entry, tr_part_t, entry)->object);
    const tr_members_t *roster = part->roster ? part->roster : part->group->roster;
    int32_t rank = tr_members_find_peer(roster, peer);
    if (rank >= 0) {
      tr_part_end(part, tr_blame_member(tr_members_at(roster, rank)->name, part->collective.group_key, reason),
                  TR_TELL_MEETING);
    }
    if (rank == 0) unlist(part);  // The host will not answer.
    tr_release(&part->object);
  }
}

static void on_cancel(tr_watch_t *watch) {
  tr_part_t *part = TR_CONTAINER_OF(watch, tr_part_t, watch);
  tr_send_queue_t *post = &part->hub->post;
  tr_send_queue_lock(post);
  tr_part_end(part, tr_cancel_reason(part->call->context->cancel), TR_TELL_GROUP);
  tr_send_queue_unlock(post);
}

static tr_status_t timeout_error(const tr_part_t *part) {
  const tr_collective_t *collective = &part->collective;
  const tr_members_t *roster = part->group->roster;
  TR_AUTO_BUF names = {0};
  return tr_error(TR_DEADLINE_EXCEEDED,
                  "Collective has timed out after %g s in instance %d of group %d, which is of size %d and %s %s",
                  tr_seconds(collective->timeout), collective->instance_key, collective->group_key,
                  collective->group_size, tr_members_is_complete(roster) ? "consists of" : "so far has only",
                  tr_members_describe(roster, &names));
}

static void on_timeout(tr_timer_t *timer) {
  tr_part_t *part = TR_CONTAINER_OF(timer, tr_part_t, timeout);
  tr_send_queue_t *post = &part->hub->post;
  tr_send_queue_lock(post);
  if (!has_ended(part)) tr_part_end(part, timeout_error(part), TR_TELL_GROUP);
  tr_send_queue_unlock(post);
}

// Consumes `status`, which says whether the part has what it needs.
static void enter(tr_part_t *part, tr_status_t status) {
  tr_hub_t *hub = part->hub;
  tr_cancel_t *cancel = part->call->context->cancel;
  if ((part->status = tr_group_join(part))) {
    tr_status_free(status);
    tr_send_queue_defer(&hub->post, &part->delivery);
    return;
  }
  part->is_listed = true;
  tr_retain(&part->object);
  tr_table_insert(&hub->parts, &part->entry, hub->next_ticket++);
  if (!status && !tr_cancel_watch(cancel, &part->watch, on_cancel)) status = tr_cancel_reason(cancel);
  if (status) {
    tr_part_end(part, status, TR_TELL_GROUP);
    return;
  }
  if (part->collective.timeout)
    tr_timer_start(hub->device->env->timers, &part->timeout, part->start_time + part->collective.timeout, on_timeout);
  if (tr_members_is_complete(part->group->roster)) tr_part_offer(part);
}

void tr_part_run(tr_collectives_t *collectives, tr_call_t *call, const tr_collective_t *collective,
                 tr_tensor_t *value) {
  static const tr_class_t type = {"part in a collective", destroy};
  tr_hub_t *hub = TR_CONTAINER_OF(collectives, tr_hub_t, service);
  tr_part_t *part = tr_alloc(sizeof *part);
  if (!part) {
    tr_tensor_release(value);
    call->done(call, tr_out_of_memory());
    return;
  }
  size_t bytes = tr_tensor_bytes(value);
  *part =
      (tr_part_t){.hub = hub,
                  .collective = *collective,
                  .call = call,
                  .iteration = tr_call_iteration(call),
                  .start_time = tr_now(),
                  .delivery.run = deliver,
                  .opening.run = open_ring,
                  .is_small = collective->group_size == 1 ||
                              (bytes <= MAX_SMALL_BYTES && bytes * (size_t)collective->group_size <= MAX_HOSTED_BYTES)};
  tr_object_init(&part->object, &type);
  tr_status_t status = TR_OK;
  if (part->is_small) {
    tr_tensor_move(value, &part->ring.input);
  } else {
    status = tr_ring_init(&part->ring, tr_call_memory(call), collective, value);
  }
  tr_send_queue_lock(&hub->post);
  enter(part, status);
  tr_send_queue_unlock(&hub->post);
}
