// The sends and receives of this process, at its own store or at another task's.
#include "base/alloc.h"
#include "rendezvous/global/state.h"

typedef tr_global_waiter_t waiter_t;

static void deliver(tr_work_t *work) {
  waiter_t *waiter = TR_CONTAINER_OF(work, waiter_t, delivery);
  tr_party_t *party = &waiter->customer.party;
  tr_cancel_unwatch(party->cancel, &waiter->watch);
  tr_peer_release(waiter->peer);
  if (waiter->status) tr_tensor_release(&party->value);
  waiter->done(waiter, waiter->status);
  tr_tensor_release(&party->value);
  tr_free(waiter);
}

// Consumes `status`. The home hears whether a receive keeps its loan, and of a send only if that gives up.
static void end(tr_station_t *station, tr_customer_t *customer, tr_status_t status) {
  waiter_t *waiter = TR_CONTAINER_OF(customer, waiter_t, customer);
  waiter->has_ended = true;
  waiter->status = status;
  tr_send_queue_defer(&station->post, &waiter->delivery);
  if (!waiter->peer) return;
  tr_table_remove(&station->away, &waiter->entry);
  tr_packet_t packet = {
      .kind = TR_PACKET_SETTLE, .id = waiter->entry.hash, .fields = TR_MAKE_FIELDS(settle, .is_taken = !status)};
  if (status || waiter->is_receive) tr_send_queue_send(&station->post, waiter->peer, &packet);
}

static void on_cancel(tr_watch_t *watch) {
  waiter_t *waiter = TR_CONTAINER_OF(watch, waiter_t, watch);
  tr_station_t *station = waiter->station;
  tr_send_queue_lock(&station->post);
  if (!waiter->has_ended) {
    tr_store_withdraw(&station->store, &waiter->customer.party, false);
    end(station, &waiter->customer, tr_cancel_reason(waiter->customer.party.cancel));
  }
  tr_station_unlock(station);
}

// Consumes `status`.
static tr_status_t blame_home(const waiter_t *waiter, tr_status_t status) {
  const tr_task_t *home = waiter->home;
  if (waiter->peer && waiter->peer->is_stock) {
    tr_status_free(status);
    return tr_error(TR_FAILED_PRECONDITION, "%s is a stock TensorFlow server, which has no global rendezvous",
                    home->name);
  }
  return tr_status_annotate(status, "cannot use the global rendezvous of %s at %s", home->name, home->address);
}

// A tensor goes apart from its name, which must not be overtaken.
static tr_status_t visit(waiter_t *waiter) {
  tr_station_t *station = waiter->station;
  tr_party_t *party = &waiter->customer.party;
  uint64_t ticket = station->next_ticket++;
  tr_table_insert(&station->away, &waiter->entry, ticket);
  tr_packet_t packet = {
      .kind = TR_PACKET_VISIT,
      .id = ticket,
      .fields = TR_MAKE_FIELDS(visit, waiter->is_receive, party->dtype, waiter->owner->job, waiter->owner->id)};
  tr_packet_set_text(&packet, waiter->name);
  if (!tr_tensor_is_set(&packet.payload)) return tr_out_of_memory();
  tr_send_queue_send(&station->post, waiter->peer, &packet);
  if (waiter->is_receive) return TR_OK;
  packet = (tr_packet_t){.kind = TR_PACKET_DEPOSIT, .id = ticket};
  tr_tensor_move(&party->value, &packet.payload);
  tr_send_queue_send(&station->post, waiter->peer, &packet);
  return TR_OK;
}

static tr_status_t go_away(waiter_t *waiter, tr_str_t name) {
  waiter->name = name;
  tr_status_t status = tr_links_find(waiter->station->links, waiter->home->address, true, &waiter->peer);
  return status ? blame_home(waiter, status) : visit(waiter);
}

