#include "kernels/indexing/groups.h"

#include <inttypes.h>
#include <math.h>

// The slices of `tensor` along one axis: it is seen as [outer, count, inner].
typedef struct {
  const tr_tensor_t *tensor;
  int64_t outer, count, inner;
} slices_t;

static inline uint64_t mix(uint64_t value) {
  __uint128_t product = (__uint128_t)value * 0x9e3779b97f4a7c15U;
  return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

// Equal elements have equal keys. Unequal integers never do.
static uint64_t element_key(const tr_tensor_t *tensor, int64_t index) {
  if (tensor->dtype == TR_STRING) return tr_str_hash(tr_tensor_string(tensor, index));
  if (!tr_dtype_in(tensor->dtype, TR_FLOATS)) return (uint64_t)tr_tensor_int(tensor, index);
  double value = tr_tensor_real(tensor, index);
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  if (isnan(value)) return (uint64_t)index;
  return value == 0 ? 0 : bits;
}

static bool elements_equal(const tr_tensor_t *tensor, int64_t a, int64_t b) {
  if (tensor->dtype == TR_STRING) return tr_str_equal(tr_tensor_string(tensor, a), tr_tensor_string(tensor, b));
  if (tr_dtype_in(tensor->dtype, TR_FLOATS)) return tr_tensor_real(tensor, a) == tr_tensor_real(tensor, b);
  return tr_tensor_int(tensor, a) == tr_tensor_int(tensor, b);
}

static uint64_t slice_key(const slices_t *slices, int64_t slice, uint64_t seed) {
  uint64_t key = seed;
  for (int64_t outer = 0; outer < slices->outer; outer++) {
    int64_t first = (outer * slices->count + slice) * slices->inner;
    for (int64_t i = 0; i < slices->inner; i++) key = mix(key ^ element_key(slices->tensor, first + i));
  }
  return key;
}

static bool slices_equal(const slices_t *slices, int64_t a, int64_t b) {
  for (int64_t outer = 0; outer < slices->outer; outer++) {
    int64_t first = outer * slices->count * slices->inner;
    for (int64_t i = first; i < first + slices->inner; i++) {
      if (!elements_equal(slices->tensor, i + a * slices->inner, i + b * slices->inner)) return false;
    }
  }
  return true;
}

// An open-addressed table from keys to groups.
typedef struct {
  uint64_t seed;
  int bits;
  int32_t *slots;  // One more than a group, or zero.
  uint64_t *keys;  // Of each group.
  int64_t *firsts;
} table_t;

// Returns the number of groups. `key_dtype` is that of the slices if each is one int32 or int64, else TR_NO_DTYPE.
TR_ALWAYS_INLINE int32_t assign_groups(const slices_t *slices, table_t table, tr_dtype_t key_dtype, int32_t *groups) {
  const void *data = tr_tensor_data(slices->tensor);
  uint64_t mask = ((uint64_t)1 << table.bits) - 1;
  int32_t group_count = 0;
  for (int64_t i = 0, count = slices->count; i < count; i++) {
    uint64_t key;
    if (key_dtype) {
      key = key_dtype == TR_INT32 ? ((const uint32_t *)data)[i] : ((const uint64_t *)data)[i];
    } else {
      key = slice_key(slices, i, table.seed);
    }
    uint64_t slot = mix(mix(key ^ table.seed)) & mask;
    int32_t group;
    while ((group = table.slots[slot] - 1) >= 0) {
      if (table.keys[group] == key && (key_dtype || slices_equal(slices, table.firsts[group], i))) break;
      slot = (slot + 1) & mask;
    }
    if (group < 0) {
      group = group_count++;
      table.slots[slot] = group_count;
      table.keys[group] = key;
      table.firsts[group] = i;
    }
    groups[i] = group;
  }
  return group_count;
}

tr_status_t tr_find_groups(const tr_call_t *call, const tr_tensor_t *tensor, int axis, uint64_t seed,
                           tr_groups_t *out_groups) {
  enum { SMALL = 4096 };  // A small table is kept emptier, since each collision costs a mispredicted branch.
  tr_shape_t shape = tr_tensor_shape(tensor);
  slices_t slices = {tensor, tensor->count ? tr_shape_product(shape, 0, axis) : 0, shape.dims[axis],
                     tr_shape_product(shape, axis + 1, shape.rank)};
  int64_t count = slices.count;
  TR_REQUIRE(count < INT32_MAX, "cannot tell apart %" PRId64 " elements", count);
  table_t table = {.seed = seed, .bits = 1};
  while ((int64_t)1 << table.bits < count * (count < SMALL ? 4 : 2)) table.bits++;
  TR_AUTO_TENSOR scratch = {0};
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_INT64, TR_SHAPE(2 * count + ((int64_t)1 << (table.bits - 1))),
                          &scratch));
  table.firsts = tr_tensor_data(&scratch);
  table.keys = (uint64_t *)table.firsts + count;
  table.slots = (int32_t *)(table.keys + count);
  memset(table.slots, 0, sizeof *table.slots << table.bits);
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_INT32, TR_SHAPE(count), &out_groups->of_slice));
  int32_t *groups = tr_tensor_data(&out_groups->of_slice);
  int32_t group_count;
  switch (tensor->count == count ? tensor->dtype : TR_NO_DTYPE) {
    case TR_INT32: group_count = assign_groups(&slices, table, TR_INT32, groups); break;
    case TR_INT64: group_count = assign_groups(&slices, table, TR_INT64, groups); break;
    default: group_count = assign_groups(&slices, table, TR_NO_DTYPE, groups); break;
  }
  return tr_tensor_view(&scratch, 0, TR_SHAPE(group_count), &out_groups->firsts);
}
