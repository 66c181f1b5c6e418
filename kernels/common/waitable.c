#include "kernels/common/waitable.h"

void tr_waitable_init(tr_waitable_t *monitor, const tr_class_t *type) {
  *monitor = (tr_waitable_t){0};
  tr_object_init(&monitor->object, type);
  for (int line = 0; line < TR_LINE_COUNT; line++) tr_list_init(&monitor->lines[line]);
}

static tr_cancel_t *cancel_of(const tr_waiting_op_t *request) { return request->call->context->cancel; }

// Whoever takes a request out of its line completes it, so delivery and cancellation cannot both win.
static void retire_locked(tr_waiting_op_t *request, tr_list_t *finished) {
  request->is_waiting = false;
  tr_list_unlink(&request->link);
  tr_list_append(finished, &request->link);
}

static tr_attempt_result_t withdraw_locked(tr_waiting_op_t *request) {
  if (request->kind->withdraw) request->kind->withdraw(request);
  return tr_waiting_op_finish(request, tr_cancel_reason(cancel_of(request)));
}

// A token runs its hooks one by one, so a request may be cancelled before its own hook has said so.
static tr_attempt_result_t attempt_locked(tr_waiting_op_t *request) {
  return tr_cancel_has_fired(cancel_of(request)) ? withdraw_locked(request) : request->kind->attempt(request);
}

static void settle_locked(tr_waitable_t *monitor, tr_list_t *finished) {
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (int line = 0; line < TR_LINE_COUNT; line++) {
      TR_LIST_FOR_EACH (link, &monitor->lines[line]) {
        tr_waiting_op_t *request = TR_CONTAINER_OF(link, tr_waiting_op_t, link);
        tr_attempt_result_t progress = attempt_locked(request);
        has_changed |= progress != TR_BLOCKED;
        if (progress == TR_FINISHED) {
          retire_locked(request, finished);
        } else if (line != TR_UNORDERED) {
          break;
        }
      }
    }
  }
}

static void complete(tr_waiting_op_t *request) {
  if (request->is_watched) tr_cancel_unwatch(cancel_of(request), &request->watch);
  tr_status_t status = request->status;
  if (!status && request->kind->conclude) status = request->kind->conclude(request);
  tr_release((tr_object_t *)request->monitor);
  if (request->done) {
    request->done(request, status);
  } else {
    request->call->done(request->call, status);
  }
}

static void unlock_and_complete(tr_waitable_t *monitor, tr_list_t *finished) {
  tr_unlock(&monitor->mutex);
  for (tr_list_t *link; (link = tr_list_pop(finished));) complete(TR_CONTAINER_OF(link, tr_waiting_op_t, link));
}

void tr_waitable_wake_and_unlock(tr_waitable_t *monitor) {
  tr_list_t finished;
  tr_list_init(&finished);
  settle_locked(monitor, &finished);
  unlock_and_complete(monitor, &finished);
}

static void cancel_locked(tr_waiting_op_t *request, tr_list_t *finished) {
  request->is_watched = false;
  withdraw_locked(request);
  retire_locked(request, finished);
  settle_locked(request->monitor, finished);
}

static void on_cancel(tr_watch_t *watch) {
  tr_waiting_op_t *request = TR_CONTAINER_OF(watch, tr_waiting_op_t, watch);
  tr_list_t finished;
  tr_list_init(&finished);
  tr_lock(&request->monitor->mutex);
  if (request->is_waiting) cancel_locked(request, &finished);
  unlock_and_complete(request->monitor, &finished);
}

void tr_waiting_op_submit(tr_waiting_op_t *request) {
  tr_waitable_t *monitor = request->monitor;
  tr_list_t finished;
  tr_list_init(&finished);
  request->status = TR_OK;
  request->is_watched = false;
  request->is_waiting = true;
  tr_lock(&monitor->mutex);
  tr_list_append(&monitor->lines[request->line], &request->link);
  settle_locked(monitor, &finished);
  if (request->is_waiting) {
    request->is_watched = tr_cancel_watch(cancel_of(request), &request->watch, on_cancel);
    if (!request->is_watched) cancel_locked(request, &finished);
  }
  unlock_and_complete(monitor, &finished);
}

void tr_waiting_op_start(tr_call_t *call) {
  tr_waiting_op_t *request = memset(call->scratch, 0, call->def->scratch_size);
  request->kind = call->def->data;
  request->call = call;
  request->status = request->kind->prepare(request);
  if (request->status) {
    complete(request);
  } else {
    tr_waiting_op_submit(request);
  }
}
