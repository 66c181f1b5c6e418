// The lookup table resource, in all its kinds.
#pragma once

#include "executor/locking.h"
#include "kernels/common/arguments.h"
#include "kernels/common/named_resource.h"
#include "kernels/tables/buckets.h"

typedef enum {
  TR_STATIC_TABLE,   // It is initialized once, and then only read.
  TR_MUTABLE_TABLE,  // Its values are scalars or vectors.
  TR_DENSE_TABLE,    // Its keys may be vectors too. It exports all its buckets, and marks those not in use by two keys.
} tr_table_kind_t;

// How far a restore has come (kernels/tables/snapshot.h).
typedef struct {
  tr_buckets_t buckets;
  int part;
  int64_t position;  // The next element of that part.
  int64_t bucket;    // No earlier bucket takes that element.
} tr_table_restoration_t;

typedef struct {
  tr_object_t object;
  tr_table_kind_t kind;
  tr_bucket_layout_t layout;
  tr_dims_t value_shape;
  tr_tensor_t empty_key;  // These two are set only in a dense table. The first has the shape of a key.
  tr_tensor_t deleted_key;

  // Guards the buckets of a table that can change. A static table's are set once, under the lock's mutex and before
  // `is_initialized`, and are then read without a lock.
  tr_group_lock_t lock;
  tr_buckets_t buckets;
  atomic_bool is_initialized;
  tr_object_t *snapshots;              // The newest of those that may share the buckets, or NULL. The lock guards it.
  tr_table_restoration_t restoration;  // The lock guards it.
} tr_lookup_table_t;

extern const tr_class_t tr_lookup_table_class;

// Finds the table of the first input, and checks its dtypes. TR_NO_DTYPE accepts any.
tr_status_t tr_call_find_table(const tr_call_t *call, tr_dtype_t key_dtype, tr_dtype_t value_dtype,
                               tr_lookup_table_t **out_table);

// Whether `key` is a dense table's empty key or deleted key.
bool tr_table_is_marker(const tr_lookup_table_t *table, const void *key);

// Adds an entry to buckets that are to initialize a static table. FAILED_PRECONDITION if the key has another value.
tr_status_t tr_table_add_initial(tr_buckets_t *buckets, const tr_tensor_t *keys, const tr_tensor_t *values,
                                 int64_t index);

// Swaps a static table's buckets with `buckets`, unless it is initialized already. It must then have as many entries as
// `buckets`.
tr_status_t tr_table_initialize(tr_lookup_table_t *table, tr_buckets_t *buckets);
