#include "base/alloc.h"
#include "base/random.h"
#include "rendezvous/global/state.h"

#define REVIEW_INTERVAL (50 * TR_MILLISECOND)

enum { REMEMBERED_JOBS = 1 << 14, REMEMBERED_TENSORS = 1 << 14 };

static tr_station_t *station_of(tr_global_rendezvous_t *rendezvous) {
  return TR_CONTAINER_OF(rendezvous, tr_station_t, service);
}

// Nothing tells when memory is freed elsewhere in the task.
static void review(tr_timer_t *timer) {
  tr_station_t *station = TR_CONTAINER_OF(timer, tr_station_t, review_timer);
  tr_send_queue_lock(&station->post);
  tr_store_review(&station->store);
  tr_station_unlock(station);
}

void tr_station_unlock(tr_station_t *station) {
  if (tr_store_holds_senders(&station->store))
    tr_timer_start(station->device->env->timers, &station->review_timer, tr_now() + REVIEW_INTERVAL, review);
  tr_send_queue_unlock(&station->post);
}

static void answer(tr_store_t *store, tr_party_t *party, tr_status_t status) {
  tr_customer_t *customer = TR_CONTAINER_OF(party, tr_customer_t, party);
  customer->answer(TR_CONTAINER_OF(store, tr_station_t, store), customer, status);
}

static void bounce(tr_send_queue_t *post, tr_packet_kind_t kind, uint64_t id, tr_status_t status) {
  (kind == TR_PACKET_ANSWER ? tr_guests_bounce : tr_global_waiters_bounce)(TR_CONTAINER_OF(post, tr_station_t, post),
                                                                           id, status);
}

static void finish_call(tr_global_waiter_t *waiter, tr_status_t status) {
  tr_call_t *call = waiter->context;
  if (!status && call->output_count) tr_tensor_move(&waiter->customer.party.value, call->outputs);
  call->done(call, status);
}

static void start_call(tr_global_rendezvous_t *rendezvous, tr_call_t *call, const tr_task_t *home, tr_str_t name,
                       tr_dtype_t dtype) {
  tr_global_waiter_t waiter = {.customer.party = {.dtype = dtype, .cancel = call->context->cancel},
                               .station = station_of(rendezvous),
                               .home = home == tr_services_own_task(call->context->services) ? NULL : home,
                               .owner = &call->context->services->owner,
                               .context = call,
                               .done = finish_call};
  if (call->input_count) tr_tensor_move(call->inputs, &waiter.customer.party.value);
  tr_global_waiter_start(&waiter, name);
}

static tr_status_t open_account(tr_global_rendezvous_t *rendezvous, const tr_services_t *services, bool was_open) {
  tr_station_t *station = station_of(rendezvous);
  tr_send_queue_lock(&station->post);
  tr_status_t status = tr_account_open(station, services, was_open);
  tr_station_unlock(station);
  return status;
}

static tr_status_t commit_account(tr_global_rendezvous_t *rendezvous, const tr_services_t *services) {
  tr_station_t *station = station_of(rendezvous);
  tr_send_queue_lock(&station->post);
  tr_status_t status = tr_account_commit(station, services);
  tr_station_unlock(station);
  return status;
}

void tr_global_rendezvous_leave(const tr_services_t *services) {
  tr_station_t *station = station_of(services->global_rendezvous);
  tr_send_queue_lock(&station->post);
  tr_account_close(station, &services->owner);
  tr_station_unlock(station);
}

static void receive(void *context, tr_peer_t *from, tr_packet_t *packet) {
  tr_station_t *station = context;
  tr_send_queue_lock(&station->post);
  if (packet->kind == TR_PACKET_ANSWER) {
    tr_global_waiters_receive_answer(station, from, packet);
  } else if (!from->is_lost) {
    tr_guests_receive(station, from, packet);
  }
  tr_station_unlock(station);
}

static void lose(void *context, tr_peer_t *peer, tr_status_t reason) {
  tr_station_t *station = context;
  tr_send_queue_lock(&station->post);
  tr_global_waiters_lose_peer(station, peer, reason);
  tr_guests_lose_peer(station, peer);
  tr_station_unlock(station);
}

static const tr_packet_handler_t handlers[] = {
    {TR_PACKET_VISIT, .receive = receive},
    {TR_PACKET_DEPOSIT, .receive = receive},
    {TR_PACKET_SETTLE, .receive = receive},
    {TR_PACKET_ANSWER, .receive = receive},
    {0},
};

tr_status_t tr_global_rendezvous_create(tr_device_t *device, tr_links_t *links,
                                        tr_global_rendezvous_t **out_rendezvous) {
  *out_rendezvous = NULL;
  tr_station_t *station = TR_NEW(tr_station_t);
  if (!station) return tr_out_of_memory();
  *station = (tr_station_t){.service = {start_call, open_account, commit_account},
                            .device = device,
                            .links = links,
                            .post.bounce = bounce,
                            .store = {.memory = device->memory, .answer = answer},
                            .next_ticket = tr_random_id(),
                            .taken.capacity = REMEMBERED_TENSORS,
                            .known_jobs.capacity = REMEMBERED_JOBS,
                            .unrepeatable_jobs.capacity = REMEMBERED_JOBS};
  tr_store_init(&station->store);
  tr_dispatcher_add(tr_links_dispatcher(links), (tr_receiver_t){station, handlers, lose});
  *out_rendezvous = &station->service;
  return TR_OK;
}

void tr_global_rendezvous_destroy(tr_global_rendezvous_t *rendezvous) {
  if (!rendezvous) return;
  tr_station_t *station = station_of(rendezvous);
  tr_store_deinit(&station->store);
  tr_table_deinit(&station->away);
  tr_table_deinit(&station->guests);
  tr_table_deinit(&station->accounts);
  tr_recent_deinit(&station->taken);
  tr_recent_deinit(&station->known_jobs);
  tr_recent_deinit(&station->unrepeatable_jobs);
  tr_send_queue_deinit(&station->post);
  tr_free(station);
}

void tr_global_rendezvous_clear(tr_global_rendezvous_t *rendezvous, tr_status_t reason) {
  tr_station_t *station = station_of(rendezvous);
  tr_send_queue_lock(&station->post);
  tr_store_clear(&station->store, reason);
  tr_station_unlock(station);
  tr_status_free(reason);
  tr_device_trim_later(station->device);
}

void tr_global_rendezvous_report(tr_global_rendezvous_t *rendezvous, tr_report_t *report) {
  tr_station_t *station = station_of(rendezvous);
  tr_send_queue_lock(&station->post);
  tr_store_report(&station->store, report);
  tr_station_unlock(station);
}
