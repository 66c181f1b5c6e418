// Conditional accumulators: they add up the gradients that are not stale, and give out their sum or mean once there
// are enough. A sparse one adds up slices, which it merges by their sorted indices.
#include "base/alloc.h"
#include "executor/locking.h"
#include "kernels/common/batch.h"
#include "kernels/common/convert.h"
#include "kernels/common/named_resource.h"
#include "kernels/common/waitable.h"
#include "kernels/state/in_place.h"
#include "kernels/training/family.h"

typedef struct {
  tr_dtype_t dtype;
  bool is_sparse;
  bool averages;
  tr_dims_t shape;
} options_t;

typedef struct {
  tr_tensor_t values;
  tr_tensor_t indices;  // If sparse: the index of each row of `values`,
  tr_tensor_t counts;   // and how many slices were added up in it. Both are int64.
  int64_t gradient_count;
} sum_t;

typedef struct {
  tr_waitable_t waitable;  // Guards `global_step`, `sum` and `is_adding`.
  options_t options;
  int64_t global_step;
  sum_t sum;
  // A gradient is added outside the waitable's mutex, by the holder of `adding`. Nobody takes the sum meanwhile.
  tr_group_lock_t adding;
  bool is_adding;
} accumulator_t;

static void sum_clear(sum_t *sum) {
  tr_tensor_release(&sum->values);
  tr_tensor_release(&sum->indices);
  tr_tensor_release(&sum->counts);
  *sum = (sum_t){0};
}

static void destroy_accumulator(tr_object_t *object) {
  sum_clear(&((accumulator_t *)object)->sum);
  tr_free(object);
}

static const tr_class_t accumulator_class = {"accumulator", destroy_accumulator};

static bool fits(const options_t *options, const sum_t *sum) {
  if (sum->values.dtype != options->dtype) return false;
  if (!options->is_sparse) return true;
  tr_shape_t rows = TR_SHAPE(sum->values.rank ? tr_row_count(&sum->values) : -1);
  return sum->indices.dtype == TR_INT64 && tr_shape_equal(tr_tensor_shape(&sum->indices), rows) &&
         sum->counts.dtype == TR_INT64 && tr_shape_equal(tr_tensor_shape(&sum->counts), rows);
}

// An average is computed in place, so the stream gets and gives copies of the values.
static void transfer_sum(accumulator_t *accumulator, tr_state_t *state) {
  sum_t *own = &accumulator->sum;
  sum_t sum = {.gradient_count = tr_state_count(state, "gradient count", own->gradient_count, INT32_MAX)};
  if (sum.gradient_count) {
    if (!state->is_restoring) tr_state_report(state, tr_tensor_clone(state->memory, &own->values, &sum.values));
    tr_tensor_share(&own->indices, &sum.indices);
    tr_tensor_share(&own->counts, &sum.counts);
    tr_state_tensor(state, "values", &sum.values);
    if (accumulator->options.is_sparse) tr_state_tensor(state, "indices", &sum.indices);
    if (accumulator->options.is_sparse) tr_state_tensor(state, "counts", &sum.counts);
    if (state->is_restoring && tr_state_check(state, "values", fits(&accumulator->options, &sum)))
      tr_state_report(state, tr_tensor_make_writable(state->memory, &sum.values));
  }
  bool is_restored = state->is_restoring && tr_state_is_ok(state);
  sum_clear(is_restored ? own : &sum);
  if (is_restored) *own = sum;
}

static void transfer(tr_object_t *resource, tr_state_t *state) {
  accumulator_t *accumulator = (accumulator_t *)resource;
  tr_lock(&accumulator->waitable.mutex);
  if (accumulator->is_adding) tr_state_report(state, tr_error(TR_ABORTED, "a gradient is being added"));
  tr_state_int(state, "global step", &accumulator->global_step, INT64_MIN, INT64_MAX - 1);
  transfer_sum(accumulator, state);
  tr_waitable_wake_and_unlock(&accumulator->waitable);
}

const tr_saveable_t tr_saveable_accumulator = {&accumulator_class, transfer};

typedef struct {
  tr_resource_name_t name;
  options_t options;
} maker_t;

