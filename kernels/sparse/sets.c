// Operations on the sets that lie along a tensor's last axis. The members of both operands are sorted together by
// set and by value, and one pass then picks those of the result.
#include <stdlib.h>
#include <strings.h>

#include "kernels/sparse/family.h"
#include "kernels/sparse/sort.h"
#include "kernels/sparse/sparse.h"

// Which operands hold a value. An operation is the set of those cases in which it keeps the value.
enum { IN_A = 1, IN_B = 2, IN_BOTH = IN_A | IN_B };

static const struct {
  const char *name;
  unsigned kept;
} operations[] = {
    {"a-b", 1 << IN_A},
    {"b-a", 1 << IN_B},
    {"intersection", 1 << IN_BOTH},
    {"union", 1 << IN_A | 1 << IN_B | 1 << IN_BOTH},
};

typedef struct {
  bool validates;
  unsigned kept;
} state_t;

static tr_status_t create_size(const tr_setup_t *setup, void *state) {
  *(state_t *)state = (state_t){tr_attr_bool(setup->node, "validate_indices"), 1 << IN_A};
  return TR_OK;
}

static tr_status_t create_operation(const tr_setup_t *setup, void *state) {
  tr_str_t name = tr_attr_string(setup->node, "set_operation");
  for (size_t i = 0; i < TR_COUNT_OF(operations); i++) {
    if (name.size == strlen(operations[i].name) && strncasecmp(name.data, operations[i].name, name.size) == 0) {
      *(state_t *)state = (state_t){tr_attr_bool(setup->node, "validate_indices"), operations[i].kept};
      return TR_OK;
    }
  }
  return tr_invalid("Invalid set_operation '%.*s'", TR_STR_ARGS(name));
}

typedef struct {
  const tr_tensor_t *values;
  tr_shape_t shape;
  tr_tensor_t offsets;  // Of each value in a dense tensor. Empty if the operand is dense.
} operand_t;

// Start from a zeroed one.
typedef struct {
  int operand_count;
  operand_t operands[2];
  tr_shape_t set_shape;  // The operands' shape without its last dimension.
  tr_tensor_t values;    // Those of the first operand, then those of the second.
  tr_tensor_t keys;      // For each of them, the number of its set, and an integer that sorts as it does.
  tr_tensor_t order;     // In the end, it starts with the values that the result has.
  int64_t kept_count;
} members_t;

static void members_deinit(members_t *members) {
  tr_tensor_release(&members->operands[0].offsets);
  tr_tensor_release(&members->operands[1].offsets);
  tr_tensor_release(&members->values);
  tr_tensor_release(&members->keys);
  tr_tensor_release(&members->order);
}

#define AUTO_MEMBERS TR_CLEANUP(members_deinit) members_t

static tr_status_t add_operand(const tr_call_t *call, const tr_tensor_t *inputs, bool is_sparse, members_t *members) {
  operand_t *operand = &members->operands[members->operand_count++];
  *operand = (operand_t){.values = &inputs[is_sparse], .shape = tr_tensor_shape(inputs)};
  if (is_sparse) {
    tr_sparse_t sparse;
    TR_TRY(tr_sparse_of(inputs, &sparse));
    TR_TRY(tr_sparse_dense_offsets(call, &sparse, &operand->offsets));
    if (((const state_t *)call->state)->validates) TR_TRY(tr_sparse_check_order(&sparse, &operand->offsets));
    operand->shape = tr_sparse_shape(&sparse);
  }
  TR_REQUIRE(operand->shape.rank >= 2, "sets must have a rank of at least 2, not %d", operand->shape.rank);
  tr_shape_t set_shape = tr_shape_part(operand->shape, 0, operand->shape.rank - 1);
  TR_REQUIRE(members->operand_count == 1 || tr_shape_equal(set_shape, members->set_shape),
             "the shapes %s and %s must agree in all but their last dimensions",
             TR_SHAPE_TEXT(members->operands[0].shape), TR_SHAPE_TEXT(operand->shape));
  members->set_shape = set_shape;
  return TR_OK;
}

static int compare_strings(const void *a, const void *b, void *strings) {
  tr_str_t left = tr_tensor_string(strings, *(const int64_t *)a);
  tr_str_t right = tr_tensor_string(strings, *(const int64_t *)b);
  int order = memcmp(left.data, right.data, TR_MIN(left.size, right.size));
  return order ? order : (left.size > right.size) - (left.size < right.size);
}

// Keys each string by its place among the distinct ones.
static tr_status_t rank_strings(const tr_call_t *call, members_t *members) {
  TR_AUTO_TENSOR sorted = {0};
  TR_TRY(tr_call_int64s(call, members->values.count, &sorted));
  int64_t *order = tr_int64s(&sorted);
  for (int64_t i = 0; i < sorted.count; i++) order[i] = i;
  qsort_r(order, (size_t)sorted.count, sizeof *order, compare_strings, &members->values);
  for (int64_t i = 0, rank = 0; i < sorted.count; i++) {
    rank += i > 0 && compare_strings(&order[i - 1], &order[i], &members->values) != 0;
    tr_int64s(&members->keys)[2 * order[i] + 1] = rank;
  }
  return TR_OK;
}

