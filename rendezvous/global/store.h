// Keeps tensors until they are received, first in first out for each name. Not thread-safe.
//
// A tensor is *parked* once its send has completed. Parked tensors may take as much memory as is still free in the
// budget, which leaves their senders and receivers room to work. Past that limit a sender is *held*: its tensor is in
// the queue and can be received, but the send completes only when that happens or when there is room.
//
// A receive may *lease* its tensor. The tensor then stays first in its queue, and no other receive of that name is
// served, until tr_global_store_cancel says whether the tensor was taken.
#pragma once

#include "base/cancel.h"
#include "base/table.h"
#include "monitor/report.h"
#include "tensor/tensor.h"

// Marks waiters and tensors that tr_global_store_disown can remove together. Start from a zeroed one.
typedef struct {
  bool has_exchanged;     // The owner has received a tensor, or one of its tensors has been received.
  bool has_lost_tensors;  // tr_global_store_clear has dropped one of its tensors.
} tr_global_store_owner_t;

// A send or a receive in the store. The caller owns it, and zeroes the fields that it does not set.
typedef struct tr_store_waiter {
  tr_tensor_t value;               // A send's tensor, which the store takes. A receive gets its tensor here.
  tr_dtype_t dtype;                // The dtype that a receive insists on, or zero for any.
  tr_cancel_t *cancel;             // Optional. A receive takes nothing once this has fired.
  bool leases;                     // The receive only leases its tensor.
  tr_global_store_owner_t *owner;  // Optional. It must stay alive until tr_global_store_disown.
  uint64_t serial;                 // Identifies the tensor that a receive got, among the tensors of all stores.

  // Called once, unless the waiter is cancelled first. It consumes `status`, and must not call the store.
  void (*done)(struct tr_store_waiter *waiter, tr_status_t status);

  // Private to the store.
  tr_list_t link;
  struct tr_store_queue *queue;
  struct tr_store_item *item;
  int64_t start_time;
} tr_store_waiter_t;

// The fields are private to store.c.
typedef struct {
  tr_memory_t *memory;
  tr_table_t queues;  // By name.
  tr_list_t held;     // The held senders, oldest first.
  size_t parked_bytes;
  uint64_t received_count;
  uint64_t next_serial;
} tr_global_store_t;

// Borrows `memory`.
void tr_global_store_init(tr_global_store_t *store, tr_memory_t *memory);

// No waiter may be in the store.
void tr_global_store_deinit(tr_global_store_t *store);

void tr_global_store_send(tr_global_store_t *store, tr_str_t name, tr_store_waiter_t *waiter);
void tr_global_store_receive(tr_global_store_t *store, tr_str_t name, tr_store_waiter_t *waiter);

// Removes the waiter if it is in the store, and does not call its `done`. A held sender's tensor is dropped. A lease
// ends: its tensor counts as received if `is_taken`, and otherwise goes to the next receive.
void tr_global_store_cancel(tr_global_store_t *store, tr_store_waiter_t *waiter, bool is_taken);

static inline bool tr_global_store_holds_senders(const tr_global_store_t *store) {
  return !tr_list_is_empty(&store->held);
}

// Parks the tensors of held senders that fit now, because memory has been freed outside the store.
void tr_global_store_retry_held(tr_global_store_t *store);

// Drops the owner's tensors, or with `keeps_tensors` leaves them without an owner. The owner's waiters fail with
// `reason`, which is borrowed. A lease that is under way goes on.
void tr_global_store_disown(tr_global_store_t *store, tr_global_store_owner_t *owner, bool keeps_tensors,
                            tr_status_t reason);

// Drops all tensors. All waiters fail with `reason`, which is borrowed.
void tr_global_store_clear(tr_global_store_t *store, tr_status_t reason);

void tr_global_store_report(const tr_global_store_t *store, tr_report_t *report);
