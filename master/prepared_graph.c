#include "master/prepared_graph.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "master/stock.h"

static void destroy(tr_object_t *object) {
  tr_prepared_graph_t *program = (tr_prepared_graph_t *)object;
  tr_master_t *master = program->session->master;
  tr_lock(&master->mutex);
  bool goes_with_session = program->session->is_closed;
  tr_unlock(&master->mutex);
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_RELEASE_PARTITION;
  request.release_partition = program->id;
  for (const tr_share_t *share = program->shares.items; share < program->shares.items + program->shares.count;
       share++) {
    if (share->stock) {
      tr_stock_release_share(program->session, share, !goes_with_session);
    } else if (!goes_with_session) {
      tr_master_tell(master, tr_cluster_view_task(&program->session->roster, share->task)->address, &request);
    }
  }
  tr_status_free(program->failure);
  tr_buf_deinit(&program->partition_graphs);
  tr_arena_deinit(&program->arena);
  tr_session_release(&program->session);
  tr_free(program);
}

static void append_names(tr_buf_t *key, tr_names_t names) {
  tr_buf_append(key, &names.count, sizeof names.count);
  for (int32_t i = 0; i < names.count; i++) tr_buf_append(key, names.items[i], strlen(names.items[i]) + 1);
}

static void write_key(const tr_prepared_graph_spec_t *spec, tr_buf_t *key) {
  append_names(key, spec->signature.feeds);
  append_names(key, spec->signature.fetches);
  append_names(key, spec->signature.targets);
  tr_buf_append(key, (const bool[]){spec->is_partial, spec->keeps_graphs}, 2 * sizeof(bool));
}

static void copy_names(tr_arena_t *arena, tr_names_t *names) {
  const char **items = TR_ARENA_NEW(arena, const char *, names->count);
  for (int32_t i = 0; i < names->count; i++) items[i] = tr_arena_strdup(arena, tr_str(names->items[i]));
  names->items = items;
}

static tr_status_t take_copies(void *context) {
  tr_prepared_graph_t *program = context;
  tr_signature_t *signature = &program->spec.signature;
  copy_names(&program->arena, &signature->feeds);
  copy_names(&program->arena, &signature->fetches);
  copy_names(&program->arena, &signature->targets);
  copy_names(&program->arena, &signature->connections);
  program->key.data = tr_arena_copy(&program->arena, program->key.data, program->key.size);
  program->feed_dtypes = TR_ARENA_NEW(&program->arena, tr_dtype_t, signature->feeds.count);
  return TR_OK;
}

static void prepare(tr_work_t *work) {
  tr_prepared_graph_prepare(TR_CONTAINER_OF(work, tr_prepared_graph_t, preparation));
}

// Even if this fails, `*out_program` may be a reference for the caller to release.
static tr_status_t add_locked(tr_session_t *session, const tr_prepared_graph_spec_t *spec, tr_str_t key,
                              tr_table_t *table, uint64_t hash, tr_prepared_graph_t **out_program) {
  static const tr_class_t type = {"program", destroy};
  if (session->is_closed) return tr_error(TR_CANCELLED, "the session has been closed");
  tr_prepared_graph_t *program = *out_program = TR_NEW(tr_prepared_graph_t);
  if (!program) return tr_out_of_memory();
  tr_object_init(&program->object, &type);
  program->session = (tr_session_t *)tr_retain(&session->object);
  program->id = tr_master_new_id_locked(session->master);
  program->spec = *spec;
  program->key = key;
  tr_list_init(&program->waiters);
  TR_TRY(tr_arena_guard(&program->arena, take_copies, program));
  program->table = table;
  tr_table_insert(table, &program->entry, hash);
  tr_retain(&program->object);  // For the table,
  tr_retain(&program->object);  // and for the preparation.
  program->preparation.run = prepare;
  tr_streams_submit(session->master->options.device->env->blocking_streams, &program->preparation);
  return TR_OK;
}

static tr_prepared_graph_t *retain_entry(tr_entry_t *entry) {
  return entry ? (tr_prepared_graph_t *)tr_retain(&TR_CONTAINER_OF(entry, tr_prepared_graph_t, entry)->object) : NULL;
}

