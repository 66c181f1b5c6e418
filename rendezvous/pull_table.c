#include "rendezvous/pull_table.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/sweep.h"
#include "worker/state.h"

static void destroy(tr_object_t *object) {
  tr_pull_table_t *depot = (tr_pull_table_t *)object;
  tr_lock(&depot->worker->mutex);
  if (!depot->is_cleaned_up) tr_table_remove(&depot->worker->depots, &depot->entry);
  tr_unlock(&depot->worker->mutex);
  tr_rendezvous_deinit(&depot->rendezvous);
  tr_cancel_deinit(&depot->failure);
  tr_arena_deinit(&depot->log.arena);
  tr_free(depot);
}

static void on_failure(tr_watch_t *watch) {
  tr_pull_table_t *depot = TR_CONTAINER_OF(watch, tr_pull_table_t, watch);
  tr_rendezvous_abort(&depot->rendezvous, tr_cancel_reason(&depot->failure));
}

static void *retain_entry(tr_entry_t *entry, TR_UNUSED void *context) {
  tr_pull_table_t *depot = TR_CONTAINER_OF(entry, tr_pull_table_t, entry);
  return tr_try_retain(&depot->object) ? depot : NULL;
}

tr_pull_table_t *tr_pull_table_find_locked(tr_worker_t *worker, uint64_t step_id) {
  tr_pull_table_t *depot = NULL;
  for (tr_entry_t *entry = tr_table_find(&worker->depots, step_id); entry && !depot; entry = tr_table_find_next(entry))
    depot = retain_entry(entry, NULL);
  return depot;
}

static tr_status_t open_locked(tr_worker_t *worker, uint64_t step_id, tr_worker_session_t *keeper,
                               tr_pull_table_t **out_depot) {
  static const tr_class_t type = {"depot", destroy};
  TR_TRY(tr_worker_check_running_locked(worker));
  if (keeper && keeper->is_closed) return tr_error(TR_ABORTED, "the session has been closed");
  tr_pull_table_t *depot = tr_pull_table_find_locked(worker, step_id);
  if (!depot) {
    if (!(depot = TR_NEW(tr_pull_table_t))) return tr_out_of_memory();
    tr_object_init(&depot->object, &type);
    depot->worker = worker;
    tr_cancel_watch(&depot->failure, &depot->watch, on_failure);
    tr_table_insert(&worker->depots, &depot->entry, step_id);
  }
  if (keeper && !depot->place_in_session.next) {
    tr_retain(&depot->object);
    tr_list_append(&keeper->depots, &depot->place_in_session);
  }
  *out_depot = depot;
  return TR_OK;
}

tr_status_t tr_pull_table_open(tr_worker_t *worker, uint64_t step_id, tr_worker_session_t *keeper,
                               tr_pull_table_t **out_depot) {
  *out_depot = NULL;
  tr_lock(&worker->mutex);
  tr_status_t status = open_locked(worker, step_id, keeper, out_depot);
  if (!status) (*out_depot)->has_started = true;
  tr_unlock(&worker->mutex);
  return status;
}

tr_status_t tr_pull_table_open_for_pull(tr_worker_t *worker, uint64_t step_id, uint64_t incarnation,
                                        tr_pull_table_t **out_depot) {
  *out_depot = NULL;
  if (incarnation != worker->incarnation) {
    return tr_error(TR_ABORTED,
                    "%s has restarted: a tensor is expected from its incarnation %" PRIx64 ", but this is %" PRIx64,
                    worker->options.task->name, incarnation, worker->incarnation);
  }
  tr_lock(&worker->mutex);
  tr_status_t status = open_locked(worker, step_id, NULL, out_depot);
  tr_unlock(&worker->mutex);
  return status;
}

// Consumes the reference to the depot, and borrows the reason.
static void clean_up(void *item, void *reason) {
  TR_AUTO_PULL_TABLE *depot = item;
  tr_lock(&depot->worker->mutex);
  if (!depot->is_cleaned_up) tr_table_remove(&depot->worker->depots, &depot->entry);
  depot->is_cleaned_up = true;
  bool was_kept = tr_list_unlink(&depot->place_in_session);
  tr_object_t *partial_run = depot->partial_run;
  depot->partial_run = NULL;
  tr_unlock(&depot->worker->mutex);
  tr_cancel_fire(&depot->failure, tr_status_clone(reason));
  tr_release(partial_run);
  if (was_kept) tr_release(&depot->object);
}

void tr_worker_clean_up_step(tr_worker_t *worker, uint64_t step_id) {
  tr_lock(&worker->mutex);
  tr_pull_table_t *depot = tr_pull_table_find_locked(worker, step_id);
  tr_unlock(&worker->mutex);
  if (!depot) return;
  tr_status_t reason = tr_error(TR_ABORTED, "the step has been cleaned up on %s", worker->options.task->name);
  clean_up(depot, reason);
  tr_status_free(reason);
}

// The depot leaves the table at once, so a step that starts just then gets a new one.
static void *take_if_expired(tr_entry_t *entry, void *max_sweeps) {
  tr_pull_table_t *depot = TR_CONTAINER_OF(entry, tr_pull_table_t, entry);
  if (depot->has_started || depot->unstarted_sweeps <= *(int *)max_sweeps || !tr_try_retain(&depot->object))
    return NULL;
  tr_table_remove(&depot->worker->depots, entry);
  depot->is_cleaned_up = true;
  return depot;
}

static void expire(void *item, TR_UNUSED void *context) {
  TR_AUTO_PULL_TABLE *depot = item;
  tr_cancel_fire(&depot->failure,
                 tr_error(TR_ABORTED, "step %" PRId64 " has not started on %s within --orphan-timeout, or is over",
                          (int64_t)depot->entry.hash, depot->worker->options.task->name));
}

void tr_pull_tables_expire(tr_worker_t *worker, int max_sweeps) {
  tr_lock(&worker->mutex);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&worker->depots, entry));) {
    tr_pull_table_t *depot = TR_CONTAINER_OF(entry, tr_pull_table_t, entry);
    depot->unstarted_sweeps += !depot->has_started;
  }
  tr_unlock(&worker->mutex);
  tr_table_sweep(&worker->depots, &worker->mutex, take_if_expired, expire, &max_sweeps);
}

void tr_pull_tables_clean_up_kept(tr_worker_session_t *keeper, tr_status_t reason) {
  for (;;) {
    tr_lock(&keeper->worker->mutex);
    tr_list_t *first = tr_list_first(&keeper->depots);
    tr_object_t *depot = first ? tr_retain(&TR_CONTAINER_OF(first, tr_pull_table_t, place_in_session)->object) : NULL;
    tr_unlock(&keeper->worker->mutex);
    if (!depot) return;
    clean_up(depot, reason);
  }
}

void tr_pull_tables_clean_up_all(tr_worker_t *worker, tr_status_t reason) {
  tr_table_sweep(&worker->depots, &worker->mutex, retain_entry, clean_up, reason);
}
