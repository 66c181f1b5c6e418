// Describes one send or receive in the global rendezvous.
#pragma once

#include "base/cancel.h"
#include "base/str.h"
#include "rendezvous/global/owner.h"
#include "tensor/tensor.h"

enum { TR_MAX_TRANSFER_NAME_SIZE = 4096 };

// A function that starts a transfer copies this struct and consumes `value`. What the struct points to is borrowed
// until `done` starts.
typedef struct tr_global_transfer {
  tr_str_t name;
  tr_tensor_t value;        // The tensor to send. If it is empty the transfer is a receive, and gets its tensor here.
  tr_dtype_t dtype;         // The dtype that a receive insists on, or zero for any.
  tr_cancel_t *cancel;      // Ends the transfer when it fires.
  const tr_owner_t *owner;  // NULL for a client of tryst.v1.Rendezvous.
  void *context;

  // Called exactly once, with the copy and with no lock held, perhaps before the start returns. It consumes `status`,
  // and may move the tensor out of `value`.
  void (*done)(struct tr_global_transfer *transfer, tr_status_t status);
} tr_global_transfer_t;

static inline tr_status_t tr_global_transfer_check_name(tr_str_t name) {
  TR_REQUIRE(name.size <= TR_MAX_TRANSFER_NAME_SIZE, "a name of %zu bytes is over the limit of %d", name.size,
             TR_MAX_TRANSFER_NAME_SIZE);
  return TR_OK;
}

// Calls `done`, and releases whatever is left in `value`. Consumes `status`.
static inline void tr_global_transfer_finish(tr_global_transfer_t *transfer, tr_status_t status) {
  if (status) tr_tensor_release(&transfer->value);
  transfer->done(transfer, status);
  tr_tensor_release(&transfer->value);
}