tr_status_t tr_prepared_graph_find_or_create(tr_session_t *session, const tr_prepared_graph_spec_t *spec,
                                             tr_prepared_graph_t **out_program) {
  *out_program = NULL;
  TR_AUTO_BUF storage = {0};
  write_key(spec, &storage);
  TR_TRY(tr_buf_status(&storage));
  tr_str_t key = tr_buf_str(&storage);
  uint64_t hash = tr_str_hash(key);
  tr_lock(&session->master->mutex);
  tr_entry_t *entry = tr_table_find(&session->programs, hash);
  while (entry && !tr_str_equal(TR_CONTAINER_OF(entry, tr_prepared_graph_t, entry)->key, key))
    entry = tr_table_find_next(entry);
  *out_program = retain_entry(entry);
  tr_status_t status = entry ? TR_OK : add_locked(session, spec, key, &session->programs, hash, out_program);
  tr_unlock(&session->master->mutex);
  return status;
}

tr_status_t tr_callable_create(tr_session_t *session, const tr_prepared_graph_spec_t *spec,
                               const Tensorflow__RunOptions *options, tr_prepared_graph_t **out_program) {
  *out_program = NULL;
  tr_lock(&session->master->mutex);
  tr_status_t status =
      add_locked(session, spec, tr_str(""), &session->callables, (uint64_t)session->next_callable++, out_program);
  if (!status && options) {
    (*out_program)->options.trace_level = options->trace_level;
    (*out_program)->options.timeout_in_ms = options->timeout_in_ms;
  }
  tr_unlock(&session->master->mutex);
  return status;
}

tr_status_t tr_callable_find(tr_session_t *session, int64_t handle, tr_prepared_graph_t **out_program) {
  tr_lock(&session->master->mutex);
  *out_program = retain_entry(tr_table_find(&session->callables, (uint64_t)handle));
  tr_unlock(&session->master->mutex);
  return *out_program ? TR_OK : tr_invalid("the session has no callable %" PRId64, handle);
}

void tr_prepared_graph_await(tr_prepared_graph_t *program, tr_prepared_graph_waiter_t *waiter) {
  tr_mutex_t *mutex = &program->session->master->mutex;
  tr_lock(mutex);
  bool is_settled = program->is_settled;
  if (!is_settled) tr_list_append(&program->waiters, &waiter->link);
  tr_unlock(mutex);
  if (is_settled) waiter->ready(waiter, tr_status_clone(program->failure));
}

void tr_prepared_graph_drop(tr_prepared_graph_t *program) {
  tr_mutex_t *mutex = &program->session->master->mutex;
  tr_lock(mutex);
  tr_table_t *table = program->table;
  if (table) tr_table_remove(table, &program->entry);
  program->table = NULL;
  tr_unlock(mutex);
  if (table) tr_release(&program->object);
}

static void drop_table(tr_session_t *session, tr_table_t *table) {
  tr_lock(&session->master->mutex);
  tr_table_t dropped = *table;
  *table = (tr_table_t){0};
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&dropped, entry));)
    TR_CONTAINER_OF(entry, tr_prepared_graph_t, entry)->table = NULL;
  tr_unlock(&session->master->mutex);
  for (tr_entry_t *entry = tr_table_next(&dropped, NULL), *next; entry; entry = next) {
    next = tr_table_next(&dropped, entry);
    tr_release(&TR_CONTAINER_OF(entry, tr_prepared_graph_t, entry)->object);
  }
  tr_table_deinit(&dropped);
}

void tr_prepared_graphs_drop_all(tr_session_t *session) {
  drop_table(session, &session->programs);
  drop_table(session, &session->callables);
}

// A failure is not kept: the graph may grow, or a task may come back.
void tr_prepared_graph_settle(tr_prepared_graph_t *program, tr_status_t status) {
  if (status) tr_prepared_graph_drop(program);
  tr_mutex_t *mutex = &program->session->master->mutex;
  tr_lock(mutex);
  program->failure = status;
  program->is_settled = true;
  tr_unlock(mutex);
  for (tr_list_t *link; (link = tr_list_pop(&program->waiters));) {  // Nobody adds to it any more.
    tr_prepared_graph_waiter_t *waiter = TR_CONTAINER_OF(link, tr_prepared_graph_waiter_t, link);
    waiter->ready(waiter, tr_status_clone(status));
  }
  tr_release(&program->object);
}

const tr_signature_t *tr_prepared_graph_signature(const tr_prepared_graph_t *prepared) {
  return &prepared->spec.signature;
}
