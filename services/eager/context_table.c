#include "services/eager/context_table.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "monitor/log.h"

struct tr_context_table {
  const tr_eager_options_t *options;
  tr_eager_metrics_t *metrics;
  int64_t max_contexts;
  tr_mutex_t mutex;  // The mutexes of a context's handles and definitions may be taken under it.

  // Guarded by the mutex:
  tr_table_t by_id;   // It holds a reference to each open context.
  size_t live_count;  // The contexts that have not been freed, including closed ones that are still in use.
  tr_condition_t all_freed;
  bool is_stopping;
};

// A context, and what the table keeps about it.
typedef struct {
  tr_eager_context_t context;
  tr_context_table_t *table;
  tr_entry_t entry;
  int64_t lifetime;               // How long the context may go unused, or TR_NEVER.
  _Atomic int64_t last_use_time;  // Relaxed: it orders nothing.
  tr_timer_t timer;               // It holds no reference. Freeing the context stops it.
  tr_work_t expiry;
} slot_t;

static const tr_env_t *env_of(const tr_context_table_t *table) { return table->options->device->env; }

tr_context_table_t *tr_context_table_create(const tr_eager_options_t *options, tr_eager_metrics_t *metrics,
                                            int64_t max_contexts) {
  tr_context_table_t *table = TR_NEW(tr_context_table_t);
  if (table) *table = (tr_context_table_t){.options = options, .metrics = metrics, .max_contexts = max_contexts};
  return table;
}

static void destroy_slot(tr_object_t *object) {
  slot_t *slot = (slot_t *)object;
  tr_context_table_t *table = slot->table;
  tr_timer_stop(env_of(table)->timers, &slot->timer);
  tr_eager_context_deinit(&slot->context);
  tr_free(slot);
  tr_device_trim_later(table->options->device);
  tr_lock(&table->mutex);
  if (--table->live_count == 0) tr_broadcast(&table->all_freed);
  tr_unlock(&table->mutex);
}

static slot_t *find_locked(const tr_context_table_t *table, uint64_t id) {
  tr_entry_t *entry = tr_table_find(&table->by_id, id);
  return entry ? TR_CONTAINER_OF(entry, slot_t, entry) : NULL;
}

tr_status_t tr_context_table_find(tr_context_table_t *table, uint64_t id, tr_eager_context_t **out_context) {
  tr_lock(&table->mutex);
  slot_t *slot = find_locked(table, id);
  *out_context = (tr_eager_context_t *)tr_retain((tr_object_t *)slot);
  tr_unlock(&table->mutex);
  if (!slot) {
    return tr_error(TR_ABORTED,
                    "%s has no eager context %" PRIu64 ": it was closed or has expired, or the task has restarted",
                    table->options->task->name, id);
  }
  atomic_store_explicit(&slot->last_use_time, tr_now(), memory_order_relaxed);
  return TR_OK;
}

void tr_context_table_close(tr_context_table_t *table, tr_eager_context_t *context, tr_status_t reason) {
  slot_t *slot = TR_CONTAINER_OF(context, slot_t, context);
  tr_lock(&table->mutex);
  bool was_listed = find_locked(table, context->id) == slot;
  if (was_listed) tr_table_remove(&table->by_id, &slot->entry);
  tr_unlock(&table->mutex);
  tr_eager_context_close(context, reason);
  if (was_listed) tr_release(&context->object);
}

// Consumes `reason`.
static void close_all(tr_context_table_t *table, tr_status_t reason) {
  tr_lock(&table->mutex);
  for (size_t left = table->by_id.count; left && table->by_id.count; left--) {
    tr_eager_context_t *context = &TR_CONTAINER_OF(tr_table_next(&table->by_id, NULL), slot_t, entry)->context;
    tr_retain(&context->object);
    tr_unlock(&table->mutex);
    tr_context_table_close(table, context, tr_status_clone(reason));
    tr_release(&context->object);
    tr_lock(&table->mutex);
  }
  tr_unlock(&table->mutex);
  tr_status_free(reason);
}

static void expire(tr_work_t *work) {
  slot_t *slot = TR_CONTAINER_OF(work, slot_t, expiry);
  TR_AUTO_EAGER_CONTEXT *context = &slot->context;
  tr_status_t reason = tr_error(TR_ABORTED, "eager context %" PRIu64 " has expired after %" PRId64 " s without a call",
                                context->id, slot->lifetime / TR_SECOND);
  tr_log(TR_INFO, slot->table->options->task->name, "%s", tr_status_message(reason));
  tr_count(&slot->table->metrics->expiries, 1);
  tr_context_table_close(slot->table, context, reason);
}

