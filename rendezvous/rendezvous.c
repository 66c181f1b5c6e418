#include "rendezvous/rendezvous.h"

#include "base/alloc.h"

typedef struct {
  tr_waiter_t waiter;
  tr_tensor_message_t message;
} parked_t;

static uint64_t hash_key(tr_key_t key) { return key.edge + key.frame + key.iteration * 0xc2b2ae3d27d4eb4f; }

static tr_waiter_t *oldest_locked(const tr_rendezvous_t *rendezvous, tr_key_t key) {
  for (tr_entry_t *entry = tr_table_find(&rendezvous->waiting, hash_key(key)); entry;
       entry = tr_table_find_next(entry)) {
    tr_waiter_t *waiter = TR_CONTAINER_OF(entry, tr_waiter_t, entry);
    if (memcmp(&waiter->key, &key, sizeof key) == 0) return waiter;
  }
  return NULL;
}

static void make_oldest_locked(tr_rendezvous_t *rendezvous, tr_waiter_t *waiter) {
  waiter->is_oldest = true;
  tr_table_insert(&rendezvous->waiting, &waiter->entry, hash_key(waiter->key));
}

static void add_locked(tr_rendezvous_t *rendezvous, tr_waiter_t *oldest, tr_waiter_t *waiter, tr_key_t key,
                       bool is_receive) {
  *waiter = (tr_waiter_t){.key = key, .is_receive = is_receive, .is_waiting = true};
  if (oldest) {
    tr_list_append(&oldest->ring, &waiter->ring);
  } else {
    tr_list_init(&waiter->ring);
    make_oldest_locked(rendezvous, waiter);
  }
}

// Whoever removes a receive completes it, so delivery, cancellation and abort cannot both win.
static void remove_locked(tr_rendezvous_t *rendezvous, tr_waiter_t *waiter) {
  if (waiter->is_oldest) {
    tr_table_remove(&rendezvous->waiting, &waiter->entry);
    if (!tr_list_is_empty(&waiter->ring))
      make_oldest_locked(rendezvous, TR_CONTAINER_OF(waiter->ring.next, tr_waiter_t, ring));
  }
  tr_list_unlink(&waiter->ring);
  waiter->is_waiting = false;
}

static tr_recv_t *stop_watching(tr_waiter_t *waiter) {
  tr_recv_t *recv = TR_CONTAINER_OF(waiter, tr_recv_t, waiter);
  if (recv->cancel) tr_cancel_unwatch(recv->cancel, &recv->watch);
  return recv;
}

static void hand_over(tr_rendezvous_t *rendezvous, tr_tensor_message_t *message, tr_recv_t *recv) {
  tr_status_t status = TR_OK;
  if (message->wants_ack)
    status = tr_rendezvous_send(rendezvous, recv->route, &(tr_tensor_message_t){.key = tr_ack_key(message->key)});
  if (status) tr_tensor_release(&message->value);
  tr_tensor_move(&message->value, &recv->value);
  recv->done(recv, status);
}

tr_status_t tr_rendezvous_send(tr_rendezvous_t *rendezvous, tr_route_t route, tr_tensor_message_t *message) {
  if (route.kind != TR_ROUTE_LOCAL) return rendezvous->transport->send(rendezvous->transport, route, message);
  tr_lock(&rendezvous->mutex);
  tr_waiter_t *oldest = oldest_locked(rendezvous, message->key);
  if (oldest && oldest->is_receive) {
    remove_locked(rendezvous, oldest);
    tr_unlock(&rendezvous->mutex);
    hand_over(rendezvous, message, stop_watching(oldest));
    return TR_OK;
  }
  tr_status_t status = tr_status_clone(rendezvous->abort_status);
  parked_t *parked = status ? NULL : tr_alloc(sizeof *parked);
  if (parked) {
    parked->message = *message;
    tr_tensor_move(&message->value, &parked->message.value);
    add_locked(rendezvous, oldest, &parked->waiter, message->key, false);
  }
  tr_unlock(&rendezvous->mutex);
  tr_tensor_release(&message->value);
  return parked || status ? status : tr_out_of_memory();
}

static void recv_cancelled(tr_watch_t *watch) {
  tr_recv_t *recv = TR_CONTAINER_OF(watch, tr_recv_t, watch);
  tr_lock(&recv->rendezvous->mutex);
  bool is_ours = recv->waiter.is_waiting;
  if (is_ours) remove_locked(recv->rendezvous, &recv->waiter);
  tr_unlock(&recv->rendezvous->mutex);
  if (is_ours) recv->done(recv, tr_cancel_reason(recv->cancel));
}