static tr_status_t enter(waiter_t *waiter, tr_str_t name) {
  tr_party_t *party = &waiter->customer.party;
  TR_REQUIRE(name.size <= TR_MAX_STORE_NAME_SIZE, "a name of %zu bytes is over the limit of %d", name.size,
             TR_MAX_STORE_NAME_SIZE);
  if (!tr_cancel_watch(party->cancel, &waiter->watch, on_cancel)) return tr_cancel_reason(party->cancel);
  if (waiter->home) return go_away(waiter, name);
  if (waiter->owner) TR_TRY(tr_account_find(waiter->station, waiter->owner->job, waiter->owner->id, &party->owner));
  (waiter->is_receive ? tr_store_receive : tr_store_send)(&waiter->station->store, name, party);
  return TR_OK;
}

void tr_global_waiter_start(tr_global_waiter_t *fields, tr_str_t name) {
  tr_station_t *station = fields->station;
  waiter_t *waiter = tr_alloc(sizeof *waiter);
  if (!waiter) {
    tr_tensor_release(&fields->customer.party.value);
    fields->done(fields, tr_out_of_memory());
    return;
  }
  *waiter = *fields;
  waiter->is_receive = !tr_tensor_is_set(&waiter->customer.party.value);
  waiter->customer.answer = end;
  waiter->delivery.run = deliver;
  tr_send_queue_lock(&station->post);
  tr_status_t status = enter(waiter, name);
  if (status) end(station, &waiter->customer, status);
  tr_station_unlock(station);
}

static waiter_t *find_away(const tr_station_t *station, uint64_t ticket) {
  tr_entry_t *entry = tr_table_find(&station->away, ticket);
  return entry ? TR_CONTAINER_OF(entry, waiter_t, entry) : NULL;
}

static tr_status_t take_answer(waiter_t *waiter, tr_packet_t *packet) {
  tr_party_t *party = &waiter->customer.party;
  TR_TRY(tr_packet_status(packet));
  if (!waiter->is_receive) return TR_OK;
  TR_TRY(tr_cancel_reason(party->cancel));
  if (packet->payload.dtype != party->dtype) return tr_error(TR_INTERNAL, "the answer has the wrong dtype");
  tr_tensor_move(&packet->payload, &party->value);
  tr_recent_add(&waiter->station->taken, TR_FIELDS(answer, packet)->serial);
  return TR_OK;
}

// A link broke before the home heard that this task had taken the tensor. It hears that now, and is asked for the next.
static tr_status_t decline_repeat(waiter_t *waiter) {
  tr_packet_t packet = {
      .kind = TR_PACKET_SETTLE, .id = waiter->entry.hash, .fields = TR_MAKE_FIELDS(settle, .is_taken = true)};
  tr_send_queue_send(&waiter->station->post, waiter->peer, &packet);
  tr_table_remove(&waiter->station->away, &waiter->entry);
  return visit(waiter);
}

// One that has given up has told its home so.
void tr_global_waiters_receive_answer(tr_station_t *station, const tr_peer_t *from, tr_packet_t *packet) {
  waiter_t *waiter = find_away(station, packet->id);
  if (!waiter || waiter->peer != from) return;
  bool is_repeat =
      waiter->is_receive && !packet->code && tr_recent_has(&station->taken, TR_FIELDS(answer, packet)->serial);
  tr_status_t status = is_repeat ? decline_repeat(waiter) : take_answer(waiter, packet);
  if (status || !is_repeat) end(station, &waiter->customer, status);
}

void tr_global_waiters_bounce(tr_station_t *station, uint64_t ticket, tr_status_t status) {
  waiter_t *waiter = find_away(station, ticket);
  if (waiter) {
    end(station, &waiter->customer, blame_home(waiter, status));
  } else {
    tr_status_free(status);
  }
}

void tr_global_waiters_lose_peer(tr_station_t *station, const tr_peer_t *peer, tr_status_t reason) {
  for (tr_entry_t *entry = tr_table_next(&station->away, NULL), *next; entry; entry = next) {
    next = tr_table_next(&station->away, entry);
    waiter_t *waiter = TR_CONTAINER_OF(entry, waiter_t, entry);
    if (waiter->peer == peer) end(station, &waiter->customer, blame_home(waiter, tr_status_clone(reason)));
  }
}
