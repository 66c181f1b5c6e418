#include "rendezvous/pull_table.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/sweep.h"

struct tr_pull_tables {
  const char *task_name;
  uint64_t incarnation;

  tr_mutex_t mutex;    // Guards `by_step` and `is_closed`.
  tr_table_t by_step;  // It holds no references, so it may list a table that is being destroyed.
  bool is_closed;
};

typedef struct {
  tr_pull_table_t public;
  tr_pull_tables_t *tables;
  tr_watch_t watch;

  // Guarded by the mutex of `tables`.
  tr_entry_t entry;
  bool is_cleaned_up;  // It has left `by_step`.
  bool has_started;
  int unstarted_sweeps;
  tr_list_t place_in_keeper;
  tr_object_t *attachment;
} table_t;

tr_status_t tr_pull_tables_create(const char *task_name, uint64_t incarnation, tr_pull_tables_t **out_tables) {
  if (!(*out_tables = TR_NEW(tr_pull_tables_t))) return tr_out_of_memory();
  (*out_tables)->task_name = task_name;
  (*out_tables)->incarnation = incarnation;
  return TR_OK;
}

void tr_pull_tables_destroy(tr_pull_tables_t *tables) {
  if (!tables) return;
  tr_table_deinit(&tables->by_step);
  tr_free(tables);
}

static void forget_locked(table_t *table) {
  if (!table->is_cleaned_up) tr_table_remove(&table->tables->by_step, &table->entry);
  table->is_cleaned_up = true;
}

static void destroy(tr_object_t *object) {
  table_t *table = (table_t *)object;
  tr_lock(&table->tables->mutex);
  forget_locked(table);
  tr_unlock(&table->tables->mutex);
  tr_release(table->attachment);
  tr_rendezvous_deinit(&table->public.rendezvous);
  tr_cancel_deinit(&table->public.failure);
  tr_free(table);
}

static void on_failure(tr_watch_t *watch) {
  tr_pull_table_t *table = &TR_CONTAINER_OF(watch, table_t, watch)->public;
  tr_rendezvous_abort(&table->rendezvous, tr_cancel_reason(&table->failure));
}

static void *retain_entry(tr_entry_t *entry, TR_UNUSED void *context) {
  table_t *table = TR_CONTAINER_OF(entry, table_t, entry);
  return tr_try_retain(&table->public.object) ? table : NULL;
}

static table_t *find_locked(tr_pull_tables_t *tables, uint64_t step_id) {
  table_t *table = NULL;
  for (tr_entry_t *entry = tr_table_find(&tables->by_step, step_id); entry && !table; entry = tr_table_find_next(entry))
    table = retain_entry(entry, NULL);
  return table;
}

tr_pull_table_t *tr_pull_table_find(tr_pull_tables_t *tables, uint64_t step_id) {
  tr_lock(&tables->mutex);
  table_t *table = find_locked(tables, step_id);
  tr_unlock(&tables->mutex);
  return (tr_pull_table_t *)table;
}

static tr_list_t *kept_locked(tr_pull_keeper_t *keeper) {
  if (!keeper->tables.next) tr_list_init(&keeper->tables);
  return &keeper->tables;
}

static tr_status_t open_locked(tr_pull_tables_t *tables, uint64_t step_id, bool starts, tr_pull_keeper_t *keeper,
                               tr_pull_table_t **out_table) {
  static const tr_class_t type = {"pull table", destroy};
  if (tables->is_closed) return tr_error(TR_UNAVAILABLE, "%s is stopping", tables->task_name);
  if (keeper && keeper->is_closed) return tr_error(TR_ABORTED, "the session has been closed");
  table_t *table = find_locked(tables, step_id);
  if (!table) {
    if (!(table = TR_NEW(table_t))) return tr_out_of_memory();
    tr_object_init(&table->public.object, &type);
    table->tables = tables;
    tr_cancel_watch(&table->public.failure, &table->watch, on_failure);
    tr_table_insert(&tables->by_step, &table->entry, step_id);
  }
  table->has_started |= starts;
  if (keeper && !table->place_in_keeper.next) {
    tr_retain(&table->public.object);
    tr_list_append(kept_locked(keeper), &table->place_in_keeper);
  }
  *out_table = &table->public;
  return TR_OK;
}

