#include "rendezvous/global/remote_waiters.h"

#include "base/alloc.h"
#include "rendezvous/global/packets.h"

typedef struct {
  tr_store_waiter_t in_store;
  tr_remote_waiters_t *waiters;
  tr_entry_t entry;  // Its hash is the request's id.
  tr_peer_t *peer;
  uint64_t job;
  uint64_t attempt;
  bool awaits_put;
  size_t name_size;
  char name[];
} waiter_t;

static waiter_t *waiter_of(const tr_entry_t *entry) { return entry ? TR_CONTAINER_OF(entry, waiter_t, entry) : NULL; }

static waiter_t *find_locked(const tr_remote_waiters_t *waiters, const tr_peer_t *peer, uint64_t request_id) {
  tr_entry_t *entry = tr_table_find(&waiters->by_request_id, request_id);
  while (entry && waiter_of(entry)->peer != peer) entry = tr_table_find_next(entry);
  return waiter_of(entry);
}

static void free_locked(waiter_t *waiter) {
  tr_table_remove(&waiter->waiters->by_request_id, &waiter->entry);
  tr_tensor_release(&waiter->in_store.value);
  tr_peer_release(waiter->peer);
  tr_free(waiter);
}

// Accepts NULL.
static void cancel_locked(waiter_t *waiter, bool is_taken) {
  if (!waiter) return;
  tr_global_store_cancel(&waiter->waiters->home->store, &waiter->in_store, is_taken);
  free_locked(waiter);
}

// Consumes `status`.
static void refuse_locked(tr_remote_waiters_t *waiters, tr_peer_t *peer, uint64_t request_id, tr_status_t status) {
  tr_packet_t reply = {.kind = TR_PACKET_GLOBAL_REPLY, .id = request_id};
  tr_send_queue_send_status(&waiters->home->queue, peer, reply, status);
  tr_status_free(status);
}

// Consumes `status`. A waiter that has got a lease stays until its task ends the lease.
static void reply_locked(tr_store_waiter_t *in_store, tr_status_t status) {
  waiter_t *waiter = TR_CONTAINER_OF(in_store, waiter_t, in_store);
  bool has_lease = !status && in_store->leases;
  tr_packet_t reply = {.kind = TR_PACKET_GLOBAL_REPLY,
                       .id = waiter->entry.hash,
                       .fields = TR_MAKE_FIELDS(global_reply, .serial = in_store->serial)};
  tr_packet_set_status(&reply, status);
  tr_status_free(status);
  if (has_lease) tr_tensor_move(&in_store->value, &reply.payload);
  tr_send_queue_send(&waiter->waiters->home->queue, waiter->peer, &reply);
  if (!has_lease) free_locked(waiter);
}

static tr_status_t add_locked(tr_remote_waiters_t *waiters, tr_peer_t *from, const tr_packet_t *packet) {
  TR_TRY(tr_status_clone(packet->failure));
  const tr_global_request_fields_t *request = TR_FIELDS(global_request, packet);
  tr_str_t name = tr_packet_bytes(packet);
  TR_REQUIRE(name.size <= TR_MAX_TRANSFER_NAME_SIZE && request->dtype < TR_DTYPE_COUNT, "the request is malformed");
  bool is_receive = request->is_receive;
  tr_global_store_owner_t *owner = NULL;  // The owner of a send is looked up when its tensor arrives.
  if (is_receive)
    TR_TRY(tr_job_transactions_find(&waiters->home->transactions, request->job, request->attempt, &owner));
  waiter_t *waiter = tr_alloc(sizeof *waiter + name.size);
  if (!waiter) return tr_out_of_memory();
  *waiter = (waiter_t){
      .in_store = {.dtype = (tr_dtype_t)request->dtype, .leases = is_receive, .owner = owner, .done = reply_locked},
      .waiters = waiters,
      .peer = tr_peer_retain(from),
      .job = request->job,
      .attempt = request->attempt,
      .awaits_put = !is_receive,
      .name_size = name.size};
  memcpy(waiter->name, name.data, name.size);
  tr_table_insert(&waiters->by_request_id, &waiter->entry, packet->id);
  if (is_receive) tr_global_store_receive(&waiters->home->store, name, &waiter->in_store);
  return TR_OK;
}

