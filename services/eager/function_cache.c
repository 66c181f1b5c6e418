#include "services/eager/function_cache.h"

#include "base/alloc.h"

static void destroy(tr_object_t *object) {
  tr_routine_t *routine = (tr_routine_t *)object;
  tr_release((tr_object_t *)routine->partition);
  tr_functions_close(routine->functions);
  if (routine->session)
    tr_master_close_session(routine->master, routine->session, tr_error(TR_CANCELLED, "the function has been dropped"));
  tr_prepared_graph_release(&routine->program);
  tr_session_release(&routine->session);
  tr_release(&routine->view->object);
  tr_arena_deinit(&routine->arena);
  tr_free(routine);
}

tr_routine_t *tr_routine_create(const tr_eager_call_t *call) {
  static const tr_class_t type = {"routine", destroy};
  tr_routine_t *routine = tr_alloc_array(1, sizeof *routine + call->key.size);
  if (!routine) return NULL;
  tr_object_init(&routine->object, &type);
  routine->key = (tr_str_t){memcpy(routine + 1, call->key.data, call->key.size), call->key.size};
  routine->serial = call->serial;
  routine->master = call->context->eager->options.master;
  routine->view = (tr_view_t *)tr_retain(&call->view->object);
  return routine;
}

// A new view means that a task has restarted or moved. That matters to the routines that reach other tasks.
static bool suits(const tr_routine_t *routine, const tr_view_t *view) {
  return routine->view == view || (routine->partition && routine->view->session == view->session);
}

static tr_routine_t *find_locked(const tr_eager_context_t *context, tr_str_t key, uint64_t hash) {
  tr_entry_t *entry = tr_table_find(&context->routines, hash);
  while (entry && !tr_str_equal(TR_CONTAINER_OF(entry, tr_routine_t, entry)->key, key))
    entry = tr_table_find_next(entry);
  return entry ? TR_CONTAINER_OF(entry, tr_routine_t, entry) : NULL;
}

tr_routine_t *tr_routine_find(tr_eager_context_t *context, const tr_view_t *view, tr_str_t key) {
  uint64_t hash = tr_str_hash(key);
  tr_lock(&context->mutex);
  tr_routine_t *routine = find_locked(context, key, hash);
  if (routine && !suits(routine, view)) routine = NULL;
  tr_retain((tr_object_t *)routine);
  if (routine && tr_list_unlink(&routine->place_by_use))
    tr_list_prepend(&context->routines_by_use, &routine->place_by_use);
  tr_unlock(&context->mutex);
  return routine;
}

// Returns the routine, with the context's reference, if it was in the context.
static tr_routine_t *take_locked(tr_eager_context_t *context, tr_routine_t *routine) {
  if (!routine || find_locked(context, routine->key, routine->entry.hash) != routine) return NULL;
  context->droppable_count -= tr_list_unlink(&routine->place_by_use);
  tr_table_remove(&context->routines, &routine->entry);
  return routine;
}

// Returns a routine that has made way for it, if any, with the context's reference.
static tr_routine_t *insert_locked(tr_eager_context_t *context, tr_routine_t *routine, tr_routine_t *outdated,
                                   uint64_t hash) {
  tr_routine_t *dropped = take_locked(context, outdated);
  tr_retain(&routine->object);
  tr_table_insert(&context->routines, &routine->entry, hash);
  if (routine->holds_state) return dropped;
  tr_list_prepend(&context->routines_by_use, &routine->place_by_use);
  if (++context->droppable_count <= TR_MAX_ROUTINES || dropped) return dropped;
  return take_locked(context, TR_CONTAINER_OF(context->routines_by_use.previous, tr_routine_t, place_by_use));
}

void tr_routine_add(tr_eager_context_t *context, tr_routine_t **routine) {
  tr_routine_t *fresh = *routine;
  uint64_t hash = tr_str_hash(fresh->key);
  tr_routine_t *dropped = NULL;
  tr_lock(&context->mutex);
  tr_routine_t *present = find_locked(context, fresh->key, hash);
  if (present && suits(present, fresh->view)) {
    *routine = (tr_routine_t *)tr_retain(&present->object);
    dropped = fresh;
  } else if (!context->is_closed && suits(fresh, context->view)) {
    dropped = insert_locked(context, fresh, present, hash);
  }
  tr_unlock(&context->mutex);
  tr_release((tr_object_t *)dropped);
}

void tr_routine_drop(tr_eager_context_t *context, tr_routine_t *routine) {
  tr_lock(&context->mutex);
  routine = take_locked(context, routine);
  tr_unlock(&context->mutex);
  tr_release((tr_object_t *)routine);
}

// Drops those of one function, unless `serial` is zero, and those that can no longer be used.
static void sweep(tr_eager_context_t *context, uint64_t serial) {
  tr_entry_t *dropped = NULL;
  tr_lock(&context->mutex);
  for (tr_entry_t *entry = tr_table_next(&context->routines, NULL), *next; entry; entry = next) {
    next = tr_table_next(&context->routines, entry);
    tr_routine_t *routine = TR_CONTAINER_OF(entry, tr_routine_t, entry);
    if (!context->is_closed && suits(routine, context->view) && (!serial || routine->serial != serial)) continue;
    take_locked(context, routine);
    routine->entry.next = dropped;
    dropped = &routine->entry;
  }
  tr_unlock(&context->mutex);
  for (tr_entry_t *next; dropped; dropped = next) {
    next = dropped->next;
    tr_release(&TR_CONTAINER_OF(dropped, tr_routine_t, entry)->object);
  }
}

void tr_routines_drop_function(tr_eager_context_t *context, uint64_t serial) { sweep(context, serial); }
void tr_routines_drop_outdated(tr_eager_context_t *context) { sweep(context, 0); }
