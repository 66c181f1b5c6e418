#include "rendezvous/global/store.h"

#include "base/alloc.h"
#include "base/random.h"
#include "tensor/elements.h"

// The tensors and the receives that wait under one name. A queue is freed as soon as it has neither.
typedef struct tr_store_queue {
  tr_entry_t entry;
  tr_list_t tensors;
  tr_list_t receivers;
  // The receive that has leased the first tensor. Nobody gets a later tensor meanwhile, since the first may come back.
  tr_store_waiter_t *lease_holder;
  size_t name_size;
  char name[];
} queue_t;

typedef struct tr_store_item {
  tr_list_t link;
  tr_tensor_t value;          // Empty if the tensor was dropped while it was leased.
  tr_store_waiter_t *sender;  // NULL unless the sender is held.
  tr_global_store_owner_t *owner;
  uint64_t serial;
  size_t size;
  size_t uncounted_size;  // The part of `size` that the memory budget does not count already.
  bool is_parked;
  int64_t time;
} item_t;

static queue_t *queue_of(const tr_entry_t *entry) { return TR_CONTAINER_OF(entry, queue_t, entry); }
static item_t *item_of(const tr_list_t *link) { return TR_CONTAINER_OF(link, item_t, link); }
static tr_store_waiter_t *waiter_of(const tr_list_t *link) { return TR_CONTAINER_OF(link, tr_store_waiter_t, link); }

void tr_global_store_init(tr_global_store_t *store, tr_memory_t *memory) {
  *store = (tr_global_store_t){.memory = memory, .next_serial = tr_random_id()};
  tr_list_init(&store->held);
}

void tr_global_store_deinit(tr_global_store_t *store) {
  tr_global_store_clear(store, TR_OK);
  tr_table_deinit(&store->queues);
}

static tr_status_t find_or_add(tr_global_store_t *store, tr_str_t name, queue_t **out_queue) {
  uint64_t hash = tr_str_hash(name);
  for (tr_entry_t *entry = tr_table_find(&store->queues, hash); entry; entry = tr_table_find_next(entry)) {
    queue_t *queue = *out_queue = queue_of(entry);
    if (tr_str_equal((tr_str_t){queue->name, queue->name_size}, name)) return TR_OK;
  }
  queue_t *queue = *out_queue = tr_alloc_array(1, sizeof *queue + name.size + 1);
  if (!queue) return tr_out_of_memory();
  queue->name_size = name.size;
  memcpy(queue->name, name.data, name.size);
  tr_list_init(&queue->tensors);
  tr_list_init(&queue->receivers);
  tr_table_insert(&store->queues, &queue->entry, hash);
  return TR_OK;
}

static void detach(tr_store_waiter_t *waiter) {
  tr_list_unlink(&waiter->link);
  if (waiter->item) waiter->item->sender = NULL;
  waiter->item = NULL;
  waiter->queue = NULL;
}

static void complete(tr_store_waiter_t *waiter, tr_status_t status) {
  detach(waiter);
  waiter->done(waiter, status);
}

// Parks the tensor and completes its sender, if there is room and no earlier sender of this name is held.
static bool park(tr_global_store_t *store, const queue_t *queue, item_t *item) {
  if (item->link.previous != &queue->tensors && item_of(item->link.previous)->sender) return false;
  size_t free_size = tr_memory_limit(store->memory) - tr_memory_in_use(store->memory);
  if (store->parked_bytes && store->parked_bytes + item->size + item->uncounted_size > free_size) return false;
  tr_status_t refusal = tr_memory_reserve(store->memory, item->uncounted_size);
  item->is_parked = !refusal;
  tr_status_free(refusal);
  if (!item->is_parked) return false;
  store->parked_bytes += item->size;
  complete(item->sender, TR_OK);
  return true;
}

void tr_global_store_retry_held(tr_global_store_t *store) {
  TR_LIST_FOR_EACH (link, &store->held) park(store, waiter_of(link)->queue, waiter_of(link)->item);
}

// The item must have no sender any more. A leased tensor leaves an empty item in the queue until the lease ends.
static void discard(tr_global_store_t *store, queue_t *queue, item_t *item) {
  if (item->is_parked) {
    store->parked_bytes -= item->size;
    tr_memory_unreserve(store->memory, item->uncounted_size);
  }
  item->is_parked = false;
  tr_tensor_release(&item->value);
  if (queue->lease_holder && tr_list_first(&queue->tensors) == &item->link) return;
  tr_list_unlink(&item->link);
  tr_free(item);
}

