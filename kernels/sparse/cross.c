#include "kernels/sparse/cross.h"

#include <sodium/crypto_shorthash_siphash24.h>
#include <stdio.h>

#include "base/alloc.h"
#include "third_party/farmhash_shim.h"

typedef struct tr_cross_column {
  tr_tensor_t features;  // Texts or hashes, as the spec joins.
  tr_tensor_t splits;
} column_t;

tr_cross_spec_t tr_cross_spec_of(const tr_node_t *node, const char *dtype_attr) {
  return (tr_cross_spec_t){
      .dtype = tr_attr_dtype(node, dtype_attr),
      .separator = tr_str("_X_"),
      .buckets = tr_attr_int(node, "num_buckets"),
      .has_key = true,
      .key = (uint64_t)tr_attr_int(node, "hash_key"),
  };
}

void tr_cross_deinit(tr_cross_t *cross) {
  for (int i = 0; i < cross->column_count; i++) {
    tr_tensor_release(&cross->columns[i].features);
    tr_tensor_release(&cross->columns[i].splits);
  }
  tr_free(cross->columns);
}

static tr_status_t spell_ints(const tr_tensor_t *ints, tr_tensor_t *texts) {
  for (int64_t i = 0; i < ints->count; i++) {
    char digits[24];
    int size = snprintf(digits, sizeof digits, "%" PRId64, tr_int64s(ints)[i]);
    TR_TRY(tr_tensor_set_string(texts, i, (tr_str_t){digits, (size_t)size}));
  }
  return TR_OK;
}

// TensorFlow hashes only the low four bytes of an integer.
static void hash_features(const tr_tensor_t *features, const uint64_t *salt, tr_tensor_t *hashes) {
  for (int64_t i = 0; i < features->count; i++) {
    tr_str_t bytes = features->dtype == TR_STRING ? tr_tensor_string(features, i)
                                                  : (tr_str_t){(const char *)&tr_int64s(features)[i], sizeof(int32_t)};
    int64_t *hash = &tr_int64s(hashes)[i];
    if (salt) {
      crypto_shorthash_siphash24((uint8_t *)hash, (const uint8_t *)bytes.data, bytes.size, (const uint8_t *)salt);
    } else {
      *hash = (int64_t)farmhash_fingerprint64(bytes.data, bytes.size);
    }
  }
}

tr_status_t tr_cross_add(tr_cross_t *cross, const tr_tensor_t *features, const tr_tensor_t *splits, bool hashes_ints) {
  const tr_cross_spec_t *spec = &cross->spec;
  if (!cross->columns) cross->columns = tr_alloc_array((size_t)cross->call->input_count, sizeof(column_t));
  if (!cross->columns) return tr_out_of_memory();
  column_t *column = &cross->columns[cross->column_count++];
  tr_tensor_share(splits, &column->splits);
  TR_REQUIRE(splits->count == cross->columns[0].splits.count,
             "column %d has %" PRId64 " rows, but the first has %" PRId64, cross->column_count - 1, splits->count - 1,
             cross->columns[0].splits.count - 1);
  if (features->dtype == spec->dtype && (spec->dtype == TR_STRING || !(hashes_ints || spec->salt))) {
    tr_tensor_share(features, &column->features);
    return TR_OK;
  }
  TR_TRY(tr_tensor_create(tr_call_memory(cross->call), spec->dtype, TR_SHAPE(features->count), &column->features));
  if (spec->dtype == TR_STRING) return spell_ints(features, &column->features);
  hash_features(features, spec->salt, &column->features);
  return TR_OK;
}

static tr_status_t create_splits(const tr_call_t *call, int64_t rows, tr_tensor_t *out_splits) {
  return tr_tensor_create_zeros(tr_call_memory(call), TR_INT64, TR_SHAPE(TR_MIN(rows, INT64_MAX - 1) + 1), out_splits);
}

// Of the shape, only the number of rows matters.
tr_status_t tr_cross_add_sparse(tr_cross_t *cross, const tr_tensor_t *parts, ptrdiff_t stride) {
  const tr_tensor_t *shape = &parts[2 * stride];
  tr_sparse_t sparse;
  TR_TRY(tr_sparse_init(&parts[0], &parts[stride], NULL, &sparse));
  TR_TRY(tr_check_shape(shape, "a sparse column's shape vector", TR_SHAPE(2)));
  int64_t rows = tr_int64s(shape)[0];
  TR_REQUIRE(sparse.rank == 2 && rows >= 0, "a sparse column has rank %d and %" PRId64 " rows", sparse.rank, rows);
  TR_AUTO_TENSOR splits = {0};
  TR_TRY(create_splits(cross->call, rows, &splits));
  for (int64_t row = 0, end = 0; row < rows; row++) {
    while (end < sparse.count && tr_sparse_index(&sparse, end)[0] == row) end++;
    tr_int64s(&splits)[row + 1] = end;
  }
  return tr_cross_add(cross, sparse.values, &splits, !cross->spec.has_key);
}

