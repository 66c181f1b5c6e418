// A context's instantiated functions, by key. Thread-safe.
//
// The cache keeps the functions that were used most recently, and all functions whose kernels hold state. A call that
// is using a function goes on when the cache drops that function.
#pragma once

#include "services/eager/function.h"

// Functions that hold state do not count towards this limit.
enum { TR_MAX_CACHED_FUNCTIONS = 4096 };

// The fields are private.
typedef struct {
  tr_mutex_t mutex;  // Guards the other fields.
  const tr_context_view_t *view;
  tr_table_t by_key;  // It holds a reference to each function.
  tr_list_t lru;      // The functions that may be evicted, the most recently used first.
  int32_t lru_count;
} tr_function_cache_t;

void tr_function_cache_init(tr_function_cache_t *cache);

// The cache must be empty.
void tr_function_cache_deinit(tr_function_cache_t *cache);

// From now on the cache accepts only functions that suit `view`, or none if that is NULL. The caller keeps the view
// alive until the next call. This drops nothing, so the caller may hold a lock.
void tr_function_cache_set_view(tr_function_cache_t *cache, const tr_context_view_t *view);

// Returns a new reference to the function with this key, or NULL if there is none that suits `view`.
tr_eager_function_t *tr_function_cache_find(tr_function_cache_t *cache, const tr_context_view_t *view, tr_str_t key);

// Adds the function. If another call has added one with the same key in the meantime, the reference in `*function` is
// exchanged for a reference to that one, so that both calls share its state.
void tr_function_cache_add(tr_function_cache_t *cache, tr_eager_function_t **function);

// Does nothing if the function is not in the cache.
void tr_function_cache_drop(tr_function_cache_t *cache, tr_eager_function_t *function);

// Drops every instantiation of the definition with this serial number.
void tr_function_cache_drop_definition(tr_function_cache_t *cache, uint64_t serial);

// Drops the functions that do not suit the cache's view. If it has no view, that is all of them.
void tr_function_cache_drop_outdated(tr_function_cache_t *cache);