static tr_status_t make_keys(const tr_call_t *call, members_t *members) {
  tr_dtype_t dtype = members->operands[0].values->dtype;
  int64_t count = 0;
  for (int i = 0; i < members->operand_count; i++) count += members->operands[i].values->count;
  TR_TRY(tr_tensor_create(tr_call_memory(call), dtype, TR_SHAPE(count), &members->values));
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_INT64, TR_SHAPE(count, 2), &members->keys));
  int64_t *key = tr_int64s(&members->keys);
  for (int i = 0; i < members->operand_count; i++) {
    const operand_t *operand = &members->operands[i];
    tr_place_elements(&members->values, i ? members->operands[0].values->count : 0, operand->values);
    for (int64_t j = 0; j < operand->values->count; j++) {
      int64_t offset = tr_tensor_is_set(&operand->offsets) ? tr_int64s(&operand->offsets)[j] : j;
      *key++ = offset / operand->shape.dims[operand->shape.rank - 1];
      *key++ = dtype == TR_STRING ? 0 : tr_tensor_int(operand->values, j);
    }
  }
  return dtype == TR_STRING ? rank_strings(call, members) : TR_OK;
}

static tr_status_t pick_members(const tr_call_t *call, members_t *members) {
  const state_t *state = call->state;
  TR_TRY(make_keys(call, members));
  tr_keys_t keys = tr_keys_of_matrix(&members->keys);
  TR_TRY(tr_keys_sort(call, keys, &members->order));
  int64_t *order = tr_int64s(&members->order);
  int64_t first_of_b = members->operands[0].values->count;
  for (int64_t begin = 0; begin < keys.count;) {
    int64_t end = tr_keys_run_end(keys, order, begin);
    int holders = (order[begin] < first_of_b ? IN_A : 0) | (order[end - 1] >= first_of_b ? IN_B : 0);
    if (state->kept >> holders & 1) order[members->kept_count++] = order[begin];
    begin = end;
  }
  return TR_OK;
}

static int64_t set_of_kept(const members_t *members, int64_t index) {
  return tr_int64s(&members->keys)[2 * tr_int64s(&members->order)[index]];
}

static tr_status_t set_size(tr_call_t *call) {
  AUTO_MEMBERS members = {0};
  TR_TRY(add_operand(call, call->inputs, true, &members));
  TR_TRY(pick_members(call, &members));
  TR_TRY(tr_tensor_create_zeros(tr_call_memory(call), TR_INT32, members.set_shape, &call->outputs[0]));
  int32_t *sizes = tr_tensor_data(&call->outputs[0]);
  for (int64_t i = 0; i < members.kept_count; i++) sizes[set_of_kept(&members, i)]++;
  return TR_OK;
}

static double set_size_work(const tr_call_t *call) {
  const tr_tensor_t *shape = &call->inputs[2];
  double sets = 1;
  for (int64_t i = 0; i < TR_MIN(shape->count - 1, TR_MAX_RANK); i++) sets *= (double)tr_int64s(shape)[i];
  return sets + tr_sparse_work(call);
}

// A dense operand is one input and a sparse one three, and a dense one never comes after a sparse one.
static tr_status_t set_operation(tr_call_t *call) {
  bool is_a_sparse = call->input_count == 6;
  AUTO_MEMBERS members = {0};
  TR_TRY(add_operand(call, call->inputs, is_a_sparse, &members));
  TR_TRY(add_operand(call, &call->inputs[is_a_sparse ? 3 : 1], call->input_count > 2, &members));
  TR_TRY(pick_members(call, &members));

  int last_axis = members.set_shape.rank;
  TR_TRY(tr_call_output(call, 0, TR_INT64, TR_SHAPE(members.kept_count, last_axis + 1)));
  int64_t *index = tr_int64s(&call->outputs[0]);
  int64_t largest = 0;
  for (int64_t i = 0, size = 0; i < members.kept_count; i++, index += last_axis + 1) {
    if (i > 0 && set_of_kept(&members, i) != set_of_kept(&members, i - 1)) size = 0;
    tr_index_at_offset(members.set_shape, set_of_kept(&members, i), index);
    index[last_axis] = size++;
    largest = TR_MAX(largest, size);
  }
  TR_TRY(tr_shape_vector(call, members.operands[0].shape, &call->outputs[2]));
  tr_int64s(&call->outputs[2])[last_axis] = largest;
  return tr_take_rows(call, &members.values, tr_int64s(&members.order), members.kept_count, NULL, &call->outputs[1]);
}

#define ATTRS "validate_indices: bool = true; T: {int8, int16, int32, int64, uint8, uint16, string}"
#define OUTPUTS " -> (result_indices: int64, result_values: T, result_shape: int64); set_operation: string; " ATTRS
#define OPERATION \
  .state_size = sizeof(state_t), .create = create_operation, .compute = set_operation, .work = tr_sparse_work

const tr_kernel_def_t tr_sparse_set_kernels[] = {
    {"SetSize(set_indices: int64, set_values: T, set_shape: int64) -> (size: int32); " ATTRS,
     .state_size = sizeof(state_t), .create = create_size, .compute = set_size, .work = set_size_work},
    {"DenseToDenseSetOperation(set1: T, set2: T)" OUTPUTS, OPERATION},
    {"DenseToSparseSetOperation(set1: T, set2_indices: int64, set2_values: T, set2_shape: int64)" OUTPUTS, OPERATION},
    {"SparseToSparseSetOperation(set1_indices: int64, set1_values: T, set1_shape: int64, set2_indices: int64, "
     "set2_values: T, set2_shape: int64)" OUTPUTS,
     OPERATION},
    {0},
};
