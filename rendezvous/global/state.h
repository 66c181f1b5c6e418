// What the files of this folder share. All of it is guarded by the station's post.
#pragma once

#include "base/recent.h"
#include "rendezvous/global/global_rendezvous.h"
#include "rendezvous/global/packets.h"
#include "rendezvous/global/store.h"
#include "rpc/grpc/service.h"
#include "rpc/link/send_queue.h"

typedef struct {
  tr_global_rendezvous_t service;
  tr_device_t *device;
  tr_links_t *links;
  tr_service_t methods;
  tr_timer_t review_timer;  // Pending while senders are held.

  tr_send_queue_t post;
  tr_store_t store;
  uint64_t next_ticket;
  tr_table_t away;                // The waiters at other tasks' stores, by their tickets.
  tr_table_t guests;              // Other tasks' waiters at this store, by theirs.
  tr_recent_t taken;              // The serials of the tensors that this task has received from other homes.
  tr_table_t accounts;            // Of the jobs that use this store now.
  tr_recent_t known_jobs;         // That have had an account.
  tr_recent_t unrepeatable_jobs;  // Those of them whose tensors are past taking back.
} tr_station_t;

// A party to the store, and how it is told.
typedef struct tr_customer {
  tr_party_t party;
  void (*answer)(tr_station_t *station, struct tr_customer *customer, tr_status_t status);  // Under the lock.
} tr_customer_t;

// Releases the post's lock.
void tr_station_unlock(tr_station_t *station);

// A send or a receive that was asked for in this process. It is a send if its party has a value.
typedef struct tr_global_waiter {
  tr_customer_t customer;
  tr_station_t *station;
  const tr_task_t *home;    // NULL for this task.
  const tr_owner_t *owner;  // NULL for an outside client.
  void *context;
  // Once, with no lock held. Consumes `status`. One that borrows must withdraw from the store in it.
  void (*done)(struct tr_global_waiter *waiter, tr_status_t status);

  tr_entry_t entry;  // The rest is private.
  tr_peer_t *peer;
  tr_str_t name;
  bool is_receive;
  bool has_ended;
  tr_status_t status;
  tr_watch_t watch;
  tr_work_t delivery;
} tr_global_waiter_t;

// waiter.c. The first takes the lock itself. It copies the waiter, and consumes its value. One that has a home borrows
// `name` until it is done.
void tr_global_waiter_start(tr_global_waiter_t *fields, tr_str_t name);
void tr_global_waiters_receive_answer(tr_station_t *station, const tr_peer_t *from, tr_packet_t *packet);
void tr_global_waiters_bounce(tr_station_t *station, uint64_t ticket, tr_status_t status);
void tr_global_waiters_lose_peer(tr_station_t *station, const tr_peer_t *peer, tr_status_t reason);

// accounts.c. The first gives NULL if `job` is zero, and fails unless that attempt's account is open.
tr_status_t tr_account_find(const tr_station_t *station, uint64_t job, uint64_t attempt, tr_store_owner_t **out_owner);
tr_status_t tr_account_open(tr_station_t *station, const tr_services_t *services, bool was_open);
tr_status_t tr_account_commit(tr_station_t *station, const tr_services_t *services);
void tr_account_close(tr_station_t *station, const tr_owner_t *owner);

// guests.c
void tr_guests_receive(tr_station_t *station, tr_peer_t *from, tr_packet_t *packet);
void tr_guests_bounce(tr_station_t *station, uint64_t ticket, tr_status_t status);
void tr_guests_lose_peer(tr_station_t *station, tr_peer_t *peer);