// Closing may take long, which a timer's callback must not. So a context expires on a blocking stream.
static void check_age(tr_timer_t *timer) {
  slot_t *slot = TR_CONTAINER_OF(timer, slot_t, timer);
  const tr_env_t *env = env_of(slot->table);
  int64_t idle_time = tr_now() - atomic_load_explicit(&slot->last_use_time, memory_order_relaxed);
  if (tr_cancel_has_fired(&slot->context.closing)) return;
  if (idle_time < slot->lifetime) {
    tr_timer_start(env->timers, timer, tr_deadline_after(slot->lifetime - idle_time, 1), check_age);
  } else if (tr_try_retain(&slot->context.object)) {
    slot->expiry.run = expire;
    tr_streams_submit(env->blocking_streams, &slot->expiry);
  }
}

// A client that believes a task to have restarted creates its context there again, under the old id.
static tr_status_t close_replaced(tr_context_table_t *table, const Tensorflow__Eager__CreateContextRequest *request) {
  if (request->clear_existing_contexts)
    close_all(table, tr_error(TR_ABORTED, "a new client has cleared the eager contexts"));
  TR_AUTO_EAGER_CONTEXT *former = NULL;
  tr_status_free(tr_context_table_find(table, request->context_id, &former));
  if (!former) return TR_OK;
  uint64_t view_id = tr_eager_context_view_id(former);
  TR_REQUIRE(request->context_view_id >= view_id,
             "eager context %" PRIu64 " exists already, with the later view %" PRIu64, request->context_id, view_id);
  tr_context_table_close(table, former, tr_error(TR_ABORTED, "the eager context has been made again"));
  return TR_OK;
}

static slot_t *create_slot(tr_context_table_t *table, int64_t keep_alive_secs) {
  static const tr_class_t type = {"eager context", destroy_slot};
  slot_t *slot = TR_NEW(slot_t);
  if (!slot) return NULL;
  tr_object_init(&slot->context.object, &type);
  slot->table = table;
  if (keep_alive_secs <= 0 || __builtin_mul_overflow(keep_alive_secs, TR_SECOND, &slot->lifetime))
    slot->lifetime = TR_NEVER;
  slot->last_use_time = tr_now();
  tr_lock(&table->mutex);
  table->live_count++;
  tr_unlock(&table->mutex);
  return slot;
}

static tr_status_t insert_locked(tr_context_table_t *table, slot_t *slot) {
  uint64_t id = slot->context.id;
  const char *task = table->options->task->name;
  if (table->is_stopping) return tr_error(TR_UNAVAILABLE, "%s is stopping", task);
  if (find_locked(table, id)) return tr_error(TR_ABORTED, "eager context %" PRIu64 " is being made twice at once", id);
  if ((int64_t)table->by_id.count >= table->max_contexts) {
    return tr_error(TR_RESOURCE_EXHAUSTED, "%s has %zu eager contexts open, which is its limit (--max-sessions)", task,
                    table->by_id.count);
  }
  tr_retain(&slot->context.object);
  tr_table_insert(&table->by_id, &slot->entry, id);
  return TR_OK;
}

tr_status_t tr_context_table_open(tr_context_table_t *table, const Tensorflow__Eager__CreateContextRequest *request,
                                  tr_eager_context_t **out_context) {
  *out_context = NULL;
  TR_TRY(close_replaced(table, request));
  slot_t *slot = create_slot(table, request->keep_alive_secs);
  if (!slot) return tr_out_of_memory();
  *out_context = &slot->context;
  tr_status_t status = tr_eager_context_init(&slot->context, table->options, table->metrics, request);
  tr_lock(&table->mutex);
  if (!status) status = insert_locked(table, slot);
  tr_unlock(&table->mutex);
  if (status) {
    tr_eager_context_close(&slot->context, tr_status_clone(status));
  } else if (slot->lifetime != TR_NEVER) {
    tr_timer_start(env_of(table)->timers, &slot->timer, tr_deadline_after(slot->lifetime, 1), check_age);
  }
  return status;
}

tr_context_totals_t tr_context_table_totals(tr_context_table_t *table) {
  tr_lock(&table->mutex);
  tr_context_totals_t totals = {.context_count = table->by_id.count};
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&table->by_id, entry));) {
    tr_eager_context_t *context = &TR_CONTAINER_OF(entry, slot_t, entry)->context;
    totals.handle_count += tr_handles_count(context->handles);
    totals.definition_count += tr_definitions_count(&context->definitions);
  }
  tr_unlock(&table->mutex);
  return totals;
}

void tr_context_table_stop(tr_context_table_t *table) {
  tr_lock(&table->mutex);
  table->is_stopping = true;
  tr_unlock(&table->mutex);
  close_all(table, tr_error(TR_UNAVAILABLE, "%s is stopping", table->options->task->name));
}

void tr_context_table_drain(tr_context_table_t *table) {
  tr_lock(&table->mutex);
  while (table->live_count) tr_wait(&table->all_freed, &table->mutex);
  tr_unlock(&table->mutex);
}

void tr_context_table_destroy(tr_context_table_t *table) {
  if (!table) return;
  tr_table_deinit(&table->by_id);
  tr_free(table);
}
