#include "kernels/sparse/sort.h"

#include "kernels/sparse/sparse.h"

enum { DIGIT_BITS = 8, DIGIT_VALUES = 1 << DIGIT_BITS, MOST_TO_INSERT = 48 };

static inline int compare(tr_keys_t keys, int64_t a, int64_t b) {
  return tr_compare_indices(keys.first + a * keys.stride, keys.first + b * keys.stride, keys.width);
}

bool tr_keys_are_sorted(tr_keys_t keys) {
  for (int64_t i = 1; i < keys.count; i++) {
    const int64_t *row = keys.first + i * keys.stride;
    if (keys.width == 1 ? row[-keys.stride] > *row : compare(keys, i - 1, i) > 0) return false;
  }
  return true;
}

int64_t tr_keys_run_end(tr_keys_t keys, const int64_t *order, int64_t begin) {
  int64_t end = begin + 1;
  while (end < keys.count && compare(keys, order[begin], order[end]) == 0) end++;
  return end;
}

static void insertion_sort(tr_keys_t keys, int64_t *order) {
  for (int64_t i = 1; i < keys.count; i++) {
    int64_t place = i;
    for (; place > 0 && compare(keys, order[place - 1], i) > 0; place--) order[place] = order[place - 1];
    order[place] = i;
  }
}

typedef struct {
  uint64_t key;
  int64_t row;
} item_t;

static void sort_by_digit(const item_t *from, int64_t count, int shift, item_t *to) {
  int64_t places[DIGIT_VALUES + 1] = {0};
  for (int64_t i = 0; i < count; i++) places[(from[i].key >> shift) % DIGIT_VALUES + 1]++;
  for (int digit = 1; digit < DIGIT_VALUES; digit++) places[digit] += places[digit - 1];
  for (int64_t i = 0; i < count; i++) to[places[(from[i].key >> shift) % DIGIT_VALUES]++] = from[i];
}

// A stable radix sort that skips the digits in which all keys agree. There is room for twice as many items as rows.
static void sort_by_column(tr_keys_t keys, int column, item_t *items, int64_t *order) {
  item_t *spare = items + keys.count;
  uint64_t varying_bits = 0;
  for (int64_t i = 0; i < keys.count; i++) {
    items[i] = (item_t){(uint64_t)keys.first[order[i] * keys.stride + column] ^ UINT64_C(1) << 63, order[i]};
    varying_bits |= items[i].key ^ items[0].key;
  }
  for (int shift = 0; shift < 64; shift += DIGIT_BITS) {
    if ((varying_bits >> shift) % DIGIT_VALUES == 0) continue;
    sort_by_digit(items, keys.count, shift, spare);
    item_t *sorted = spare;
    spare = items;
    items = sorted;
  }
  for (int64_t i = 0; i < keys.count; i++) order[i] = items[i].row;
}

tr_status_t tr_keys_sort(const tr_call_t *call, tr_keys_t keys, tr_tensor_t *out_order) {
  TR_TRY(tr_call_int64s(call, keys.count, out_order));
  int64_t *order = tr_int64s(out_order);
  for (int64_t i = 0; i < keys.count; i++) order[i] = i;
  if (keys.count <= MOST_TO_INSERT) {
    insertion_sort(keys, order);
  } else if (!tr_keys_are_sorted(keys)) {
    TR_AUTO_TENSOR items = {0};
    TR_TRY(tr_tensor_create(tr_call_memory(call), TR_UINT8, TR_SHAPE(2, keys.count, sizeof(item_t)), &items));
    for (int column = keys.width - 1; column >= 0; column--)
      sort_by_column(keys, column, tr_tensor_data(&items), order);
  }
  return TR_OK;
}
