#include "base/alloc.h"
#include "base/random.h"
#include "worker/collective/state.h"

static tr_hub_t *hub_of(tr_collectives_t *collectives) { return TR_CONTAINER_OF(collectives, tr_hub_t, service); }

static void receive(void *context, tr_peer_t *from, tr_packet_t *packet) {
  tr_hub_t *hub = context;
  tr_send_queue_lock(&hub->post);
  if (from->is_lost) {
    // Nothing may come to depend on this link, since its loss may have been dealt with already.
  } else if (packet->kind == TR_PACKET_SEEK || packet->kind == TR_PACKET_OMEN) {
    tr_groups_receive(hub, from, packet);
  } else if (packet->kind == TR_PACKET_OFFER || packet->kind == TR_PACKET_RETRACT) {
    tr_meetings_receive(hub, from, packet);
  } else {
    tr_part_receive(tr_part_find(hub, packet->id), packet);
  }
  tr_send_queue_unlock(&hub->post);
}

static void lose(void *context, tr_peer_t *peer, tr_status_t reason) {
  tr_hub_t *hub = context;
  tr_send_queue_lock(&hub->post);
  tr_parts_lose_peer(hub, peer, reason);
  tr_groups_lose_peer(hub, peer, reason);
  tr_meetings_lose_peer(hub, peer, reason);
  tr_send_queue_unlock(&hub->post);
}

static tr_status_t send_to_self(tr_peer_t *peer, tr_packet_t *packet) {
  receive(TR_CONTAINER_OF(peer, tr_hub_t, self), peer, packet);
  tr_packet_deinit(packet);
  return TR_OK;
}

// The loss of any other packet is made up for by the news that the link has broken.
static void bounce(tr_send_queue_t *post, tr_packet_kind_t kind, uint64_t id, tr_status_t status) {
  tr_part_t *part = kind == TR_PACKET_OFFER ? tr_part_find(TR_CONTAINER_OF(post, tr_hub_t, post), id) : NULL;
  if (part && tr_status_code(status) != TR_UNAVAILABLE) {
    tr_part_end(part, status, TR_TELL_GROUP);
  } else {
    tr_status_free(status);
  }
}

static bool place(void *context, tr_packet_t *packet, tr_dtype_t dtype, int64_t count) {
  tr_hub_t *hub = context;
  tr_send_queue_lock(&hub->post);
  const tr_part_t *part = tr_part_find(hub, packet->id);
  bool is_placed = part && part->state == TR_PART_RUNNING && tr_ring_place(&part->ring, packet, dtype, count);
  tr_send_queue_unlock(&hub->post);
  return is_placed;
}

static const tr_packet_handler_t handlers[] = {
    {TR_PACKET_SEEK, .receive = receive},
    {TR_PACKET_OMEN, .receive = receive},
    {TR_PACKET_OFFER, .receive = receive, .writes_payload = true},
    {TR_PACKET_RETRACT, .receive = receive},
    {TR_PACKET_OUTCOME, .receive = receive, .writes_payload = true},
    {TR_PACKET_GO, .receive = receive},
    {TR_PACKET_CHUNK, .receive = receive, .place = place, .writes_payload = true},
    {0},
};

tr_status_t tr_collectives_create(tr_device_t *device, tr_links_t *links, tr_collectives_t **out_collectives) {
  static const tr_class_t self_type = {"this member", NULL};  // The hub never gives up its reference.
  *out_collectives = NULL;
  tr_hub_t *hub = TR_NEW(tr_hub_t);
  if (!hub) return tr_out_of_memory();
  *hub = (tr_hub_t){.service.run = tr_part_run,
                    .device = device,
                    .links = links,
                    .self = {.address = "", .send = send_to_self},
                    .post.bounce = bounce,
                    .next_ticket = tr_random_id() >> 16};
  tr_object_init(&hub->self.object, &self_type);
  tr_list_init(&hub->busy_groups);
  tr_list_init(&hub->idle_groups);
  tr_dispatcher_add(tr_links_dispatcher(links), (tr_receiver_t){hub, handlers, lose});
  *out_collectives = &hub->service;
  return TR_OK;
}

void tr_collectives_destroy(tr_collectives_t *collectives) {
  if (!collectives) return;
  tr_hub_t *hub = hub_of(collectives);
  tr_collectives_reset(collectives);
  tr_table_deinit(&hub->parts);
  tr_table_deinit(&hub->meetings);
  tr_table_deinit(&hub->places);
  tr_table_deinit(&hub->groups);
  tr_send_queue_deinit(&hub->post);
  tr_free(hub);
}

void tr_collectives_let_down(const tr_services_t *services, const tr_context_t *step, int32_t group_key) {
  tr_hub_t *hub = hub_of(services->collectives);
  tr_send_queue_lock(&hub->post);
  tr_groups_let_down(hub, services, step, group_key);
  tr_send_queue_unlock(&hub->post);
}

void tr_collectives_leave(const tr_services_t *services, tr_status_t reason) {
  tr_hub_t *hub = hub_of(services->collectives);
  tr_send_queue_lock(&hub->post);
  tr_groups_forget_session(hub, services, reason);
  if (services->owner.id) tr_places_release(hub, services->owner.id);
  tr_send_queue_unlock(&hub->post);
}

void tr_collectives_reset(tr_collectives_t *collectives) {
  tr_hub_t *hub = hub_of(collectives);
  tr_send_queue_lock(&hub->post);
  tr_groups_forget_idle(hub, 0);
  tr_places_release(hub, 0);
  tr_send_queue_unlock(&hub->post);
}

void tr_collectives_report(tr_collectives_t *collectives, tr_report_t *report) {
  tr_hub_t *hub = hub_of(collectives);
  size_t waiting = 0;
  tr_send_queue_lock(&hub->post);
  TR_LIST_FOR_EACH (group, &hub->busy_groups) {
    TR_LIST_FOR_EACH (part, &TR_CONTAINER_OF(group, tr_group_t, place)->parts) waiting++;
  }
  tr_send_queue_unlock(&hub->post);
  tr_report_gauge(report,
                  (tr_metric_t){.name = "tryst_collectives_in_progress", .help = "Collectives that this task is in."},
                  (double)waiting);
  tr_report_outcomes(
      report, (tr_metric_t){.name = "tryst_collectives_total", .help = "Collectives that have ended on this task."},
      &hub->outcomes);
  tr_report_counter(report, (tr_metric_t){.name = "tryst_collective_bytes_total", .help = "The size of their results."},
                    tr_counted(&hub->bytes));
}
