// Crosses of ragged, sparse and dense columns, as a ragged tensor.
#include "kernels/sparse/cross.h"

#include "base/alloc.h"
#include "kernels/common/convert.h"
#include "kernels/ragged/family.h"
#include "kernels/ragged/splits.h"

typedef struct {
  tr_cross_spec_t spec;
  tr_dtype_t splits_dtype;
  int ragged_count;
  int sparse_count;
  char *order;  // An R, S or D for each column.
} state_t;

static int list_length(const tr_node_t *node, const char *name) { return (int)tr_attr_list(node, name)->n_type; }

static tr_status_t create(const tr_setup_t *setup, void *opaque) {
  const tr_node_t *node = setup->node;
  state_t *state = opaque;
  state->spec = tr_cross_spec_of(node, "out_values_type");
  state->splits_dtype = tr_attr_dtype(node, "out_row_splits_type");
  state->ragged_count = list_length(node, "ragged_values_types");
  state->sparse_count = list_length(node, "sparse_values_types");
  tr_str_t order = tr_attr_string(node, "input_order");
  int counts[UINT8_MAX + 1] = {0};
  for (size_t i = 0; i < order.size; i++) counts[(uint8_t)order.data[i]]++;
  TR_REQUIRE(counts['R'] == state->ragged_count && counts['R'] == list_length(node, "ragged_splits_types") &&
                 counts['S'] == state->sparse_count && counts['S'] == tr_attr_int(node, "Nsparse") &&
                 counts['D'] == list_length(node, "dense_types") &&
                 counts['R'] + counts['S'] + counts['D'] == (int64_t)order.size,
             "input_order '%.*s' does not match the inputs", TR_STR_ARGS(order));
  state->order = tr_strndup(order.data, order.size);
  return state->order ? TR_OK : tr_out_of_memory();
}

static void destroy(void *state) { tr_free(((state_t *)state)->order); }

static tr_status_t add_ragged(tr_cross_t *cross, const tr_tensor_t *values, const tr_tensor_t *splits) {
  TR_TRY(tr_check_rank(values, "a ragged column's values", 1));
  TR_TRY(tr_check_splits(splits, values->count));
  TR_AUTO_TENSOR wide_splits = {0};
  TR_TRY(tr_call_convert(cross->call, splits, TR_INT64, &wide_splits));
  return tr_cross_add(cross, values, &wide_splits, false);
}

static tr_status_t ragged_cross(tr_call_t *call) {
  const state_t *state = call->state;
  const tr_tensor_t *ragged = call->inputs;
  const tr_tensor_t *sparse = ragged + 2 * (ptrdiff_t)state->ragged_count;
  const tr_tensor_t *dense = sparse + 3 * (ptrdiff_t)state->sparse_count;
  TR_AUTO_CROSS cross = {.call = call, .spec = state->spec};
  for (const char *kind = state->order; *kind; kind++) {
    if (*kind == 'R') {
      TR_TRY(add_ragged(&cross, ragged, ragged + state->ragged_count));
      ragged++;
    } else {
      TR_TRY(*kind == 'S' ? tr_cross_add_sparse(&cross, sparse++, state->sparse_count)
                          : tr_cross_add_dense(&cross, dense++));
    }
  }
  TR_AUTO_TENSOR splits = {0};
  TR_TRY(tr_cross_finish(&cross, &call->outputs[0], &splits));
  return tr_narrow_splits(call, &splits, state->splits_dtype, &call->outputs[1]);
}

const tr_kernel_def_t tr_ragged_cross_kernels[] = {
    {"RaggedCross(ragged_values: ragged_values_types, ragged_row_splits: ragged_splits_types, "
     "sparse_indices: Nsparse*int64, sparse_values: sparse_values_types, sparse_shape: Nsparse*int64, "
     "dense_inputs: dense_types) -> (output_values: out_values_type, output_row_splits: out_row_splits_type); "
     "Nsparse: int >= 0; input_order: string; hashed_output: bool; num_buckets: int >= 0; hash_key: int; "
     "ragged_values_types: list({int64, string}) >= 0; ragged_splits_types: list({int32, int64}) >= 0; "
     "sparse_values_types: list({int64, string}) >= 0; dense_types: list({int64, string}) >= 0; "
     "out_values_type: {int64, string}; out_row_splits_type: {int32, int64}",
     .state_size = sizeof(state_t), .create = create, .destroy = destroy, .compute = ragged_cross,
     .work = tr_cross_work},
    {0},
};