static void hand_out_first(tr_global_store_t *store, queue_t *queue) {
  item_t *item = item_of(tr_list_first(&queue->tensors));
  if (item->sender) complete(item->sender, TR_OK);
  discard(store, queue, item);
  store->received_count++;
}

static tr_status_t check_receiver(const queue_t *queue, const tr_store_waiter_t *receiver, const item_t *item) {
  if (receiver->cancel) TR_TRY(tr_cancel_reason(receiver->cancel));
  TR_REQUIRE(!receiver->dtype || receiver->dtype == item->value.dtype,
             "the next tensor named '%s' is %s, but the receive is for %s", queue->name,
             tr_dtype_name(item->value.dtype), tr_dtype_name(receiver->dtype));
  return TR_OK;
}

// A lease counts as an exchange too, since a broken link can hide that the receiver took the tensor.
static void share(const item_t *item, tr_store_waiter_t *receiver) {
  tr_tensor_share(&item->value, &receiver->value);
  receiver->serial = item->serial;
  if (item->owner) item->owner->has_exchanged = true;
  if (receiver->owner) receiver->owner->has_exchanged = true;
}

// Matches tensors with receives, and parks the tensors that now fit. Call it after every change to a queue. It may free
// the queue.
static void advance(tr_global_store_t *store, queue_t *queue) {
  while (!queue->lease_holder && !tr_list_is_empty(&queue->tensors) && !tr_list_is_empty(&queue->receivers)) {
    tr_store_waiter_t *receiver = waiter_of(tr_list_pop(&queue->receivers));
    const item_t *item = item_of(tr_list_first(&queue->tensors));
    tr_status_t status = check_receiver(queue, receiver, item);
    if (!status) share(item, receiver);
    if (!status && receiver->leases) {
      queue->lease_holder = receiver;
      receiver->done(receiver, TR_OK);
      continue;
    }
    if (!status) hand_out_first(store, queue);
    complete(receiver, status);
  }
  if (tr_list_is_empty(&queue->tensors) && tr_list_is_empty(&queue->receivers)) {
    tr_table_remove(&store->queues, &queue->entry);
    tr_free(queue);
  }
  for (tr_list_t *link; (link = tr_list_first(&store->held));) {
    if (!park(store, waiter_of(link)->queue, waiter_of(link)->item)) break;
  }
}

// Adds the tensor's memory to the item's sizes. The recursion goes no deeper than variants may nest.
static void measure(const tr_tensor_t *tensor, item_t *item) {
  size_t uncounted = tr_tensor_uncounted_bytes(tensor);
  item->uncounted_size += uncounted;
  item->size += TR_MAX(tr_tensor_bytes(tensor), uncounted);
  for (int64_t i = 0; tensor->dtype == TR_VARIANT && i < tensor->count; i++) {
    const tr_variant_t *variant = (const tr_variant_t *)tr_tensor_object(tensor, i);
    for (int64_t j = 0; variant && j < variant->count; j++) {
      if (tr_tensor_is_set(&variant->items[j])) measure(&variant->items[j], item);
    }
  }
}

void tr_global_store_send(tr_global_store_t *store, tr_str_t name, tr_store_waiter_t *waiter) {
  queue_t *queue;
  item_t *item = TR_NEW(item_t);
  tr_status_t status = item ? find_or_add(store, name, &queue) : tr_out_of_memory();
  if (status) {
    tr_free(item);
    waiter->done(waiter, status);
    return;
  }
  size_t overhead = sizeof *item + sizeof *queue + name.size;
  *item = (item_t){.sender = waiter,
                   .owner = waiter->owner,
                   .serial = store->next_serial++,
                   .size = overhead,
                   .uncounted_size = overhead,
                   .time = tr_now()};
  tr_tensor_move(&waiter->value, &item->value);
  measure(&item->value, item);
  waiter->queue = queue;
  waiter->item = item;
  tr_list_append(&queue->tensors, &item->link);
  tr_list_append(&store->held, &waiter->link);
  park(store, queue, item);
  advance(store, queue);
}

void tr_global_store_receive(tr_global_store_t *store, tr_str_t name, tr_store_waiter_t *waiter) {
  queue_t *queue;
  tr_status_t status = find_or_add(store, name, &queue);
  if (status) {
    waiter->done(waiter, status);
    return;
  }
  waiter->queue = queue;
  waiter->start_time = tr_now();
  tr_list_append(&queue->receivers, &waiter->link);
  advance(store, queue);
}

