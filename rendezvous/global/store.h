// Tensors that wait for their receives, first in first out for each name. Not thread-safe.
//
// A tensor is *parked* once its sender has been answered. Parked tensors may take as much memory as is still free in
// the budget, which leaves their senders and receivers room to work. Past that a sender is *held*: its tensor has its
// place in line and can be received, but the sender goes on only when that happens or there is room.
#pragma once

#include "base/cancel.h"
#include "base/table.h"
#include "monitor/report.h"
#include "tensor/tensor.h"

enum { TR_MAX_STORE_NAME_SIZE = 4096 };

// Somebody whose parties and tensors can be taken out together. Start from a zeroed one.
typedef struct {
  bool has_exchanged;     // It has received a tensor, or one of its own has been received.
  bool has_lost_tensors;  // To tr_store_clear.
} tr_store_owner_t;

// A send or a receive. The caller owns it, and starts from a zeroed one.
typedef struct {
  tr_tensor_t value;    // What a send brings, and what a receive is answered with.
  tr_dtype_t dtype;     // That a receive insists on, if any.
  tr_cancel_t *cancel;  // Optional. A receive takes nothing once this has fired.
  bool borrows;  // The answer is only a loan: the tensor stays first in line until the receive settles or withdraws.
  tr_store_owner_t *owner;  // Optional. It must stay until tr_store_disown.
  uint64_t serial;          // Of the tensor that a receive is answered with. It tells it from those of all stores.

  tr_list_t link;  // The rest is private.
  struct tr_line *line;
  struct tr_stored *stored;
  int64_t start_time;
} tr_party_t;

typedef struct tr_store {
  tr_memory_t *memory;
  // Once for each party that is not withdrawn first. Consumes `status`, and must not call the store.
  void (*answer)(struct tr_store *store, tr_party_t *party, tr_status_t status);

  tr_table_t lines;  // The rest is private.
  tr_list_t held;
  size_t parked_bytes;
  uint64_t received_count;
  uint64_t next_serial;
} tr_store_t;

// `memory` and `answer` are set.
void tr_store_init(tr_store_t *store);

// No party is in it.
void tr_store_deinit(tr_store_t *store);

void tr_store_send(tr_store_t *store, tr_str_t name, tr_party_t *party);
void tr_store_receive(tr_store_t *store, tr_str_t name, tr_party_t *party);

// Takes the party out, if it is in: a held sender with its tensor, a borrower without. With `keeps_loan`, a borrower's
// tensor counts as received.
void tr_store_withdraw(tr_store_t *store, tr_party_t *party, bool keeps_loan);

static inline bool tr_store_holds_senders(const tr_store_t *store) { return !tr_list_is_empty(&store->held); }

// Lets senders go on if others have freed memory.
void tr_store_review(tr_store_t *store);

// Takes out the owner's tensors, or with `keeps_tensors` leaves them without an owner. Borrows `reason`, with which it
// answers the owner's parties that wait. A loan that is under way goes on.
void tr_store_disown(tr_store_t *store, tr_store_owner_t *owner, bool keeps_tensors, tr_status_t reason);

// Borrows `reason`, with which it answers all who wait.
void tr_store_clear(tr_store_t *store, tr_status_t reason);

void tr_store_report(const tr_store_t *store, tr_report_t *report);
