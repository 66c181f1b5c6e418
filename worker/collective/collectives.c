#include "worker/collective/collectives.h"

#include "base/alloc.h"
#include "worker/collective/leader.h"
#include "worker/collective/packets.h"

typedef struct {
  tr_collectives_t interface;
  const tr_dispatcher_t *dispatcher;
  tr_peer_t self;  // Its address is empty, so that no link is ever taken for this task.

  tr_send_queue_t queue;  // Its lock guards the modules below.
  tr_reservations_t reservations;
  tr_collective_groups_t *groups;
  tr_participants_t participants;
  tr_leader_t leader;
} manager_t;

static manager_t *manager_of(tr_collectives_t *collectives) {
  return TR_CONTAINER_OF(collectives, manager_t, interface);
}

// Defines a packet handler that evaluates `call` under the lock. The packets of a lost peer are ignored: on_loss may
// have run already, and nothing would ever end what such a packet starts.
#define DEFINE_HANDLER(name, call)                                        \
  static void name(void *context, tr_peer_t *from, tr_packet_t *packet) { \
    manager_t *manager = context;                                         \
    tr_send_queue_lock(&manager->queue);                                  \
    if (!from->is_lost) (call);                                           \
    tr_send_queue_unlock(&manager->queue);                                \
  }

DEFINE_HANDLER(on_discover, tr_collective_groups_on_discover(manager->groups, from, packet))
DEFINE_HANDLER(on_failure, tr_collective_groups_on_failure(manager->groups, from, packet))
DEFINE_HANDLER(on_join, tr_leader_on_join(&manager->leader, from, packet))
DEFINE_HANDLER(on_cancel, tr_leader_on_cancel(&manager->leader, from, packet))
DEFINE_HANDLER(on_result, tr_participants_on_result(&manager->participants, packet))
DEFINE_HANDLER(on_ring_start, tr_participants_on_ring_start(&manager->participants, packet))
DEFINE_HANDLER(on_chunk, tr_participants_on_chunk(&manager->participants, packet))

static bool place_chunk(void *context, tr_packet_t *packet, tr_dtype_t dtype, int64_t count) {
  manager_t *manager = context;
  tr_send_queue_lock(&manager->queue);
  bool is_placed = tr_participants_place_chunk(&manager->participants, packet, dtype, count);
  tr_send_queue_unlock(&manager->queue);
  return is_placed;
}

static const tr_packet_handler_t handlers[] = {
    {TR_PACKET_GROUP_DISCOVER, .receive = on_discover},
    {TR_PACKET_GROUP_FAILURE, .receive = on_failure},
    {TR_PACKET_INSTANCE_JOIN, .receive = on_join, .writes_payload = true},
    {TR_PACKET_INSTANCE_CANCEL, .receive = on_cancel},
    {TR_PACKET_INSTANCE_RESULT, .receive = on_result, .writes_payload = true},
    {TR_PACKET_RING_START, .receive = on_ring_start},
    {TR_PACKET_RING_CHUNK, .receive = on_chunk, .place = place_chunk, .writes_payload = true},
    {0},
};

static void on_loss(void *context, tr_peer_t *peer, tr_status_t reason) {
  manager_t *manager = context;
  tr_send_queue_lock(&manager->queue);
  tr_participants_on_loss(&manager->participants, peer, reason);
  tr_collective_groups_on_loss(manager->groups, peer, reason);
  tr_leader_on_loss(&manager->leader, peer, reason);
  tr_send_queue_unlock(&manager->queue);
}

// UNAVAILABLE means that the link has broken, which on_loss deals with. Of the other failures, only that of a join
// packet has a participant here to report it to.
static void on_send_failure(void *context, tr_packet_kind_t kind, uint64_t id, tr_status_t status) {
  manager_t *manager = context;
  if (kind == TR_PACKET_INSTANCE_JOIN && tr_status_code(status) != TR_UNAVAILABLE) {
    tr_participants_on_unsent_join(&manager->participants, id, status);
  } else {
    tr_status_free(status);
  }
}

static tr_status_t send_to_self(tr_peer_t *peer, tr_packet_t *packet) {
  tr_dispatch(TR_CONTAINER_OF(peer, manager_t, self)->dispatcher, peer, packet);
  tr_packet_deinit(packet);
  return TR_OK;
}

static void run(tr_collectives_t *collectives, tr_call_t *call, const tr_collective_t *collective, tr_tensor_t *value) {
  tr_participants_run(&manager_of(collectives)->participants, call, collective, value);
}

tr_status_t tr_collectives_create(tr_device_t *device, tr_links_t *links, tr_collectives_t **out_collectives) {
  static const tr_class_t self_type = {"this member", NULL};  // The manager never gives up its reference.
  *out_collectives = NULL;
  manager_t *manager = TR_NEW(manager_t);
  if (!manager) return tr_out_of_memory();
  *manager = (manager_t){.interface.run = run,
                         .dispatcher = tr_links_dispatcher(links),
                         .self = {.address = "", .send = send_to_self},
                         .queue = {.on_failure = on_send_failure, .context = manager}};
  tr_object_init(&manager->self.object, &self_type);
  tr_send_queue_t *queue = &manager->queue;
  tr_timers_t *timers = device->env->timers;
  manager->groups = tr_collective_groups_create(
      (tr_collective_groups_options_t){queue, links, &manager->self, timers, &manager->reservations});
  if (!manager->groups) {
    tr_free(manager);
    return tr_out_of_memory();
  }
  tr_participants_init(&manager->participants,
                       (tr_participants_options_t){queue, timers, manager->groups, &manager->reservations});
  tr_leader_init(&manager->leader,
                 (tr_leader_options_t){queue, &manager->self, device->memory, &manager->participants});
  tr_dispatcher_add(tr_links_dispatcher(links), (tr_receiver_t){manager, handlers, on_loss});
  *out_collectives = &manager->interface;
  return TR_OK;
}

void tr_collectives_destroy(tr_collectives_t *collectives) {
  if (!collectives) return;
  manager_t *manager = manager_of(collectives);
  tr_leader_deinit(&manager->leader);
  tr_participants_deinit(&manager->participants);
  tr_collective_groups_destroy(manager->groups);
  tr_reservations_deinit(&manager->reservations);
  tr_send_queue_deinit(&manager->queue);
  tr_free(manager);
}

void tr_collectives_abort_group(const tr_services_t *services, const tr_context_t *step, int32_t group_key) {
  manager_t *manager = manager_of(services->collectives);
  tr_send_queue_lock(&manager->queue);
  tr_collective_groups_announce_failure(manager->groups, services, step, group_key);
  tr_send_queue_unlock(&manager->queue);
}

void tr_collectives_leave(const tr_services_t *services, tr_status_t reason) {
  manager_t *manager = manager_of(services->collectives);
  tr_send_queue_lock(&manager->queue);
  tr_collective_groups_end_session(manager->groups, services, reason);
  if (services->owner.id) tr_reservations_release(&manager->reservations, services->owner.id);
  tr_send_queue_unlock(&manager->queue);
}

void tr_collectives_reset(tr_collectives_t *collectives) {
  manager_t *manager = manager_of(collectives);
  tr_send_queue_lock(&manager->queue);
  tr_collective_groups_forget_idle(manager->groups);
  tr_reservations_release(&manager->reservations, 0);
  tr_send_queue_unlock(&manager->queue);
}

void tr_collectives_report(tr_collectives_t *collectives, tr_report_t *report) {
  tr_participants_report(&manager_of(collectives)->participants, report);
}