static tr_status_t create_maker(const tr_setup_t *setup, void *state) {
  maker_t *maker = state;
  maker->options.dtype = tr_attr_dtype(setup->node, "dtype");
  maker->options.is_sparse = tr_node_is(setup->node, "SparseConditionalAccumulator");
  maker->options.averages = tr_str_is(tr_attr_string(setup->node, "reduction_type"), "MEAN");
  TR_TRY(tr_read_shape_attr(setup->node, "shape", &maker->options.shape));
  return tr_resource_name_init(setup, &accumulator_class, TR_PRIVATE_TO_KERNEL, &maker->name);
}

static tr_status_t make_accumulator(const tr_call_t *call, TR_UNUSED const char *name, tr_object_t **out_resource) {
  accumulator_t *accumulator = TR_NEW(accumulator_t);
  if (!accumulator) return tr_out_of_memory();
  tr_waitable_init(&accumulator->waitable, &accumulator_class);
  tr_group_lock_init(&accumulator->adding, &accumulator->waitable.object);
  accumulator->options = ((const maker_t *)call->state)->options;
  *out_resource = &accumulator->waitable.object;
  return TR_OK;
}

static tr_status_t open_accumulator(tr_call_t *call) {
  TR_AUTO_RESOURCE accumulator_t *accumulator = NULL;
  return tr_resource_publish(call, call->state, make_accumulator, &accumulator);
}

static tr_status_t check_kind(const accumulator_t *accumulator, tr_dtype_t dtype, bool is_sparse) {
  const options_t *options = &accumulator->options;
  TR_REQUIRE(options->dtype == dtype && options->is_sparse == is_sparse, "the accumulator is for %s gradients of %s",
             options->is_sparse ? "sparse" : "dense", tr_dtype_name(options->dtype));
  return TR_OK;
}

static tr_status_t add_dense(tr_call_t *call, const options_t *options, sum_t *sum) {
  tr_tensor_t *gradient = &call->inputs[2], *values = &sum->values;
  tr_shape_t shape = tr_tensor_is_set(values) ? tr_tensor_shape(values) : tr_dims_shape(&options->shape);
  TR_REQUIRE(tr_shape_compatible(shape, tr_tensor_shape(gradient)), "Shape mismatch: expected %s, got %s",
             TR_SHAPE_TEXT(shape), TR_TENSOR_SHAPE_TEXT(gradient));
  if (tr_tensor_is_set(values)) return tr_add_in_place(call, values, gradient);
  // An average is computed in place.
  if (options->averages && !tr_tensor_is_writable(gradient))
    return tr_tensor_clone(tr_call_memory(call), gradient, values);
  tr_tensor_move(gradient, values);
  return TR_OK;
}

static tr_status_t check_slices(const tr_call_t *call, const options_t *options, const tr_tensor_t *sum) {
  const tr_tensor_t *indices = &call->inputs[2], *values = &call->inputs[3], *dense_shape = &call->inputs[4];
  TR_TRY(tr_check_min_rank(values, "gradient_values", 1));
  TR_TRY(tr_check_shape(indices, "gradient_indices", TR_SHAPE(tr_row_count(values))));
  tr_shape_t declared = tr_dims_shape(&options->shape);
  bool has_known_shape = *(const bool *)call->state;
  for (int i = 0; i < declared.rank; i++) {
    int64_t size = declared.dims[i];
    TR_REQUIRE(!has_known_shape || (i < dense_shape->count && (size < 0 || size == tr_tensor_int(dense_shape, i))),
               "gradient_shape does not match %s in dimension %d", TR_SHAPE_TEXT(declared), i);
    TR_REQUIRE(i < values->rank && (i == 0 || size < 0 || size == tr_tensor_dims(values)[i]),
               "values of shape %s are not slices of %s", TR_TENSOR_SHAPE_TEXT(values), TR_SHAPE_TEXT(declared));
  }
  for (int64_t i = 0; declared.rank > 0 && declared.dims[0] >= 0 && i < indices->count; i++) {
    TR_REQUIRE(tr_tensor_int(indices, i) < declared.dims[0], "slice %" PRId64 " is not in shape %s",
               tr_tensor_int(indices, i), TR_SHAPE_TEXT(declared));
  }
  TR_REQUIRE(!tr_tensor_is_set(sum) || tr_shape_equal(tr_row_shape(sum), tr_row_shape(values)),
             "Shape mismatch: expected slices of %s, got %s", TR_SHAPE_TEXT(tr_row_shape(sum)),
             TR_SHAPE_TEXT(tr_row_shape(values)));
  return TR_OK;
}

