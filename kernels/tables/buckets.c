#include "kernels/tables/buckets.h"

#include "base/murmur.h"

void tr_buckets_deinit(tr_buckets_t *buckets) {
  tr_tensor_release(&buckets->keys);
  tr_tensor_release(&buckets->values);
  tr_tensor_release(&buckets->states);
  *buckets = (tr_buckets_t){.layout = buckets->layout};
}

static tr_str_t string_at(const void *elements, int64_t index) {
  const tr_string_t *string = ((const tr_string_t *const *)elements)[index];
  return string ? (tr_str_t){string->data, string->size} : (tr_str_t){"", 0};
}

bool tr_elements_equal(tr_dtype_t dtype, const void *a, const void *b, int64_t count) {
  if (dtype == TR_INT64 && count == 1) return *(const int64_t *)a == *(const int64_t *)b;
  if (dtype != TR_STRING) return memcmp(a, b, (size_t)count * tr_dtype_size(dtype)) == 0;
  for (int64_t i = 0; i < count; i++) {
    if (!tr_str_equal(string_at(a, i), string_at(b, i))) return false;
  }
  return true;
}

static uint64_t hash_element(const tr_bucket_layout_t *layout, const void *key, int64_t index) {
  if (layout->key_dtype == TR_STRING) return tr_tensorflow_hash(string_at(key, index));
  uint64_t number = layout->key_dtype == TR_INT64 ? ((const int64_t *)key)[index] : ((const int32_t *)key)[index];
  if (layout->is_dense) return number;
  number = (number ^ number >> 32) * 0x9e3779b97f4a7c15;
  return number ^ number >> 32;
}

static uint64_t hash_key(const tr_bucket_layout_t *layout, const void *key) {
  if (layout->key_size == 1) return hash_element(layout, key, 0);
  uint64_t hash = 0;
  for (int64_t i = 0; i < layout->key_size; i++) {
    hash ^= hash_element(layout, key, i) + 0x9e3779b97f4a7800 + (hash << 10) + (hash >> 4);
  }
  return hash;
}

static uint8_t state_for(uint64_t hash) { return (uint8_t)(TR_FULL_BUCKET | hash >> 57); }

// The bucket that has the key, or else the one where it should go. Strides of 1, 2, 3 and so on visit every bucket.
static int64_t probe(const tr_buckets_t *buckets, const void *key, uint64_t hash) {
  const tr_bucket_layout_t *layout = &buckets->layout;
  const uint8_t *states = tr_tensor_data(&buckets->states);
  int64_t first_deleted = -1;
  for (uint64_t position = hash, stride = 1;; position += stride++) {
    int64_t bucket = (int64_t)(position & (uint64_t)(buckets->capacity - 1));
    if (states[bucket] == TR_VACANT_BUCKET) return first_deleted < 0 ? bucket : first_deleted;
    if (states[bucket] == TR_DELETED_BUCKET && first_deleted < 0) first_deleted = bucket;
    if (states[bucket] != state_for(hash)) continue;
    const void *candidate = tr_row_data(&buckets->keys, bucket, layout->key_size);
    if (tr_elements_equal(layout->key_dtype, candidate, key, layout->key_size)) return bucket;
  }
}

int64_t tr_buckets_locate(const tr_buckets_t *buckets, const void *key) {
  if (!buckets->count) return -1;
  int64_t bucket = probe(buckets, key, hash_key(&buckets->layout, key));
  return tr_bucket_is_full(buckets, bucket) ? bucket : -1;
}

const void *tr_buckets_find(const tr_buckets_t *buckets, const void *key) {
  int64_t bucket = tr_buckets_locate(buckets, key);
  return bucket < 0 ? NULL : tr_row_data(&buckets->values, bucket, buckets->layout.value_size);
}

void tr_buckets_put(tr_buckets_t *buckets, const void *key, const void *value) {
  const tr_bucket_layout_t *layout = &buckets->layout;
  uint64_t hash = hash_key(layout, key);
  int64_t bucket = probe(buckets, key, hash);
  uint8_t *state = tr_row_data(&buckets->states, bucket, 1);
  if (*state < TR_FULL_BUCKET) {
    buckets->count++;
    buckets->deleted_count -= *state == TR_DELETED_BUCKET;
    *state = state_for(hash);
    tr_elements_copy(layout->key_dtype, tr_row_data(&buckets->keys, bucket, layout->key_size), key, layout->key_size);
  }
  void *to = tr_row_data(&buckets->values, bucket, layout->value_size);
  tr_elements_copy(layout->value_dtype, to, value, layout->value_size);
}

static void release_row(tr_tensor_t *tensor, int64_t row, int64_t size) {
  if (!tr_dtype_in(tensor->dtype, TR_OBJECTS)) return;
  for (int64_t i = 0; i < size; i++) tr_tensor_set_object(tensor, row * size + i, NULL);
}

void tr_buckets_remove(tr_buckets_t *buckets, const void *key) {
  int64_t bucket = tr_buckets_locate(buckets, key);
  if (bucket < 0) return;
  *(uint8_t *)tr_row_data(&buckets->states, bucket, 1) = TR_DELETED_BUCKET;
  buckets->count--;
  buckets->deleted_count++;
  release_row(&buckets->keys, bucket, buckets->layout.key_size);
  release_row(&buckets->values, bucket, buckets->layout.value_size);
}

static tr_status_t rehash(tr_buckets_t *buckets, tr_memory_t *memory, int64_t capacity) {
  const tr_bucket_layout_t *layout = &buckets->layout;
  TR_AUTO_BUCKETS other = {.layout = *layout, .capacity = capacity};
  TR_TRY(tr_tensor_create(memory, layout->key_dtype, TR_SHAPE(capacity, layout->key_size), &other.keys));
  TR_TRY(tr_tensor_create(memory, layout->value_dtype, TR_SHAPE(capacity, layout->value_size), &other.values));
  TR_TRY(tr_tensor_create_zeros(memory, TR_UINT8, TR_SHAPE(capacity), &other.states));
  for (int64_t bucket = 0; bucket < buckets->capacity; bucket++) {
    if (!tr_bucket_is_full(buckets, bucket)) continue;
    tr_buckets_put(&other, tr_row_data(&buckets->keys, bucket, layout->key_size),
                   tr_row_data(&buckets->values, bucket, layout->value_size));
  }
  tr_buckets_swap(buckets, &other);
  return TR_OK;
}

static bool fits(const tr_buckets_t *buckets, int64_t count, int64_t capacity) {
  return (double)count <= (double)capacity * buckets->layout.max_load;
}

bool tr_buckets_have_room(const tr_buckets_t *buckets, int64_t more) {
  return fits(buckets, buckets->count + more + buckets->deleted_count, buckets->capacity);
}

tr_status_t tr_buckets_reserve(tr_buckets_t *buckets, tr_memory_t *memory, int64_t more, int64_t least_capacity) {
  enum { MIN_CAPACITY = 4 };
  if (buckets->capacity >= least_capacity && tr_buckets_have_room(buckets, more)) return TR_OK;
  int64_t needed = buckets->count + more;
  // Clearing out only a few deleted keys would leave the map to be rehashed again and again.
  if (buckets->deleted_count < buckets->count / 4) needed += buckets->deleted_count;
  int64_t capacity = TR_MAX(buckets->capacity, MIN_CAPACITY);
  for (; capacity < least_capacity || !fits(buckets, needed, capacity); capacity *= 2) {
    if (capacity > INT64_MAX / 4) return tr_out_of_memory();
  }
  return rehash(buckets, memory, capacity);
}
