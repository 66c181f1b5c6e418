// Feature crosses: for each row, every way to pick one feature from each column, joined as text or as a hash.
#pragma once

#include "kernels/sparse/sparse.h"

typedef struct {
  tr_dtype_t dtype;    // TR_STRING joins texts, and TR_INT64 joins hashes.
  tr_str_t separator;  // For texts. The rest is for hashes.
  int64_t buckets;     // The hash is taken modulo this, if it is positive.
  bool has_key;        // Whether the hash starts from `key`, or from the first feature's.
  uint64_t key;
  const uint64_t *salt;  // If set, two words with which each feature goes through SipHash.
} tr_cross_spec_t;

// The spec of an op that has the attrs `num_buckets` and `hash_key`.
tr_cross_spec_t tr_cross_spec_of(const tr_node_t *node, const char *dtype_attr);

// Start from one that has only the first two fields.
typedef struct {
  const tr_call_t *call;
  tr_cross_spec_t spec;
  struct tr_cross_column *columns;
  int column_count;
} tr_cross_t;

void tr_cross_deinit(tr_cross_t *cross);
#define TR_AUTO_CROSS TR_CLEANUP(tr_cross_deinit) tr_cross_t

// Adds a column of int64 or string features, with valid int64 row splits. An integer is its own hash, unless
// `hashes_ints` is set or the spec has a salt.
tr_status_t tr_cross_add(tr_cross_t *cross, const tr_tensor_t *features, const tr_tensor_t *splits, bool hashes_ints);

// The three parts lie `stride` tensors apart.
tr_status_t tr_cross_add_sparse(tr_cross_t *cross, const tr_tensor_t *parts, ptrdiff_t stride);
tr_status_t tr_cross_add_dense(tr_cross_t *cross, const tr_tensor_t *matrix);

// Gives the crosses of all rows as one vector, and its int64 row splits.
tr_status_t tr_cross_finish(const tr_cross_t *cross, tr_tensor_t *out_values, tr_tensor_t *out_splits);

double tr_cross_work(const tr_call_t *call);
