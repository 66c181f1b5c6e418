#include "tensor/tensor_map.h"

#define SORTED "sorted"

tr_variant_t *tr_tensor_map_create(void) { return tr_variant_create(TR_TENSOR_MAP_NAME, tr_str(SORTED), 0); }

static int compare_numbers(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int compare_bytes(tr_str_t a, tr_str_t b) {
  return a.size == b.size ? memcmp(a.data, b.data, a.size) : compare_numbers((int64_t)a.size, (int64_t)b.size);
}

static int compare_keys(const tr_tensor_t *a, const tr_tensor_t *b) {
  int order = a->dtype == b->dtype ? compare_numbers(a->rank, b->rank) : compare_numbers(a->dtype, b->dtype);
  for (int i = 0; !order && i < a->rank; i++) order = compare_numbers(tr_tensor_dims(a)[i], tr_tensor_dims(b)[i]);
  if (!order && !tr_dtype_in(a->dtype, TR_INTS | 1 << TR_STRING)) {
    return memcmp(tr_tensor_data(a), tr_tensor_data(b), tr_tensor_bytes(a));
  }
  for (int64_t i = 0; !order && i < a->count; i++) {
    order = a->dtype == TR_STRING ? compare_bytes(tr_tensor_string(a, i), tr_tensor_string(b, i))
                                  : compare_numbers(tr_tensor_int(a, i), tr_tensor_int(b, i));
  }
  return order;
}

bool tr_tensor_map_search(const tr_variant_t *map, const tr_tensor_t *key, int64_t *out_index) {
  bool is_sorted = tr_str_is(map->metadata, SORTED);
  int64_t low = 0;
  for (int64_t high = map->count / 2; low < high;) {
    int64_t probe = is_sorted ? low + (high - low) / 2 : low;
    int order = compare_keys(&map->items[2 * probe], key);
    *out_index = 2 * probe;
    if (order == 0) return true;
    if (order < 0 || !is_sorted) {
      low = probe + 1;
    } else {
      high = probe;
    }
  }
  *out_index = 2 * low;
  return false;
}

tr_status_t tr_tensor_map_place(tr_variant_t *map, tr_memory_t *memory, const tr_tensor_t *key, int64_t *out_index) {
  int64_t index;
  if (!tr_tensor_map_search(map, key, &index)) {
    TR_TRY(tr_variant_resize(map, memory, map->count + 2));
    tr_tensor_t *pair = &map->items[index];
    memmove(pair + 2, pair, (size_t)(map->count - 2 - index) * sizeof *pair);
    memset(pair, 0, 2 * sizeof *pair);
    tr_tensor_share(key, pair);
  }
  *out_index = index + 1;
  return TR_OK;
}
