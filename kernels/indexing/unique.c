// Ops that find the distinct elements or slices of a tensor. Zero equals minus zero, and NaN equals nothing.
#include <math.h>

#include "base/random.h"
#include "kernels/array/concat.h"
#include "kernels/common/outputs.h"
#include "kernels/indexing/gather.h"
#include "kernels/indexing/tables.h"

enum { WORK_PER_ELEMENT = 16 };

typedef struct {
  tr_dtype_t index_dtype;
  uint64_t seed;  // Keeps a client from choosing keys that collide.
} unique_t;

// The slices of `tensor` along one axis: it is seen as [outer, count, inner].
typedef struct {
  const tr_tensor_t *tensor;
  int64_t outer, count, inner;
} slices_t;

// Slices that are equal form a group. Groups are numbered in the order in which they first occur.
typedef struct {
  tr_tensor_t of_slice;  // int32
  tr_tensor_t firsts;    // int64: the first slice of each group.
} groups_t;

static void groups_deinit(groups_t *groups) {
  tr_tensor_release(&groups->of_slice);
  tr_tensor_release(&groups->firsts);
}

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

static tr_status_t find_groups(const tr_call_t *call, const tr_tensor_t *tensor, int axis, groups_t *out_groups) {
  enum { SMALL = 4096 };  // A small table is kept emptier, since each collision costs a mispredicted branch.
  tr_shape_t shape = tr_tensor_shape(tensor);
  slices_t slices = {tensor, tensor->count ? tr_shape_product(shape, 0, axis) : 0, shape.dims[axis],
                     tr_shape_product(shape, axis + 1, shape.rank)};
  int64_t count = slices.count;
  TR_REQUIRE(count < INT32_MAX, "cannot tell apart %" PRId64 " elements", count);
  table_t table = {.seed = ((const unique_t *)call->state)->seed, .bits = 1};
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

static tr_status_t create_unique(const tr_setup_t *setup, void *state) {
  *(unique_t *)state = (unique_t){tr_attr_dtype(setup->node, "out_idx"), tr_random_id()};
  return TR_OK;
}

static tr_status_t read_unique_axis(const tr_call_t *call, int *out_axis) {
  const tr_tensor_t *axis = call->input_count > 1 ? &call->inputs[1] : NULL;
  *out_axis = 0;
  TR_REQUIRE(!axis || (axis->rank == 1 && axis->count <= 1), "axis must be a vector of at most one, but has shape %s",
             TR_TENSOR_SHAPE_TEXT(axis));
  if (!axis || axis->count == 0) return tr_check_rank(&call->inputs[0], "x", 1);
  return tr_wrap_axis(tr_tensor_int(axis, 0), call->inputs[0].rank, "axis", out_axis);
}

static tr_status_t unique(tr_call_t *call) {
  tr_dtype_t index_dtype = ((const unique_t *)call->state)->index_dtype;
  int axis;
  TR_TRY(read_unique_axis(call, &axis));
  TR_CLEANUP(groups_deinit) groups_t groups = {0};
  TR_TRY(find_groups(call, &call->inputs[0], axis, &groups));
  TR_TRY(tr_gather(call, &call->inputs[0], &groups.firsts, axis, 0, &call->outputs[0]));
  const int32_t *group_of = tr_tensor_data(&groups.of_slice);
  int64_t count = groups.of_slice.count;
  if (index_dtype == TR_INT32) {
    tr_tensor_share(&groups.of_slice, &call->outputs[1]);
  } else {
    TR_TRY(tr_call_output(call, 1, TR_INT64, TR_SHAPE(count)));
    int64_t *wide = tr_tensor_data(&call->outputs[1]);
    for (int64_t i = 0; i < count; i++) wide[i] = group_of[i];
  }
  if (call->output_count < 3) return TR_OK;
  tr_tensor_t *sizes = &call->outputs[2];
  TR_TRY(tr_tensor_create_zeros(tr_call_memory(call), index_dtype, TR_SHAPE(groups.firsts.count), sizes));
  for (int64_t i = 0; i < count; i++) tr_tensor_set_index(sizes, group_of[i], tr_tensor_int(sizes, group_of[i]) + 1);
  return TR_OK;
}

// With y put before x, an element of x is kept if its group does not start in y.
static tr_status_t list_diff(tr_call_t *call) {
  const tr_tensor_t *x = &call->inputs[0];
  const tr_tensor_t *y = &call->inputs[1];
  TR_TRY(tr_check_rank(x, "x", 1));
  TR_TRY(tr_check_rank(y, "y", 1));
  TR_AUTO_TENSOR both = {0};
  TR_TRY(tr_concat(call, (tr_tensor_t[]){*y, *x}, 2, 0, &both));
  TR_CLEANUP(groups_deinit) groups_t groups = {0};
  TR_TRY(find_groups(call, &both, 0, &groups));
  const int32_t *group_of = (const int32_t *)tr_tensor_data(&groups.of_slice) + y->count;
  const int64_t *firsts = tr_tensor_data(&groups.firsts);
  int64_t kept = 0;
  for (int64_t i = 0; i < x->count; i++) kept += firsts[group_of[i]] >= y->count;
  TR_TRY(tr_call_output(call, 1, ((const unique_t *)call->state)->index_dtype, TR_SHAPE(kept)));
  for (int64_t i = 0, next = 0; next < kept; i++) {
    if (firsts[group_of[i]] >= y->count) tr_tensor_set_index(&call->outputs[1], next++, i);
  }
  return tr_gather(call, x, &call->outputs[1], 0, 0, &call->outputs[0]);
}

// An empty tensor may still have any number of slices.
static double unique_work(const tr_call_t *call) {
  tr_shape_t shape = tr_tensor_shape(&call->inputs[0]);
  double count = 1;
  for (int i = 0; i < shape.rank; i++) count *= (double)TR_MAX(shape.dims[i], 1);
  return WORK_PER_ELEMENT * (count + (call->input_count > 1 ? (double)call->inputs[1].count : 0));
}

#define AXIS "; Taxis: {int32, int64} = int64"
#define HASHED                                                                                   \
  "; T: {bool, reals, string}; out_idx: {int32, int64} = int32", .state_size = sizeof(unique_t), \
                                                                 .create = create_unique, .work = unique_work

const tr_kernel_def_t tr_unique_kernels[] = {
    {"Unique(x: T) -> (y: T, idx: out_idx)" HASHED, .compute = unique},
    {"UniqueV2(x: T, axis: Taxis) -> (y: T, idx: out_idx)" AXIS HASHED, .compute = unique},
    {"UniqueWithCounts(x: T) -> (y: T, idx: out_idx, count: out_idx)" HASHED, .compute = unique},
    {"UniqueWithCountsV2(x: T, axis: Taxis) -> (y: T, idx: out_idx, count: out_idx)" AXIS HASHED, .compute = unique},
    {"ListDiff(x: T, y: T) -> (out: T, idx: out_idx)" HASHED, .compute = list_diff},
    {0},
};