tr_status_t tr_cross_add_dense(tr_cross_t *cross, const tr_tensor_t *matrix) {
  TR_TRY(tr_check_rank(matrix, "a dense column", 2));
  TR_AUTO_TENSOR splits = {0};
  TR_TRY(create_splits(cross->call, tr_tensor_dims(matrix)[0], &splits));
  for (int64_t row = 0; row < splits.count; row++) tr_int64s(&splits)[row] = row * tr_tensor_dims(matrix)[1];
  return tr_cross_add(cross, matrix, &splits, false);
}

// Negative if the count overflows.
static int64_t count_crosses(const tr_cross_t *cross, int64_t row) {
  int64_t count = 1;
  bool overflows = false;
  for (int i = 0; i < cross->column_count; i++) {
    const int64_t *splits = tr_int64s(&cross->columns[i].splits);
    if (splits[row + 1] == splits[row]) return 0;
    overflows |= __builtin_mul_overflow(count, splits[row + 1] - splits[row], &count);
  }
  return overflows ? -1 : count;
}

// Moves to the next combination of a row's features. The last column's changes fastest.
static void advance(const tr_cross_t *cross, int64_t row, int64_t *picks) {
  for (int i = cross->column_count - 1; i >= 0; i--) {
    const int64_t *splits = tr_int64s(&cross->columns[i].splits);
    if (++picks[i] < splits[row + 1]) return;
    picks[i] = splits[row];
  }
}

static uint64_t fold(uint64_t bits) { return bits ^ bits >> 47; }

// One round of MurmurHash64A, as TensorFlow chains fingerprints. Models store the results, so it must not change.
static uint64_t chain(uint64_t hash, uint64_t feature) {
  const uint64_t multiplier = 0xc6a4a7935bd1e995;
  uint64_t mixed = (hash ^ multiplier ^ fold(feature * multiplier) * multiplier) * multiplier;
  return fold(fold(mixed) * multiplier);
}

static int64_t join_hashes(const tr_cross_t *cross, const int64_t *picks) {
  const tr_cross_spec_t *spec = &cross->spec;
  uint64_t hash = spec->key;
  for (int i = 0; i < cross->column_count; i++) {
    uint64_t feature = (uint64_t)tr_int64s(&cross->columns[i].features)[picks[i]];
    hash = i > 0 || spec->has_key ? chain(hash, feature) : feature;
  }
  return (int64_t)(hash % (uint64_t)(spec->buckets > 0 ? spec->buckets : INT64_MAX));
}

static tr_status_t join_texts(const tr_cross_t *cross, const int64_t *picks, tr_buf_t *text, tr_tensor_t *texts,
                              int64_t index) {
  text->size = 0;
  for (int i = 0; i < cross->column_count; i++) {
    tr_str_t feature = tr_tensor_string(&cross->columns[i].features, picks[i]);
    if (i > 0) tr_buf_append(text, cross->spec.separator.data, cross->spec.separator.size);
    tr_buf_append(text, feature.data, feature.size);
  }
  TR_TRY(tr_buf_status(text));
  return tr_tensor_set_string(texts, index, tr_buf_str(text));
}

static tr_status_t join_rows(const tr_cross_t *cross, const tr_tensor_t *splits, tr_tensor_t *values) {
  TR_AUTO_TENSOR all_picks = {0};
  TR_AUTO_BUF text = {0};
  TR_TRY(tr_call_int64s(cross->call, cross->column_count, &all_picks));
  int64_t *picks = tr_int64s(&all_picks);
  for (int64_t row = 0; row + 1 < splits->count; row++) {
    for (int i = 0; i < cross->column_count; i++) picks[i] = tr_int64s(&cross->columns[i].splits)[row];
    for (int64_t i = tr_int64s(splits)[row]; i < tr_int64s(splits)[row + 1]; i++) {
      if (values->dtype == TR_INT64) tr_int64s(values)[i] = join_hashes(cross, picks);
      if (values->dtype == TR_STRING) TR_TRY(join_texts(cross, picks, &text, values, i));
      advance(cross, row, picks);
    }
  }
  return TR_OK;
}

tr_status_t tr_cross_finish(const tr_cross_t *cross, tr_tensor_t *out_values, tr_tensor_t *out_splits) {
  int64_t rows = cross->column_count ? cross->columns[0].splits.count - 1 : 0;
  TR_TRY(create_splits(cross->call, rows, out_splits));
  int64_t *splits = tr_int64s(out_splits);
  for (int64_t row = 0; row < rows; row++) {
    int64_t count = count_crosses(cross, row);
    TR_REQUIRE(count >= 0 && !__builtin_add_overflow(splits[row], count, &splits[row + 1]),
               "row %" PRId64 " has too many crosses", row);
  }
  TR_TRY(tr_tensor_create(tr_call_memory(cross->call), cross->spec.dtype, TR_SHAPE(splits[rows]), out_values));
  return join_rows(cross, out_splits, out_values);
}

// A few features can make a great many crosses, and a sparse column can have many rows, so no cross counts as cheap.
double tr_cross_work(TR_UNUSED const tr_call_t *call) { return 1e9; }