tr_status_t tr_pull_table_open(tr_pull_tables_t *tables, uint64_t step_id, tr_pull_keeper_t *keeper,
                               tr_pull_table_t **out_table) {
  *out_table = NULL;
  tr_lock(&tables->mutex);
  tr_status_t status = open_locked(tables, step_id, true, keeper, out_table);
  tr_unlock(&tables->mutex);
  return status;
}

tr_status_t tr_pull_table_open_for_pull(tr_pull_tables_t *tables, uint64_t step_id, uint64_t incarnation,
                                        tr_pull_table_t **out_table) {
  *out_table = NULL;
  if (incarnation != tables->incarnation) {
    return tr_error(TR_ABORTED,
                    "%s has restarted: a tensor is expected from its incarnation %" PRIx64 ", but this is %" PRIx64,
                    tables->task_name, incarnation, tables->incarnation);
  }
  tr_lock(&tables->mutex);
  tr_status_t status = open_locked(tables, step_id, false, NULL, out_table);
  tr_unlock(&tables->mutex);
  return status;
}

tr_object_t *tr_pull_table_attach(tr_pull_table_t *table, tr_object_t *object) {
  table_t *whole = (table_t *)table;
  tr_lock(&whole->tables->mutex);
  if (!whole->attachment && !whole->is_cleaned_up) whole->attachment = tr_retain(object);
  tr_object_t *result = tr_retain(whole->attachment ? whole->attachment : object);
  tr_unlock(&whole->tables->mutex);
  return result;
}

// Consumes the reference to the table, and borrows the reason.
static void clean_up(void *item, void *reason) {
  table_t *table = item;
  tr_lock(&table->tables->mutex);
  forget_locked(table);
  bool was_kept = tr_list_unlink(&table->place_in_keeper);
  tr_object_t *attachment = table->attachment;
  table->attachment = NULL;
  tr_unlock(&table->tables->mutex);
  tr_cancel_fire(&table->public.failure, tr_status_clone(reason));
  tr_release(attachment);
  if (was_kept) tr_release(&table->public.object);
  tr_release(&table->public.object);
}

void tr_pull_tables_clean_up_step(tr_pull_tables_t *tables, uint64_t step_id) {
  tr_pull_table_t *table = tr_pull_table_find(tables, step_id);
  if (!table) return;
  tr_status_t reason = tr_error(TR_ABORTED, "the step has been cleaned up on %s", tables->task_name);
  clean_up(table, reason);
  tr_status_free(reason);
}

void tr_pull_keeper_close(tr_pull_tables_t *tables, tr_pull_keeper_t *keeper, tr_status_t reason) {
  for (;;) {
    tr_lock(&tables->mutex);
    keeper->is_closed = true;
    tr_list_t *first = tr_list_first(kept_locked(keeper));
    tr_object_t *table = first ? tr_retain(&TR_CONTAINER_OF(first, table_t, place_in_keeper)->public.object) : NULL;
    tr_unlock(&tables->mutex);
    if (!table) return;
    clean_up(table, reason);
  }
}

void tr_pull_tables_close(tr_pull_tables_t *tables, tr_status_t reason) {
  tr_lock(&tables->mutex);
  tables->is_closed = true;
  tr_unlock(&tables->mutex);
  tr_table_sweep(&tables->by_step, &tables->mutex, retain_entry, clean_up, reason);
}

// The table is forgotten at once, so a step that starts just then gets a new one.
static void *take_if_expired(tr_entry_t *entry, void *max_sweeps) {
  table_t *table = TR_CONTAINER_OF(entry, table_t, entry);
  if (table->has_started || table->unstarted_sweeps <= *(int *)max_sweeps || !tr_try_retain(&table->public.object))
    return NULL;
  forget_locked(table);
  return table;
}

static void expire(void *item, TR_UNUSED void *context) {
  table_t *table = item;
  tr_cancel_fire(&table->public.failure,
                 tr_error(TR_ABORTED, "step %" PRId64 " has not started on %s within --orphan-timeout, or is over",
                          (int64_t)table->entry.hash, table->tables->task_name));
  tr_release(&table->public.object);
}

void tr_pull_tables_expire(tr_pull_tables_t *tables, int max_sweeps) {
  tr_lock(&tables->mutex);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&tables->by_step, entry));) {
    table_t *table = TR_CONTAINER_OF(entry, table_t, entry);
    table->unstarted_sweeps += !table->has_started;
  }
  tr_unlock(&tables->mutex);
  tr_table_sweep(&tables->by_step, &tables->mutex, take_if_expired, expire, &max_sweeps);
}
