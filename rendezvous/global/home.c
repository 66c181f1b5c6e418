#include "rendezvous/global/home.h"

#include "base/alloc.h"
#include "base/clock.h"

#define RETRY_INTERVAL (50 * TR_MILLISECOND)

// A transfer of this process. The home's lock guards it until it has ended.
typedef struct {
  tr_global_transfer_t transfer;
  tr_store_waiter_t in_store;
  tr_global_home_t *home;
  bool has_ended;
  tr_status_t status;
  tr_watch_t watch;
  tr_work_t completion;
} waiter_t;

void tr_global_home_init(tr_global_home_t *home, const tr_device_t *device) {
  *home = (tr_global_home_t){.timers = device->env->timers};
  tr_global_store_init(&home->store, device->memory);
  tr_job_transactions_init(&home->transactions, &home->store);
}

void tr_global_home_deinit(tr_global_home_t *home) {
  tr_global_store_deinit(&home->store);
  tr_job_transactions_deinit(&home->transactions);
  tr_send_queue_deinit(&home->queue);
}

// The store is not told when memory is freed elsewhere in the task, so held senders are retried on a timer.
static void retry_held(tr_timer_t *timer) {
  tr_global_home_t *home = TR_CONTAINER_OF(timer, tr_global_home_t, retry_timer);
  tr_global_home_lock(home);
  tr_global_store_retry_held(&home->store);
  tr_global_home_unlock(home);
}

void tr_global_home_unlock(tr_global_home_t *home) {
  if (tr_global_store_holds_senders(&home->store))
    tr_timer_start(home->timers, &home->retry_timer, tr_now() + RETRY_INTERVAL, retry_held);
  tr_send_queue_unlock(&home->queue);
}

static void complete(tr_work_t *work) {
  waiter_t *waiter = TR_CONTAINER_OF(work, waiter_t, completion);
  tr_cancel_unwatch(waiter->transfer.cancel, &waiter->watch);
  tr_tensor_move(&waiter->in_store.value, &waiter->transfer.value);
  tr_global_transfer_finish(&waiter->transfer, waiter->status);
  tr_free(waiter);
}

// Consumes `status`.
static void end_locked(tr_store_waiter_t *in_store, tr_status_t status) {
  waiter_t *waiter = TR_CONTAINER_OF(in_store, waiter_t, in_store);
  waiter->has_ended = true;
  waiter->status = status;
  tr_send_queue_defer(&waiter->home->queue, &waiter->completion);
}

static void on_cancel(tr_watch_t *watch) {
  waiter_t *waiter = TR_CONTAINER_OF(watch, waiter_t, watch);
  tr_global_home_t *home = waiter->home;
  tr_global_home_lock(home);
  if (!waiter->has_ended) {
    tr_global_store_cancel(&home->store, &waiter->in_store, false);
    end_locked(&waiter->in_store, tr_cancel_reason(waiter->transfer.cancel));
  }
  tr_global_home_unlock(home);
}

static tr_status_t start_locked(waiter_t *waiter) {
  const tr_global_transfer_t *transfer = &waiter->transfer;
  const tr_owner_t *owner = transfer->owner;
  tr_global_home_t *home = waiter->home;
  TR_TRY(tr_global_transfer_check_name(transfer->name));
  if (!tr_cancel_watch(transfer->cancel, &waiter->watch, on_cancel)) return tr_cancel_reason(transfer->cancel);
  if (owner) TR_TRY(tr_job_transactions_find(&home->transactions, owner->job, owner->id, &waiter->in_store.owner));
  if (tr_tensor_is_set(&waiter->in_store.value)) {
    tr_global_store_send(&home->store, transfer->name, &waiter->in_store);
  } else {
    tr_global_store_receive(&home->store, transfer->name, &waiter->in_store);
  }
  return TR_OK;
}

void tr_global_home_transfer(tr_global_home_t *home, tr_global_transfer_t *transfer, bool leases) {
  waiter_t *waiter = tr_alloc(sizeof *waiter);
  if (!waiter) {
    tr_global_transfer_finish(transfer, tr_out_of_memory());
    return;
  }
  *waiter = (waiter_t){
      .transfer = *transfer,
      .in_store = {.dtype = transfer->dtype, .cancel = transfer->cancel, .leases = leases, .done = end_locked},
      .home = home,
      .completion.run = complete};
  tr_tensor_move(&waiter->transfer.value, &waiter->in_store.value);
  tr_global_home_lock(home);
  tr_status_t status = start_locked(waiter);
  if (status) end_locked(&waiter->in_store, status);
  tr_global_home_unlock(home);
}

void tr_global_home_end_lease(tr_global_transfer_t *transfer, bool is_taken) {
  waiter_t *waiter = TR_CONTAINER_OF(transfer, waiter_t, transfer);
  tr_global_home_lock(waiter->home);
  tr_global_store_cancel(&waiter->home->store, &waiter->in_store, is_taken);
  tr_global_home_unlock(waiter->home);
}
