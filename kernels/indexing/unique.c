// Ops that find the distinct elements or slices of a tensor.
#include "base/random.h"
#include "kernels/array/concat.h"
#include "kernels/common/outputs.h"
#include "kernels/indexing/gather.h"
#include "kernels/indexing/groups.h"
#include "kernels/indexing/tables.h"

enum { WORK_PER_ELEMENT = 16 };

typedef struct {
  tr_dtype_t index_dtype;
  uint64_t seed;
} unique_t;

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
  const unique_t *state = call->state;
  int axis;
  TR_TRY(read_unique_axis(call, &axis));
  TR_AUTO_GROUPS groups = {0};
  TR_TRY(tr_find_groups(call, &call->inputs[0], axis, state->seed, &groups));
  TR_TRY(tr_gather(call, &call->inputs[0], &groups.firsts, axis, 0, &call->outputs[0]));
  const int32_t *group_of = tr_tensor_data(&groups.of_slice);
  int64_t count = groups.of_slice.count;
  if (state->index_dtype == TR_INT32) {
    tr_tensor_share(&groups.of_slice, &call->outputs[1]);
  } else {
    TR_TRY(tr_call_output(call, 1, TR_INT64, TR_SHAPE(count)));
    int64_t *wide = tr_tensor_data(&call->outputs[1]);
    for (int64_t i = 0; i < count; i++) wide[i] = group_of[i];
  }
  if (call->output_count < 3) return TR_OK;
  tr_tensor_t *sizes = &call->outputs[2];
  TR_TRY(tr_tensor_create_zeros(tr_call_memory(call), state->index_dtype, TR_SHAPE(groups.firsts.count), sizes));
  for (int64_t i = 0; i < count; i++) tr_tensor_set_index(sizes, group_of[i], tr_tensor_int(sizes, group_of[i]) + 1);
  return TR_OK;
}

// With y put before x, an element of x is kept if its group does not start in y.
static tr_status_t list_diff(tr_call_t *call) {
  const unique_t *state = call->state;
  const tr_tensor_t *x = &call->inputs[0];
  const tr_tensor_t *y = &call->inputs[1];
  TR_TRY(tr_check_rank(x, "x", 1));
  TR_TRY(tr_check_rank(y, "y", 1));
  TR_AUTO_TENSOR both = {0};
  TR_TRY(tr_concat(call, (tr_tensor_t[]){*y, *x}, 2, 0, &both));
  TR_AUTO_GROUPS groups = {0};
  TR_TRY(tr_find_groups(call, &both, 0, state->seed, &groups));
  const int32_t *group_of = (const int32_t *)tr_tensor_data(&groups.of_slice) + y->count;
  const int64_t *firsts = tr_tensor_data(&groups.firsts);
  int64_t kept = 0;
  for (int64_t i = 0; i < x->count; i++) kept += firsts[group_of[i]] >= y->count;
  TR_TRY(tr_call_output(call, 1, state->index_dtype, TR_SHAPE(kept)));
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
