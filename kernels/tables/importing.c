#include "kernels/tables/importing.h"

#include "device/deferred.h"

enum { KEYS = 1, VALUES = 2 };
enum { PIECE_BYTES = 2 << 20 };

static tr_status_t reserve(const tr_call_t *call, tr_buckets_t *buckets, int64_t count) {
  return tr_buckets_reserve(buckets, tr_call_memory(call), buckets->layout.is_dense ? 0 : count, count);
}

static tr_status_t put_rows(const tr_call_t *call, const tr_lookup_table_t *table, tr_buckets_t *buckets,
                            const tr_tensor_t *keys, const tr_tensor_t *values) {
  const tr_bucket_layout_t *layout = &table->layout;
  for (int64_t i = 0; i < keys->count / layout->key_size; i++) {
    const void *key = tr_row_data(keys, i, layout->key_size);
    if (table->kind == TR_STATIC_TABLE) {
      TR_TRY(tr_table_add_initial(buckets, keys, values, i));
    } else if (!layout->is_dense || !tr_table_is_marker(table, key)) {
      TR_TRY(tr_buckets_reserve(buckets, tr_call_memory(call), 1, 0));
      tr_buckets_put(buckets, key, tr_row_data(values, i, layout->value_size));
    }
  }
  return TR_OK;
}

static tr_status_t read_piece(const tr_call_t *call, int index, int64_t first, int64_t count, tr_tensor_t *out_piece) {
  const tr_tensor_t *input = &call->inputs[index];
  tr_deferred_t *deferred = tr_deferred_of(input);
  if (!deferred) return tr_tensor_view(input, first, TR_SHAPE(count), out_piece);
  TR_TRY(tr_tensor_create(tr_call_memory(call), input->dtype, TR_SHAPE(count), out_piece));
  return deferred->read(deferred, &(tr_deferred_read_t){.first = first, .target = out_piece});
}

static void clear(tr_buckets_t *buckets) {
  memset(tr_tensor_data(&buckets->states), TR_VACANT_BUCKET, tr_tensor_bytes(&buckets->states));
  buckets->count = buckets->deleted_count = 0;
  for (int i = 0; i < 2; i++) {
    tr_tensor_t *rows = i ? &buckets->values : &buckets->keys;
    for (int64_t j = 0; tr_dtype_in(rows->dtype, TR_OBJECTS) && j < rows->count; j++)
      tr_tensor_set_object(rows, j, NULL);
  }
}

// The buckets are cleared once the first piece has been read, and `*out_is_cleared` says so.
static tr_status_t refill(const tr_call_t *call, const tr_lookup_table_t *table, tr_buckets_t *buckets, int64_t count,
                          bool *out_is_cleared) {
  const tr_bucket_layout_t *layout = &table->layout;
  size_t row_bytes = (tr_tensor_bytes(&call->inputs[KEYS]) + tr_tensor_bytes(&call->inputs[VALUES])) / (size_t)count;
  for (int64_t row = 0, row_count; row < count; row += row_count) {
    row_count = TR_MIN((int64_t)(PIECE_BYTES / row_bytes) + 1, count - row);
    TR_AUTO_TENSOR keys = {0};
    TR_AUTO_TENSOR values = {0};
    TR_TRY(read_piece(call, KEYS, row * layout->key_size, row_count * layout->key_size, &keys));
    TR_TRY(read_piece(call, VALUES, row * layout->value_size, row_count * layout->value_size, &values));
    if (row == 0) clear(buckets);
    *out_is_cleared = true;
    TR_TRY(put_rows(call, table, buckets, &keys, &values));
  }
  return TR_OK;
}

// Whether the buckets have room for `count` imported rows, and no snapshot shares them.
static bool can_reuse(const tr_buckets_t *buckets, int64_t count) {
  bool has_room = buckets->layout.is_dense ? count == buckets->capacity
                                           : (double)count <= (double)buckets->capacity * buckets->layout.max_load;
  return has_room && tr_tensor_is_writable(&buckets->keys) && tr_tensor_is_writable(&buckets->values);
}

// A checkpoint's entries have been verified. As with a variable, a cancel does not interrupt this.
static tr_status_t import_in_pieces(tr_call_t *call, tr_lookup_table_t *table, int64_t count) {
  TR_AUTO_BUCKETS fresh = {.layout = table->layout};
  tr_group_lock_t *lock = &table->lock;  // It must outlive `locks`.
  TR_AUTO_LOCKS locks = {0};
  tr_locks_init(&locks, &lock, 1);
  TR_TRY(tr_call_lock_to_block(call, &locks));
  bool is_cleared = false;
  if (can_reuse(&table->buckets, count)) {
    tr_status_t status = refill(call, table, &table->buckets, count, &is_cleared);
    if (!status || !is_cleared) return status;
    clear(&table->buckets);
    return tr_status_append(status, "; the table was partly restored, and is empty now");
  }
  TR_TRY(reserve(call, &fresh, count));
  TR_TRY(refill(call, table, &fresh, count, &is_cleared));
  tr_buckets_swap(&table->buckets, &fresh);
  return TR_OK;
}

tr_status_t tr_table_import(tr_call_t *call, tr_lookup_table_t *table, int64_t count) {
  TR_AUTO_BUCKETS buckets = {.layout = table->layout};
  TR_AUTO_LOCKS locks = {0};
  if (tr_deferred_of(&call->inputs[KEYS]) || tr_deferred_of(&call->inputs[VALUES])) {
    if (table->kind != TR_STATIC_TABLE) return import_in_pieces(call, table, count);
    TR_TRY(tr_call_lock_to_block(call, &locks));
    for (int i = KEYS; i <= VALUES; i++)
      TR_TRY(tr_deferred_load(&call->inputs[i], tr_call_memory(call), call->context->cancel));
  }
  TR_TRY(reserve(call, &buckets, count));
  TR_TRY(put_rows(call, table, &buckets, &call->inputs[KEYS], &call->inputs[VALUES]));
  if (table->kind == TR_STATIC_TABLE) return tr_table_initialize(table, &buckets);
  TR_TRY(tr_call_lock_one(call, &table->lock, TR_EXCLUSIVE, &locks));
  TR_TRY(tr_call_expect(call, &locks, (double)table->buckets.capacity));  // The former entries must be freed.
  tr_buckets_swap(&table->buckets, &buckets);
  return TR_OK;
}
