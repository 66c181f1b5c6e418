// This task as a home: its store, its jobs' transactions, the lock around both, and the transfers that this process
// makes there. Thread-safe.
#pragma once

#include "device/device.h"
#include "rendezvous/global/transactions.h"
#include "rendezvous/global/transfer.h"
#include "rpc/link/send_queue.h"

// Use `store`, `transactions` and `queue` only between tr_global_home_lock and tr_global_home_unlock.
typedef struct {
  tr_global_store_t store;
  tr_job_transactions_t transactions;
  tr_send_queue_t queue;  // The lock, and the replies to other tasks that go out when it is released.

  // Private to home.c.
  tr_timers_t *timers;
  tr_timer_t retry_timer;  // Pending while the store holds senders.
} tr_global_home_t;

// Borrows the device's memory and timers.
void tr_global_home_init(tr_global_home_t *home, const tr_device_t *device);

// Call this once no transfer is under way and the timers have ended.
void tr_global_home_deinit(tr_global_home_t *home);

static inline void tr_global_home_lock(tr_global_home_t *home) { tr_send_queue_lock(&home->queue); }
void tr_global_home_unlock(tr_global_home_t *home);

// Starts a transfer at this home. The name need stay valid only during this call. With `leases`, a receive only leases
// its tensor. If it succeeds, its `done` must then call tr_global_home_end_lease.
void tr_global_home_transfer(tr_global_home_t *home, tr_global_transfer_t *transfer, bool leases);

// `transfer` is the pointer that `done` was given. Unless `is_taken`, the tensor goes to the next receive.
void tr_global_home_end_lease(tr_global_transfer_t *transfer, bool is_taken);
