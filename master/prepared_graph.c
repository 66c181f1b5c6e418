#include "master/prepared_graph.h"

#include "base/alloc.h"
#include "master/preparation.h"
#include "master/prepared_graph_internal.h"

struct tr_prepared_graph {
  tr_object_t object;
  tr_arena_t arena;
  tr_preparation_t preparation;
  tr_prepared_graph_waiter_t *creator;

  tr_mutex_t mutex;  // Guards the fields below it, until `has_ended` is set.
  bool has_ended;
  tr_status_t failure;
  tr_list_t waiters;
};

static void destroy(tr_object_t *object) {
  tr_prepared_graph_t *prepared = (tr_prepared_graph_t *)object;
  tr_preparation_deinit(&prepared->preparation);
  tr_status_free(prepared->failure);
  tr_arena_deinit(&prepared->arena);
  tr_session_release(&prepared->preparation.session);
  tr_free(prepared);
}

static void copy_names(tr_arena_t *arena, tr_names_t *names) {
  const char **items = TR_ARENA_NEW(arena, const char *, names->count);
  for (int32_t i = 0; i < names->count; i++) items[i] = tr_arena_strdup(arena, tr_str(names->items[i]));
  names->items = items;
}

static tr_status_t copy_signature(void *context) {
  tr_prepared_graph_t *prepared = context;
  tr_signature_t *signature = &prepared->preparation.spec.signature;
  copy_names(&prepared->arena, &signature->feeds);
  copy_names(&prepared->arena, &signature->fetches);
  copy_names(&prepared->arena, &signature->targets);
  copy_names(&prepared->arena, &signature->connections);
  if (signature->handle_tasks)
    signature->handle_tasks =
        tr_arena_copy(&prepared->arena, signature->handle_tasks, (size_t)signature->feeds.count * sizeof(int32_t));
  return TR_OK;
}

static void on_prepared(tr_preparation_t *preparation, tr_status_t status) {
  TR_AUTO_PREPARED_GRAPH *prepared = TR_CONTAINER_OF(preparation, tr_prepared_graph_t, preparation);
  prepared->creator->ready(prepared->creator, tr_status_clone(status));
  tr_lock(&prepared->mutex);
  prepared->failure = status;
  prepared->has_ended = true;
  tr_unlock(&prepared->mutex);
  for (tr_list_t *link; (link = tr_list_pop(&prepared->waiters));) {  // Nobody adds to the list any more.
    tr_prepared_graph_waiter_t *waiter = TR_CONTAINER_OF(link, tr_prepared_graph_waiter_t, link);
    waiter->ready(waiter, tr_status_clone(status));
  }
}

tr_status_t tr_prepared_graph_create(tr_fan_outs_t *fan_outs, tr_session_t *session, uint64_t id,
                                     const tr_prepared_graph_spec_t *spec, tr_prepared_graph_t **out_prepared) {
  static const tr_class_t type = {"prepared graph", destroy};
  tr_prepared_graph_t *prepared = *out_prepared = TR_NEW(tr_prepared_graph_t);
  if (!prepared) return tr_out_of_memory();
  tr_object_init(&prepared->object, &type);
  tr_list_init(&prepared->waiters);
  prepared->preparation = (tr_preparation_t){.fan_outs = fan_outs,
                                             .session = tr_session_retain(session),
                                             .id = id,
                                             .spec = *spec,
                                             .arena = &prepared->arena,
                                             .done = on_prepared};
  return tr_arena_guard(&prepared->arena, copy_signature, prepared);
}

void tr_prepared_graph_start(tr_prepared_graph_t *prepared, tr_prepared_graph_waiter_t *creator) {
  prepared->creator = creator;
  tr_prepared_graph_retain(prepared);  // Released by on_prepared.
  tr_preparation_start(&prepared->preparation);
}

void tr_prepared_graph_await(tr_prepared_graph_t *prepared, tr_prepared_graph_waiter_t *waiter) {
  tr_lock(&prepared->mutex);
  bool has_ended = prepared->has_ended;
  if (!has_ended) tr_list_append(&prepared->waiters, &waiter->link);
  tr_unlock(&prepared->mutex);
  if (has_ended) waiter->ready(waiter, tr_status_clone(prepared->failure));
}

uint64_t tr_prepared_graph_id(const tr_prepared_graph_t *prepared) { return prepared->preparation.id; }

tr_session_t *tr_prepared_graph_session(const tr_prepared_graph_t *prepared) { return prepared->preparation.session; }

const tr_prepared_graph_spec_t *tr_prepared_graph_spec(const tr_prepared_graph_t *prepared) {
  return &prepared->preparation.spec;
}

const tr_partitioned_graph_t *tr_prepared_graph_result(const tr_prepared_graph_t *prepared) {
  return &prepared->preparation.result;
}

bool tr_prepared_graph_may_keep_feeds(tr_prepared_graph_t *prepared) {
  tr_lock(&prepared->mutex);
  bool has_ended = prepared->has_ended;
  tr_unlock(&prepared->mutex);
  return !has_ended || prepared->preparation.result.may_keep_feeds;
}

void tr_prepared_graph_describe_wait(const tr_prepared_graph_t *prepared, tr_buf_t *text) {
  tr_preparation_describe_wait(&prepared->preparation, text);
}