void tr_rendezvous_recv(tr_rendezvous_t *rendezvous, tr_recv_t *recv) {
  if (recv->route.kind == TR_ROUTE_PULLED) {
    rendezvous->transport->pull(rendezvous->transport, recv);
    return;
  }
  recv->rendezvous = rendezvous;
  recv->value = (tr_tensor_t){0};
  tr_lock(&rendezvous->mutex);
  tr_status_t status = tr_status_clone(rendezvous->abort_status);
  if (!status && recv->cancel) status = tr_cancel_reason(recv->cancel);
  tr_waiter_t *oldest = status ? NULL : oldest_locked(rendezvous, recv->key);
  if (oldest && !oldest->is_receive) {
    remove_locked(rendezvous, oldest);
    tr_unlock(&rendezvous->mutex);
    parked_t *parked = TR_CONTAINER_OF(oldest, parked_t, waiter);
    hand_over(rendezvous, &parked->message, recv);
    tr_free(parked);
    return;
  }
  // Watching under the lock means that the hook cannot look before the receive is waiting.
  if (!status && recv->cancel && !tr_cancel_watch(recv->cancel, &recv->watch, recv_cancelled))
    status = tr_cancel_reason(recv->cancel);
  if (!status) add_locked(rendezvous, oldest, &recv->waiter, recv->key, true);
  tr_unlock(&rendezvous->mutex);
  if (status) recv->done(recv, status);
}

static void take_all_locked(tr_rendezvous_t *rendezvous, tr_list_t *out_waiters) {
  tr_list_init(out_waiters);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&rendezvous->waiting, entry));) {
    for (tr_list_t *link = &TR_CONTAINER_OF(entry, tr_waiter_t, entry)->ring, *next; link; link = next) {
      next = tr_list_first(link);
      tr_list_unlink(link);
      tr_list_append(out_waiters, link);
      TR_CONTAINER_OF(link, tr_waiter_t, ring)->is_waiting = false;
    }
  }
  tr_table_deinit(&rendezvous->waiting);
}

static void fail_all(tr_list_t *waiters, tr_status_t status) {
  for (tr_list_t *link; (link = tr_list_pop(waiters));) {
    tr_waiter_t *waiter = TR_CONTAINER_OF(link, tr_waiter_t, ring);
    if (waiter->is_receive) {
      tr_recv_t *recv = stop_watching(waiter);
      recv->done(recv, tr_status_clone(status));
    } else {
      parked_t *parked = TR_CONTAINER_OF(waiter, parked_t, waiter);
      tr_tensor_release(&parked->message.value);
      tr_free(parked);
    }
  }
}

void tr_rendezvous_visit_receives(tr_rendezvous_t *rendezvous, void (*visit)(void *context, const tr_recv_t *recv),
                                  void *context) {
  tr_lock(&rendezvous->mutex);
  for (const tr_entry_t *entry = NULL; (entry = tr_table_next(&rendezvous->waiting, entry));) {
    const tr_waiter_t *oldest = TR_CONTAINER_OF(entry, tr_waiter_t, entry);
    if (!oldest->is_receive) continue;
    visit(context, TR_CONTAINER_OF(oldest, tr_recv_t, waiter));
    TR_LIST_FOR_EACH (link, &oldest->ring) visit(context, TR_CONTAINER_OF(link, tr_recv_t, waiter.ring));
  }
  tr_unlock(&rendezvous->mutex);
}

void tr_rendezvous_abort(tr_rendezvous_t *rendezvous, tr_status_t status) {
  tr_list_t waiters;
  tr_lock(&rendezvous->mutex);
  if (!rendezvous->abort_status) rendezvous->abort_status = tr_status_clone(status);
  take_all_locked(rendezvous, &waiters);
  tr_unlock(&rendezvous->mutex);
  fail_all(&waiters, status);
  tr_status_free(status);
}

void tr_rendezvous_deinit(tr_rendezvous_t *rendezvous) {
  tr_list_t parked;
  take_all_locked(rendezvous, &parked);
  fail_all(&parked, TR_OK);
  tr_status_free(rendezvous->abort_status);
  rendezvous->abort_status = TR_OK;
}
