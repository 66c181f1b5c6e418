// The elements that queues, barriers and staging areas hold, and a sequence of them. Not thread-safe.
#pragma once

#include "base/table.h"
#include "device/state.h"
#include "kernels/common/components.h"
#include "tensor/storage.h"

typedef struct tr_tuple {
  struct tr_tuple *next;  // In a chain of tuples that have been taken.
  tr_entry_t entry;       // For an owner that keeps tuples in a table.
  int64_t key;            // What a heap or a sorted sequence orders by.
  tr_memory_t *memory;
  size_t charged_size;
  int count;
  tr_tensor_t items[];
} tr_tuple_t;

// The items start empty. NULL if there is no memory.
tr_tuple_t *tr_tuple_create(tr_memory_t *memory, int count);
void tr_tuple_destroy(tr_tuple_t *tuple);

#define TR_AUTO_TUPLE TR_CLEANUP(tr_tuple_destroy_indirect) tr_tuple_t
static inline void tr_tuple_destroy_indirect(tr_tuple_t **tuple) { tr_tuple_destroy(*tuple); }

// Call when the items are set: counts against the budget all that their buffers do not, such as small tensors and
// the bytes of strings.
tr_status_t tr_tuple_charge(tr_tuple_t *tuple);

// Makes a charged tuple that shares `count` values, or the given row of each unless `row` is negative.
tr_status_t tr_tuple_of(tr_memory_t *memory, const tr_tensor_t *values, int count, int64_t row, tr_tuple_t **out_tuple);

int tr_tuple_count_set(const tr_tuple_t *tuple);

// Consumes `tuple`.
void tr_tuple_unpack(tr_tuple_t *tuple, tr_tensor_t *out_items);

// Saves `*tuple`, or sets it to a restored one. Restoring checks the items that are set against `components`, unless
// that is NULL, and leaves `*tuple` NULL if it fails.
void tr_tuple_transfer(tr_tuple_t **tuple, const tr_components_t *components, tr_state_t *state);

// A ring that owns its tuples. Start from a zeroed one.
typedef struct {
  tr_storage_t storage;
  int64_t head;
  int64_t count;
} tr_tuples_t;

// Destroys the tuples, and leaves the ring empty and usable.
void tr_tuples_clear(tr_tuples_t *tuples);

static inline tr_tuple_t **tr_tuples_at(const tr_tuples_t *tuples, int64_t index) {
  return (tr_tuple_t **)tuples->storage.items + ((tuples->head + index) & (tuples->storage.capacity - 1));
}

// Takes over `*tuple` and clears the pointer, unless it fails. These two shift the tuples on the shorter side.
tr_status_t tr_tuples_insert(tr_tuples_t *tuples, int64_t index, tr_tuple_t **tuple);
tr_tuple_t *tr_tuples_remove(tr_tuples_t *tuples, int64_t index);

// Saves the ring, or replaces its tuples. With `components`, all items of a restored tuple must be set and fit them.
void tr_tuples_transfer(tr_tuples_t *tuples, const tr_components_t *components, tr_state_t *state);

// For a ring that is kept as a heap, with the least key first. The first is like tr_tuples_insert.
tr_status_t tr_tuples_push_heap(tr_tuples_t *tuples, tr_tuple_t **tuple);
tr_tuple_t *tr_tuples_pop_heap(tr_tuples_t *tuples);

// For a ring that is sorted by key: the tuple with `key`, or NULL, and the index at which it belongs.
tr_tuple_t *tr_tuples_search(const tr_tuples_t *tuples, int64_t key, int64_t *out_index);

// Making a batch has two halves, so that all that can fail happens before any tuple is taken. This one allocates
// the call's outputs for `count` tuples. Padded dimensions fit the first `count` of the ring.
tr_status_t tr_tuples_allocate_batch(tr_call_t *call, const tr_components_t *components, const tr_tuples_t *tuples,
                                     int64_t count);

// Consumes a chain of that many tuples, and copies them into the outputs.
void tr_tuples_fill_batch(tr_call_t *call, tr_tuple_t *chain);