// Walks two sorted lists of indices together. Each step gives the row of each list that has the next index, or -1.
typedef struct {
  const tr_tensor_t *indices[2];
  int64_t next[2];
} merge_t;

static bool merge_step(merge_t *merge, int64_t out_rows[2], int64_t *out_index) {
  *out_index = INT64_MAX;
  for (int side = 0; side < 2; side++) {
    if (merge->next[side] == merge->indices[side]->count) continue;
    *out_index = TR_MIN(*out_index, tr_tensor_int(merge->indices[side], merge->next[side]));
  }
  for (int side = 0; side < 2; side++) {
    const tr_tensor_t *indices = merge->indices[side];
    bool has_it = merge->next[side] < indices->count && tr_tensor_int(indices, merge->next[side]) == *out_index;
    out_rows[side] = has_it ? merge->next[side]++ : -1;
  }
  return out_rows[0] >= 0 || out_rows[1] >= 0;
}

static tr_status_t merge_slices(const tr_call_t *call, const sum_t *sum, sum_t *out_merged) {
  const tr_tensor_t *values = &call->inputs[3];
  tr_elementwise_t add;
  TR_TRY(tr_elementwise_init(&add, call->context->device->isa, "AddV2", values->dtype));
  const merge_t start = {.indices = {&sum->indices, &call->inputs[2]}};
  int64_t count = 0, rows[2], index;
  for (merge_t merge = start; merge_step(&merge, rows, &index);) count++;
  tr_memory_t *memory = tr_call_memory(call);
  TR_TRY(tr_batch_create(memory, values->dtype, count, tr_row_shape(values), &out_merged->values));
  TR_TRY(tr_tensor_create(memory, TR_INT64, TR_SHAPE(count), &out_merged->indices));
  TR_TRY(tr_tensor_create(memory, TR_INT64, TR_SHAPE(count), &out_merged->counts));
  int64_t *indices = tr_tensor_data(&out_merged->indices), *counts = tr_tensor_data(&out_merged->counts);
  size_t row_bytes = (size_t)tr_row_size(values) * tr_dtype_size(values->dtype);
  char *to = tr_tensor_data(&out_merged->values);
  for (merge_t merge = start; merge_step(&merge, rows, &index); to += row_bytes) {
    const char *kept = rows[0] >= 0 ? (const char *)tr_tensor_data(&sum->values) + rows[0] * row_bytes : NULL;
    const char *given = rows[1] >= 0 ? (const char *)tr_tensor_data(values) + rows[1] * row_bytes : NULL;
    *indices++ = index;
    *counts++ = (kept ? tr_tensor_int(&sum->counts, rows[0]) : 0) + (given ? 1 : 0);
    if (kept && given) {
      tr_elementwise_apply(&add, to, kept, given, tr_row_size(values));
    } else if (kept || given) {
      memcpy(to, kept ? kept : given, row_bytes);
    }
  }
  return TR_OK;
}

static tr_status_t add_sparse(const tr_call_t *call, const options_t *options, sum_t *sum) {
  TR_TRY(check_slices(call, options, &sum->values));
  sum_t merged = {.gradient_count = sum->gradient_count};
  tr_status_t status = merge_slices(call, sum, &merged);
  sum_clear(status ? &merged : sum);
  if (!status) *sum = merged;
  return status;
}

static tr_status_t create_sparse_apply(const tr_setup_t *setup, void *state) {
  *(bool *)state = tr_attr_bool(setup->node, "has_known_shape");
  return TR_OK;
}

// A rough time for a pass over the sum.
static double sum_nanos(const sum_t *sum) {
  return tr_tensor_is_set(&sum->values) ? 0.1 * (double)tr_tensor_bytes(&sum->values) + 10 * (double)sum->counts.count
                                        : 0;
}