// The packets of a lost peer are ignored, since on_loss may already have removed that peer's waiters.
static void on_request(void *context, tr_peer_t *from, tr_packet_t *packet) {
  tr_remote_waiters_t *waiters = context;
  tr_global_home_lock(waiters->home);
  bool is_new = !from->is_lost && !find_locked(waiters, from, packet->id);
  tr_status_t status = is_new ? add_locked(waiters, from, packet) : TR_OK;
  if (status) refuse_locked(waiters, from, packet->id, status);
  tr_global_home_unlock(waiters->home);
}

static void put_locked(waiter_t *waiter, tr_packet_t *packet) {
  tr_global_home_t *home = waiter->waiters->home;
  tr_store_waiter_t *in_store = &waiter->in_store;
  waiter->awaits_put = false;
  tr_tensor_move(&packet->payload, &in_store->value);
  tr_status_t status = tr_status_clone(packet->failure);
  if (!status && !tr_tensor_is_set(&in_store->value)) status = tr_invalid("the tensor is missing");
  if (!status) status = tr_job_transactions_find(&home->transactions, waiter->job, waiter->attempt, &in_store->owner);
  if (status) {
    reply_locked(in_store, status);
  } else {
    tr_global_store_send(&home->store, (tr_str_t){waiter->name, waiter->name_size}, in_store);
  }
}

static void on_put(void *context, tr_peer_t *from, tr_packet_t *packet) {
  tr_remote_waiters_t *waiters = context;
  tr_global_home_lock(waiters->home);
  waiter_t *waiter = from->is_lost ? NULL : find_locked(waiters, from, packet->id);
  if (waiter && waiter->awaits_put) put_locked(waiter, packet);
  tr_global_home_unlock(waiters->home);
}

static void on_end(void *context, tr_peer_t *from, tr_packet_t *packet) {
  tr_remote_waiters_t *waiters = context;
  tr_global_home_lock(waiters->home);
  if (!from->is_lost) cancel_locked(find_locked(waiters, from, packet->id), TR_FIELDS(global_end, packet)->is_taken);
  tr_global_home_unlock(waiters->home);
}

// Cancelling one waiter may complete and free others, so the ids are collected first and each is looked up again.
static void on_loss(void *context, tr_peer_t *peer, TR_UNUSED tr_status_t reason) {
  tr_remote_waiters_t *waiters = context;
  TR_AUTO_BUF ids = {0};
  tr_global_home_lock(waiters->home);
  for (const tr_entry_t *entry = NULL; (entry = tr_table_next(&waiters->by_request_id, entry));) {
    if (waiter_of(entry)->peer == peer) tr_buf_append(&ids, &entry->hash, sizeof entry->hash);
  }
  for (size_t i = 0; i < ids.size / sizeof(uint64_t); i++)
    cancel_locked(find_locked(waiters, peer, ((const uint64_t *)ids.data)[i]), false);
  tr_global_home_unlock(waiters->home);
}

// A leased tensor that cannot be sent stays in the store, and the receive gets the error.
static void on_send_failure(void *context, TR_UNUSED tr_packet_kind_t kind, uint64_t request_id, tr_status_t status) {
  tr_remote_waiters_t *waiters = context;
  waiter_t *waiter = waiter_of(tr_table_find(&waiters->by_request_id, request_id));
  if (waiter) {
    refuse_locked(waiters, waiter->peer, request_id, status);
    cancel_locked(waiter, false);
  } else {
    tr_status_free(status);
  }
}

void tr_remote_waiters_init(tr_remote_waiters_t *waiters, tr_global_home_t *home, tr_dispatcher_t *dispatcher) {
  static const tr_packet_handler_t handlers[] = {
      {TR_PACKET_GLOBAL_REQUEST, .receive = on_request},
      {TR_PACKET_GLOBAL_PUT, .receive = on_put},
      {TR_PACKET_GLOBAL_END, .receive = on_end},
      {0},
  };
  *waiters = (tr_remote_waiters_t){.home = home};
  home->queue.on_failure = on_send_failure;
  home->queue.context = waiters;
  tr_dispatcher_add(dispatcher, (tr_receiver_t){waiters, handlers, on_loss});
}

void tr_remote_waiters_deinit(tr_remote_waiters_t *waiters) { tr_table_deinit(&waiters->by_request_id); }
