// A hash map from rows of keys to rows of values, with open addressing. Not thread-safe.
//
// Jobs' checkpoints record which bucket each key is in, so the hash and the order of probing are a stored format.
#pragma once

#include "executor/kernel.h"

typedef struct {
  tr_dtype_t key_dtype;  // An int32, an int64 or a string.
  tr_dtype_t value_dtype;
  int64_t key_size;  // These two count elements.
  int64_t value_size;
  float max_load;  // Below 1.
  // Puts keys where TensorFlow's dense tables look for them, since their checkpoints hold the buckets themselves.
  bool is_dense;
} tr_bucket_layout_t;

enum { TR_VACANT_BUCKET, TR_DELETED_BUCKET, TR_FULL_BUCKET = 0x80 };

// Start from `{.layout = ...}`.
typedef struct {
  tr_bucket_layout_t layout;
  tr_tensor_t keys;
  tr_tensor_t values;
  tr_tensor_t states;  // A byte for each bucket. A full one has some bits of its key's hash too.
  int64_t capacity;    // Zero or a power of two.
  int64_t count;
  int64_t deleted_count;
} tr_buckets_t;

void tr_buckets_deinit(tr_buckets_t *buckets);
#define TR_AUTO_BUCKETS TR_CLEANUP(tr_buckets_deinit) tr_buckets_t

static inline void tr_buckets_swap(tr_buckets_t *a, tr_buckets_t *b) {
  tr_buckets_t former = *a;
  *a = *b;
  *b = former;
}

// Whether `more` insertions fit without a rehash.
bool tr_buckets_have_room(const tr_buckets_t *buckets, int64_t more);

// Makes room for `more` insertions, in at least `least_capacity` buckets.
tr_status_t tr_buckets_reserve(tr_buckets_t *buckets, tr_memory_t *memory, int64_t more, int64_t least_capacity);

static inline bool tr_bucket_is_full(const tr_buckets_t *buckets, int64_t bucket) {
  return ((const uint8_t *)tr_tensor_data(&buckets->states))[bucket] >= TR_FULL_BUCKET;
}

// The elements of row `row`, in a tensor whose rows have `size` of them.
static inline void *tr_row_data(const tr_tensor_t *tensor, int64_t row, int64_t size) {
  return (char *)tr_tensor_data(tensor) + (size_t)(row * size) * tr_dtype_size(tensor->dtype);
}

// Whether two runs of elements are the same. Strings are compared by their bytes, and other objects by address.
bool tr_elements_equal(tr_dtype_t dtype, const void *a, const void *b, int64_t count);

// The bucket that has the key, or -1.
int64_t tr_buckets_locate(const tr_buckets_t *buckets, const void *key);

// The key's value, or NULL.
const void *tr_buckets_find(const tr_buckets_t *buckets, const void *key);

// Adds or replaces. There must be room.
void tr_buckets_put(tr_buckets_t *buckets, const void *key, const void *value);

void tr_buckets_remove(tr_buckets_t *buckets, const void *key);