static tr_status_t apply_gradient(tr_call_t *call) {
  bool is_sparse = call->input_count > 3;
  int64_t local_step;
  TR_TRY(tr_read_int(&call->inputs[1], "local_step", &local_step));
  TR_AUTO_RESOURCE accumulator_t *accumulator = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &accumulator_class, &accumulator));
  TR_TRY(check_kind(accumulator, call->inputs[is_sparse ? 3 : 2].dtype, is_sparse));
  TR_AUTO_LOCKS locks = {0};
  TR_TRY(tr_call_lock_one(call, &accumulator->adding, TR_EXCLUSIVE, &locks));
  tr_lock(&accumulator->waitable.mutex);
  sum_t sum = accumulator->sum;
  bool is_stale = local_step < accumulator->global_step;
  bool is_adding = accumulator->is_adding = !is_stale && tr_thread_has_time(sum_nanos(&sum));
  tr_unlock(&accumulator->waitable.mutex);
  if (!is_adding) return is_stale ? TR_OK : tr_call_move_to_stream(call, &locks);
  const options_t *options = &accumulator->options;
  tr_status_t status = is_sparse ? add_sparse(call, options, &sum) : add_dense(call, options, &sum);
  if (!status) sum.gradient_count++;
  tr_lock(&accumulator->waitable.mutex);
  accumulator->sum = sum;
  accumulator->is_adding = false;
  tr_waitable_wake_and_unlock(&accumulator->waitable);
  return status;
}

typedef struct {
  tr_waiting_op_t op;
  int64_t required_count;
  sum_t sum;
} take_t;

static tr_status_t create_take(const tr_setup_t *setup, void *state) {
  *(tr_dtype_t *)state = tr_attr_dtype(setup->node, "dtype");
  return TR_OK;
}

static tr_status_t prepare_take(tr_waiting_op_t *op) {
  const tr_call_t *call = op->call;
  int64_t *count = &((take_t *)op)->required_count;
  TR_TRY(tr_read_int(&call->inputs[1], "num_required", count));
  TR_REQUIRE(*count > 0, "num_required must be positive, but is %" PRId64, *count);
  op->wait_list = TR_CONSUMERS;
  TR_TRY(tr_call_find_resource(call, 0, &accumulator_class, &op->waitable));
  return check_kind((accumulator_t *)op->waitable, *(const tr_dtype_t *)call->state, call->output_count > 1);
}

// Whatever needs memory comes before the sum is taken, so that a failure loses nothing.
static tr_status_t make_room_to_take(tr_call_t *call, accumulator_t *accumulator) {
  const options_t *options = &accumulator->options;
  if (!options->is_sparse) return TR_OK;
  TR_TRY(tr_shape_to_vector(tr_tensor_shape(&accumulator->sum.values), &call->outputs[2]));
  *(int64_t *)tr_tensor_data(&call->outputs[2]) = options->shape.rank > 0 ? options->shape.dims[0] : -1;
  return TR_OK;
}

static tr_attempt_result_t attempt_take(tr_waiting_op_t *op) {
  take_t *take = (take_t *)op;
  accumulator_t *accumulator = (accumulator_t *)op->waitable;
  if (accumulator->is_adding || accumulator->sum.gradient_count < take->required_count) return TR_BLOCKED;
  tr_status_t status = make_room_to_take(op->call, accumulator);
  if (status) return tr_waiting_op_finish(op, status);
  take->sum = accumulator->sum;
  if (accumulator->options.averages) op->conclude_nanos = sum_nanos(&take->sum);
  accumulator->sum = (sum_t){0};
  accumulator->global_step++;
  return TR_FINISHED;
}

static tr_status_t average(const tr_call_t *call, sum_t *sum, bool is_sparse) {
  tr_isa_t isa = call->context->device->isa;
  tr_dtype_t dtype = sum->values.dtype;
  tr_elementwise_t divide;
  TR_TRY(tr_elementwise_init(&divide, isa, "Div", dtype));
  int64_t run = is_sparse ? tr_row_size(&sum->values) : sum->values.count;
  for (int64_t row = 0; row * run < sum->values.count; row++) {
    int64_t count = is_sparse ? tr_tensor_int(&sum->counts, row) : sum->gradient_count;
    _Alignas(double) char divisor[sizeof(double)];
    tr_convert(isa, dtype, divisor, TR_INT64, &count, 1);
    char *values = (char *)tr_tensor_data(&sum->values) + row * run * tr_dtype_size(dtype);
    tr_elementwise_apply_scalar(&divide, values, values, divisor, run);
  }
  return TR_OK;
}

