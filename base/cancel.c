#include "base/cancel.h"

void tr_cancel_deinit(tr_cancel_t *cancel) { tr_status_free(atomic_exchange(&cancel->reason, TR_OK)); }

static tr_list_t *watches_locked(tr_cancel_t *cancel) {
  if (!cancel->watches.next) tr_list_init(&cancel->watches);
  return &cancel->watches;
}

bool tr_cancel_fire(tr_cancel_t *cancel, tr_status_t reason) {
  tr_lock(&cancel->mutex);
  if (tr_cancel_has_fired(cancel)) {
    tr_unlock(&cancel->mutex);
    tr_status_free(reason);
    return false;
  }
  atomic_store(&cancel->reason, reason);
  cancel->firing_thread = pthread_self();
  for (tr_list_t *link; (link = tr_list_pop(watches_locked(cancel)));) {
    tr_watch_t *watch = TR_CONTAINER_OF(link, tr_watch_t, link);
    cancel->running = watch;
    tr_unlock(&cancel->mutex);
    watch->hook(watch);
    tr_lock(&cancel->mutex);
    cancel->running = NULL;
    tr_broadcast(&cancel->hook_returned);
  }
  tr_unlock(&cancel->mutex);
  return true;
}

tr_status_t tr_cancel_reason(const tr_cancel_t *cancel) { return tr_status_clone(atomic_load(&cancel->reason)); }

bool tr_cancel_watch(tr_cancel_t *cancel, tr_watch_t *watch, void (*hook)(tr_watch_t *watch)) {
  *watch = (tr_watch_t){.hook = hook};
  tr_lock(&cancel->mutex);
  bool is_live = !tr_cancel_has_fired(cancel);
  if (is_live) tr_list_append(watches_locked(cancel), &watch->link);
  tr_unlock(&cancel->mutex);
  return is_live;
}

void tr_cancel_unwatch(tr_cancel_t *cancel, tr_watch_t *watch) {
  tr_lock(&cancel->mutex);
  tr_list_unlink(&watch->link);
  while (cancel->running == watch && !pthread_equal(cancel->firing_thread, pthread_self())) {
    tr_wait(&cancel->hook_returned, &cancel->mutex);
  }
  tr_unlock(&cancel->mutex);
}