void tr_global_store_cancel(tr_global_store_t *store, tr_store_waiter_t *waiter, bool is_taken) {
  queue_t *queue = waiter->queue;
  item_t *item = waiter->item;
  if (!queue) return;
  detach(waiter);
  if (item) discard(store, queue, item);
  if (queue->lease_holder == waiter) {
    queue->lease_holder = NULL;
    item = item_of(tr_list_first(&queue->tensors));
    if (is_taken) {
      hand_out_first(store, queue);
    } else if (!tr_tensor_is_set(&item->value)) {
      discard(store, queue, item);
    }
  }
  advance(store, queue);
}

static void disown_queue(tr_global_store_t *store, queue_t *queue, tr_global_store_owner_t *owner, bool keeps_tensors,
                         tr_status_t reason) {
  if (queue->lease_holder && queue->lease_holder->owner == owner) queue->lease_holder->owner = NULL;
  TR_LIST_FOR_EACH (link, &queue->receivers) {
    if (waiter_of(link)->owner == owner) complete(waiter_of(link), tr_status_clone(reason));
  }
  TR_LIST_FOR_EACH (link, &queue->tensors) {
    item_t *item = item_of(link);
    if (item->owner != owner) continue;
    item->owner = NULL;
    if (!keeps_tensors) discard(store, queue, item);
  }
}

void tr_global_store_disown(tr_global_store_t *store, tr_global_store_owner_t *owner, bool keeps_tensors,
                            tr_status_t reason) {
  // The owner's held senders fail first. Otherwise the room that its dropped tensors make would let them succeed.
  TR_LIST_FOR_EACH (link, &store->held) {
    tr_store_waiter_t *sender = waiter_of(link);
    if (sender->owner == owner) complete(sender, tr_status_clone(reason));
  }
  for (tr_entry_t *entry = tr_table_next(&store->queues, NULL), *next; entry; entry = next) {
    next = tr_table_next(&store->queues, entry);
    disown_queue(store, queue_of(entry), owner, keeps_tensors, reason);
    advance(store, queue_of(entry));
  }
}

void tr_global_store_clear(tr_global_store_t *store, tr_status_t reason) {
  TR_LIST_FOR_EACH (link, &store->held) complete(waiter_of(link), tr_status_clone(reason));
  for (tr_entry_t *entry = tr_table_next(&store->queues, NULL), *next; entry; entry = next) {
    next = tr_table_next(&store->queues, entry);
    queue_t *queue = queue_of(entry);
    TR_LIST_FOR_EACH (link, &queue->tensors) {
      if (item_of(link)->owner) item_of(link)->owner->has_lost_tensors = true;
      discard(store, queue, item_of(link));
    }
    TR_LIST_FOR_EACH (link, &queue->receivers) complete(waiter_of(link), tr_status_clone(reason));
    advance(store, queue);
  }
}

void tr_global_store_report(const tr_global_store_t *store, tr_report_t *report) {
  int64_t now = tr_now();
  size_t held_count = 0;
  for (const tr_entry_t *entry = NULL; (entry = tr_table_next(&store->queues, entry));) {
    queue_t *queue = queue_of(entry);
    TR_LIST_FOR_EACH (link, &queue->tensors) {
      const item_t *item = item_of(link);
      held_count += item->sender != NULL;
      if (!tr_tensor_is_set(&item->value)) continue;
      tr_report_parked(report,
                       (Tryst__V1__Parked){.key = queue->name,
                                           .bytes = item->size - sizeof *item - sizeof *queue - queue->name_size,
                                           .seconds = tr_seconds(now - item->time)});
    }
    TR_LIST_FOR_EACH (link, &queue->receivers) {
      tr_report_parked(report, (Tryst__V1__Parked){.key = queue->name,
                                                   .is_receive = true,
                                                   .seconds = tr_seconds(now - waiter_of(link)->start_time)});
    }
  }
  tr_report_gauge(report,
                  (tr_metric_t){.name = "tryst_global_rendezvous_held_sends",
                                .help = "Sends that wait for room in the global rendezvous."},
                  (double)held_count);
  tr_report_counter(report,
                    (tr_metric_t){.name = "tryst_global_rendezvous_received_total",
                                  .help = "Tensors that were received from this task's global rendezvous."},
                    store->received_count);
}