static tr_status_t conclude_take(tr_waiting_op_t *op) {
  const options_t *options = &((accumulator_t *)op->waitable)->options;
  sum_t *sum = &((take_t *)op)->sum;
  tr_status_t status = options->averages ? average(op->call, sum, options->is_sparse) : TR_OK;
  tr_tensor_move(&sum->values, &op->call->outputs[options->is_sparse ? 1 : 0]);
  if (options->is_sparse) tr_tensor_move(&sum->indices, &op->call->outputs[0]);
  sum_clear(sum);
  return status;
}

static tr_status_t set_global_step(tr_call_t *call) {
  int64_t step;
  TR_TRY(tr_read_int(&call->inputs[1], "new_global_step", &step));
  TR_AUTO_RESOURCE accumulator_t *accumulator = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &accumulator_class, &accumulator));
  tr_lock(&accumulator->waitable.mutex);
  accumulator->global_step = step;
  tr_unlock(&accumulator->waitable.mutex);
  return TR_OK;
}

static tr_status_t count_gradients(tr_call_t *call) {
  TR_AUTO_RESOURCE accumulator_t *accumulator = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &accumulator_class, &accumulator));
  tr_lock(&accumulator->waitable.mutex);
  call->outputs[0] = tr_tensor_scalar(TR_INT32, &(int32_t){(int32_t)accumulator->sum.gradient_count});
  tr_unlock(&accumulator->waitable.mutex);
  return TR_OK;
}

static const tr_waiting_op_kind_t take = {.prepare = prepare_take, .attempt = attempt_take, .conclude = conclude_take};

#define MAKER(head)                                                                                \
  {                                                                                                \
    "stateful " head                                                                               \
    "; dtype: {floats}; shape: shape; container: string = ''; shared_name: string = ''; "          \
    "reduction_type: {'MEAN', 'SUM'} = 'MEAN'",                                                    \
        .state_size = sizeof(maker_t), .create = create_maker, .destroy = tr_resource_name_deinit, \
        .compute = open_accumulator                                                                \
  }
#define BOTH_FORMS(name, rest, ...) \
  {name "(handle: ref string" rest, __VA_ARGS__}, { "stateful Resource" name "(handle: resource" rest, __VA_ARGS__ }
#define TAKER                                                                                           \
  .data = &take, .state_size = sizeof(tr_dtype_t), .create = create_take, .start = tr_waiting_op_start, \
  .scratch_size = sizeof(take_t)

const tr_kernel_def_t tr_accumulator_kernels[] = {
    MAKER("ConditionalAccumulator() -> (handle: ref string)"),
    MAKER("SparseConditionalAccumulator() -> (handle: ref string)"),
    MAKER("ResourceConditionalAccumulator() -> (handle: resource)"),
    BOTH_FORMS("AccumulatorApplyGradient", ", local_step: int64, gradient: dtype) -> (); dtype: type",
               .compute = apply_gradient),
    BOTH_FORMS("AccumulatorTakeGradient", ", num_required: int32) -> (average: dtype); dtype: type", TAKER),
    BOTH_FORMS("AccumulatorSetGlobalStep", ", new_global_step: int64) -> ()", .compute = set_global_step),
    BOTH_FORMS("AccumulatorNumAccumulated", ") -> (num_accumulated: int32)", .compute = count_gradients),
    {"SparseAccumulatorApplyGradient(handle: ref string, local_step: int64, gradient_indices: int64, "
     "gradient_values: dtype, gradient_shape: int64) -> (); dtype: type; has_known_shape: bool",
     .state_size = sizeof(bool), .create = create_sparse_apply, .compute = apply_gradient},
    {"SparseAccumulatorTakeGradient(handle: ref string, num_required: int32) -> (indices: int64, values: dtype, "
     "shape: int64); dtype: type",
     TAKER},
    {0},
};
