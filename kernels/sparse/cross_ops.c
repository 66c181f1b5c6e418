// Crosses of sparse and dense columns, as a sparse tensor.
#include "kernels/sparse/cross.h"
#include "kernels/sparse/family.h"

typedef struct {
  tr_cross_spec_t spec;
  int sparse_count;
  int dense_count;
} state_t;

static tr_status_t create(const tr_setup_t *setup, void *opaque) {
  const tr_node_t *node = setup->node;
  state_t *state = opaque;
  state->sparse_count = (int)tr_attr_list(node, "sparse_types")->n_type;
  state->dense_count = (int)tr_attr_list(node, "dense_types")->n_type;
  TR_REQUIRE(state->sparse_count == tr_attr_int(node, "N"), "there are %d sparse values for %" PRId64 " indices",
             state->sparse_count, tr_attr_int(node, "N"));
  if (!tr_op_find_attr(node->op, "internal_type")) return TR_OK;
  state->spec = tr_cross_spec_of(node, "out_type");
  for (int i = 0; tr_attr_dtype(node, "internal_type") == TR_STRING && i < node->inputs.count; i++) {
    bool holds_features = i / TR_MAX(state->sparse_count, 1) == 1 || i >= 3 * state->sparse_count;
    TR_REQUIRE(!holds_features || tr_type_dtype(node->input_types[i]) == TR_STRING,
               "internal_type is string, but input %d is not", i);
  }
  return TR_OK;
}

static tr_status_t output_layout(tr_call_t *call, const tr_tensor_t *all_splits) {
  const int64_t *splits = tr_int64s(all_splits);
  int64_t rows = all_splits->count - 1;
  TR_TRY(tr_call_output(call, 0, TR_INT64, TR_SHAPE(splits[rows], 2)));
  int64_t *index = tr_int64s(&call->outputs[0]);
  int64_t longest = 0;
  for (int64_t row = 0; row < rows; row++) {
    int64_t length = splits[row + 1] - splits[row];
    longest = TR_MAX(longest, length);
    for (int64_t i = 0; i < length; i++) {
      *index++ = row;
      *index++ = i;
    }
  }
  return tr_shape_vector(call, TR_SHAPE(rows, longest), &call->outputs[2]);
}

static tr_status_t cross_with(tr_call_t *call, tr_cross_spec_t spec) {
  const state_t *state = call->state;
  TR_AUTO_CROSS cross = {.call = call, .spec = spec};
  for (int i = 0; i < state->sparse_count; i++)
    TR_TRY(tr_cross_add_sparse(&cross, &call->inputs[i], state->sparse_count));
  for (int i = 0; i < state->dense_count; i++)
    TR_TRY(tr_cross_add_dense(&cross, &call->inputs[3 * state->sparse_count + i]));
  TR_AUTO_TENSOR splits = {0};
  TR_TRY(tr_cross_finish(&cross, &call->outputs[1], &splits));
  return output_layout(call, &splits);
}

static tr_status_t cross_by_attrs(tr_call_t *call) { return cross_with(call, ((const state_t *)call->state)->spec); }

static tr_status_t cross_texts(tr_call_t *call) {
  const tr_tensor_t *separator = &call->inputs[call->input_count - 1];
  TR_TRY(tr_check_rank(separator, "sep", 0));
  return cross_with(call, (tr_cross_spec_t){.dtype = TR_STRING, .separator = tr_tensor_string(separator, 0)});
}

static tr_status_t cross_hashes(tr_call_t *call) {
  const tr_tensor_t *options = &call->inputs[call->input_count - 3];
  tr_cross_spec_t spec = {.dtype = TR_INT64};
  int64_t is_strong = 0;
  TR_TRY(tr_read_int(&options[0], "num_buckets", &spec.buckets));
  TR_TRY(tr_read_int(&options[1], "strong_hash", &is_strong));
  TR_TRY(tr_check_shape(&options[2], "salt", TR_SHAPE(2)));
  if (is_strong) spec.salt = tr_tensor_data(&options[2]);
  return cross_with(call, spec);
}

#define COLUMNS "(indices: N*int64, values: sparse_types, shapes: N*int64, dense_inputs: dense_types"
#define REST                                                                                                  \
  ", output_shape: int64); N: int >= 0; sparse_types: list({int64, string}) >= 0; dense_types: list({int64, " \
  "string}) >= 0"
#define CROSSING(function) .state_size = sizeof(state_t), .create = create, .compute = (function), .work = tr_cross_work

const tr_kernel_def_t tr_sparse_cross_kernels[] = {
    {"SparseCross" COLUMNS ") -> (output_indices: int64, output_values: out_type" REST
     "; hashed_output: bool; num_buckets: int >= 0; hash_key: int; out_type: {int64, string}; "
     "internal_type: {int64, string}",
     CROSSING(cross_by_attrs)},
    {"SparseCrossV2" COLUMNS ", sep: string) -> (output_indices: int64, output_values: string" REST,
     CROSSING(cross_texts)},
    {"SparseCrossHashed" COLUMNS ", num_buckets: int64, strong_hash: bool, salt: int64) -> "
     "(output_indices: int64, output_values: int64" REST,
     CROSSING(cross_hashes)},
    {0},
};
