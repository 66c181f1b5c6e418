#include "services/eager/function_cache.h"

static tr_eager_function_t *function_of(tr_entry_t *entry) {
  return entry ? TR_CONTAINER_OF(entry, tr_eager_function_t, cache_entry) : NULL;
}

void tr_function_cache_init(tr_function_cache_t *cache) {
  *cache = (tr_function_cache_t){0};
  tr_list_init(&cache->lru);
}

void tr_function_cache_deinit(tr_function_cache_t *cache) { tr_table_deinit(&cache->by_key); }

void tr_function_cache_set_view(tr_function_cache_t *cache, const tr_context_view_t *view) {
  tr_lock(&cache->mutex);
  cache->view = view;
  tr_unlock(&cache->mutex);
}

static bool is_current_locked(const tr_function_cache_t *cache, const tr_eager_function_t *function) {
  return cache->view && tr_eager_function_suits(function, cache->view);
}

static tr_eager_function_t *find_locked(const tr_function_cache_t *cache, tr_str_t key, uint64_t hash) {
  tr_entry_t *entry = tr_table_find(&cache->by_key, hash);
  while (entry && !tr_str_equal(function_of(entry)->key, key)) entry = tr_table_find_next(entry);
  return function_of(entry);
}

tr_eager_function_t *tr_function_cache_find(tr_function_cache_t *cache, const tr_context_view_t *view, tr_str_t key) {
  uint64_t hash = tr_str_hash(key);
  tr_lock(&cache->mutex);
  tr_eager_function_t *function = find_locked(cache, key, hash);
  if (function && !tr_eager_function_suits(function, view)) function = NULL;
  tr_retain((tr_object_t *)function);
  if (function && tr_list_unlink(&function->lru_link)) tr_list_prepend(&cache->lru, &function->lru_link);
  tr_unlock(&cache->mutex);
  return function;
}

// Returns the function with the cache's reference to it, or NULL if it was not in the cache.
static tr_eager_function_t *take_locked(tr_function_cache_t *cache, tr_eager_function_t *function) {
  if (!function || find_locked(cache, function->key, function->cache_entry.hash) != function) return NULL;
  cache->lru_count -= tr_list_unlink(&function->lru_link);
  tr_table_remove(&cache->by_key, &function->cache_entry);
  return function;
}

// Returns the function that was replaced or evicted, with the cache's reference to it, or NULL.
static tr_eager_function_t *insert_locked(tr_function_cache_t *cache, tr_eager_function_t *function,
                                          tr_eager_function_t *outdated, uint64_t hash) {
  tr_eager_function_t *dropped = take_locked(cache, outdated);
  tr_retain(&function->object);
  tr_table_insert(&cache->by_key, &function->cache_entry, hash);
  if (function->holds_state) return dropped;
  tr_list_prepend(&cache->lru, &function->lru_link);
  if (++cache->lru_count <= TR_MAX_CACHED_FUNCTIONS || dropped) return dropped;
  return take_locked(cache, TR_CONTAINER_OF(cache->lru.previous, tr_eager_function_t, lru_link));
}

void tr_function_cache_add(tr_function_cache_t *cache, tr_eager_function_t **function) {
  tr_eager_function_t *fresh = *function;
  uint64_t hash = tr_str_hash(fresh->key);
  tr_eager_function_t *dropped = NULL;
  tr_lock(&cache->mutex);
  tr_eager_function_t *present = find_locked(cache, fresh->key, hash);
  if (present && tr_eager_function_suits(present, fresh->view)) {
    *function = (tr_eager_function_t *)tr_retain(&present->object);
    dropped = fresh;
  } else if (is_current_locked(cache, fresh)) {
    dropped = insert_locked(cache, fresh, present, hash);
  }
  tr_unlock(&cache->mutex);
  tr_release((tr_object_t *)dropped);
}

void tr_function_cache_drop(tr_function_cache_t *cache, tr_eager_function_t *function) {
  tr_lock(&cache->mutex);
  function = take_locked(cache, function);
  tr_unlock(&cache->mutex);
  tr_release((tr_object_t *)function);
}

// Drops the outdated functions and, unless `serial` is zero, the instantiations of that definition.
static void sweep(tr_function_cache_t *cache, uint64_t serial) {
  tr_entry_t *dropped = NULL;
  tr_lock(&cache->mutex);
  for (tr_entry_t *entry = tr_table_next(&cache->by_key, NULL), *next; entry; entry = next) {
    next = tr_table_next(&cache->by_key, entry);
    tr_eager_function_t *function = function_of(entry);
    if (is_current_locked(cache, function) && (!serial || function->serial != serial)) continue;
    take_locked(cache, function);
    entry->next = dropped;
    dropped = entry;
  }
  tr_unlock(&cache->mutex);
  for (tr_entry_t *next; dropped; dropped = next) {
    next = dropped->next;
    tr_release(&function_of(dropped)->object);
  }
}

void tr_function_cache_drop_definition(tr_function_cache_t *cache, uint64_t serial) { sweep(cache, serial); }

void tr_function_cache_drop_outdated(tr_function_cache_t *cache) { sweep(cache, 0); }
