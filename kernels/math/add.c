// The sums that are more than a binary formula: of many tensors, of variants, of strings, and with a bias.
#include "kernels/math/add.h"

#include "kernels/common/batch.h"
#include "kernels/common/broadcast.h"
#include "kernels/math/driver.h"
#include "kernels/math/family.h"
#include "tensor/tensor_list.h"
#include "tensor/tensor_map.h"

typedef struct {
  const tr_elementwise_t *add;
  const tr_tensor_t *terms;
  int term_count;  // At least 2.
  char *sum;       // May be one of the first two terms.
} sum_t;

// Goes through all the terms for one tile of the sum, which stays in the cache meanwhile.
static void sum_range(void *context, int64_t begin, int64_t end) {
  enum { TILE = 2048 };
  const sum_t *job = context;
  for (; begin < end; begin += TILE) {
    int64_t offset = begin * job->add->operand_sizes[0];
    const char *so_far = (const char *)tr_tensor_data(job->terms) + offset;
    for (int k = 1; k < job->term_count; k++) {
      const char *term = (const char *)tr_tensor_data(&job->terms[k]) + offset;
      tr_elementwise_apply(job->add, job->sum + offset, so_far, term, TR_MIN(TILE, end - begin));
      so_far = job->sum + offset;
    }
  }
}

static tr_status_t add_tensors(const tr_call_t *call, const tr_tensor_t *a, const tr_tensor_t *b, int depth,
                               tr_tensor_t *out_sum);

// A key that a map lacks counts as zero there.
static tr_status_t add_to_map(const tr_call_t *call, tr_variant_t *sum, const tr_variant_t *term, int depth) {
  for (int64_t i = 0; i + 1 < term->count; i += 2) {
    int64_t index;
    TR_TRY(tr_tensor_map_place(sum, tr_call_memory(call), &term->items[i], &index));
    TR_AUTO_TENSOR value = {0};
    TR_TRY(add_tensors(call, &sum->items[index], &term->items[i + 1], depth, &value));
    TR_TRY(tr_variant_set_item(sum, index, &value));
  }
  return TR_OK;
}

// An empty variant of the kind of `a` and `b`. A list knows all that either knows of the elements' shape.
static tr_status_t begin_sum(const tr_variant_t *a, const tr_variant_t *b, tr_variant_t **out_sum) {
  if (tr_variant_is_list(a)) {
    tr_dtype_t dtype = tr_tensor_list_header(a)->dtype;
    TR_REQUIRE(dtype == tr_tensor_list_header(b)->dtype, "cannot add lists of %s and %s", tr_dtype_name(dtype),
               tr_dtype_name(tr_tensor_list_header(b)->dtype));
    tr_dims_t shape;
    tr_dims_set(&shape, tr_tensor_list_shape(a));
    TR_TRY(tr_dims_merge(&shape, tr_tensor_list_shape(b)));
    *out_sum = tr_tensor_list_create(dtype, tr_dims_shape(&shape), -1);
  } else {
    *out_sum = tr_variant_create(a->type_name, a->metadata, 0);
  }
  return *out_sum ? TR_OK : tr_out_of_memory();
}

// Stores the sum as element `index` of `sums`.
static tr_status_t add_variants(const tr_call_t *call, tr_variant_t *a, tr_variant_t *b, int depth, tr_tensor_t *sums,
                                int64_t index) {
  enum { MAX_DEPTH = 100 };
  if (!a || !b) {
    tr_tensor_set_object(sums, index, tr_retain((tr_object_t *)(a ? a : b)));
    return TR_OK;
  }
  TR_REQUIRE(depth < MAX_DEPTH, "cannot add variants that are nested more than %d deep", MAX_DEPTH);
  bool is_map = strcmp(a->type_name, TR_TENSOR_MAP_NAME) == 0;
  TR_REQUIRE(
      strcmp(a->type_name, b->type_name) == 0 && (is_map || a->count == b->count) && !a->local_state && !b->local_state,
      "cannot add a %s of %" PRId64 " items and a %s of %" PRId64, a->type_name, a->count, b->type_name, b->count);
  tr_variant_t *sum = NULL;
  TR_TRY(begin_sum(a, b, &sum));
  tr_tensor_set_object(sums, index, &sum->object);
  if (is_map) {
    TR_TRY(add_to_map(call, sum, a, depth + 1));
    return add_to_map(call, sum, b, depth + 1);
  }
  sum->depth = TR_MAX(a->depth, b->depth);
  TR_TRY(tr_variant_resize(sum, tr_call_memory(call), a->count));
  for (int64_t i = 0; i < a->count; i++)
    TR_TRY(add_tensors(call, &a->items[i], &b->items[i], depth + 1, &sum->items[i]));
  return TR_OK;
}

static tr_status_t add_tensors(const tr_call_t *call, const tr_tensor_t *a, const tr_tensor_t *b, int depth,
                               tr_tensor_t *out_sum) {
  if (!tr_tensor_is_set(a) || !tr_tensor_is_set(b)) {
    tr_tensor_share(tr_tensor_is_set(a) ? a : b, out_sum);
    return TR_OK;
  }
  TR_REQUIRE(a->dtype == b->dtype && tr_shape_equal(tr_tensor_shape(a), tr_tensor_shape(b)) &&
                 tr_dtype_in(a->dtype, TR_NUMBERS | 1 << TR_VARIANT),
             "cannot add %s %s and %s %s", tr_dtype_name(a->dtype), TR_TENSOR_SHAPE_TEXT(a), tr_dtype_name(b->dtype),
             TR_TENSOR_SHAPE_TEXT(b));
  TR_AUTO_TENSOR sum = {0};
  TR_TRY(tr_tensor_create(tr_call_memory(call), a->dtype, tr_tensor_shape(a), &sum));
  if (a->dtype == TR_VARIANT) {
    for (int64_t i = 0; i < a->count; i++) {
      TR_TRY(add_variants(call, (tr_variant_t *)tr_tensor_object(a, i), (tr_variant_t *)tr_tensor_object(b, i), depth,
                          &sum, i));
    }
  } else {
    tr_elementwise_t add;
    TR_TRY(tr_elementwise_init(&add, call->context->device->isa, "AddV2", a->dtype));
    sum_t job = {&add, (tr_tensor_t[]){*a, *b}, 2, tr_tensor_data(&sum)};
    tr_call_shard(call, sum.count, add.loop.nanos, sum_range, &job);
  }
  tr_tensor_move(&sum, out_sum);
  return TR_OK;
}

tr_status_t tr_add_tensors(const tr_call_t *call, const tr_tensor_t *a, const tr_tensor_t *b, tr_tensor_t *out_sum) {
  *out_sum = (tr_tensor_t){0};
  return add_tensors(call, a, b, 0, out_sum);
}

// Strings and variants have no loop, and keep a zeroed state.
static tr_status_t create_add(const tr_setup_t *setup, void *state) {
  tr_dtype_t dtype = tr_attr_dtype(setup->node, "T");
  return tr_dtype_in(dtype, TR_OBJECTS) ? TR_OK : tr_elementwise_init(state, setup->device->isa, "AddV2", dtype);
}

static tr_status_t fold_inputs(tr_call_t *call) {
  tr_tensor_move(call->inputs, call->outputs);
  for (int k = 1; k < call->input_count; k++) {
    TR_AUTO_TENSOR so_far = {0};
    tr_tensor_move(call->outputs, &so_far);
    TR_TRY(tr_add_tensors(call, &so_far, &call->inputs[k], call->outputs));
  }
  return TR_OK;
}

static bool are_float_scalars(const tr_call_t *call) {
  int ranks = 0;
  for (int k = 0; k < call->input_count; k++) ranks |= call->inputs[k].rank;
  return ranks == 0 && call->inputs->dtype == TR_FLOAT;
}

// A sum of losses or of squared norms. A call of the loop for each term would cost more than the term.
static tr_status_t add_float_scalars(tr_call_t *call) {
  float sum = *(const float *)tr_tensor_data(call->inputs);
  for (int k = 1; k < call->input_count; k++) sum += *(const float *)tr_tensor_data(&call->inputs[k]);
  call->outputs[0] = tr_tensor_scalar(TR_FLOAT, &sum);
  return TR_OK;
}

static tr_status_t compute_add_n(tr_call_t *call) {
  const tr_tensor_t *first = call->inputs;
  if (call->input_count == 1 || first->dtype == TR_VARIANT) return fold_inputs(call);
  if (are_float_scalars(call)) return add_float_scalars(call);
  for (int k = 1; k < call->input_count; k++) {
    TR_REQUIRE(tr_shape_equal(tr_tensor_shape(&call->inputs[k]), tr_tensor_shape(first)),
               "the inputs must have the same shape, but input 0 has %s and input %d has %s",
               TR_TENSOR_SHAPE_TEXT(first), k, TR_TENSOR_SHAPE_TEXT(&call->inputs[k]));
  }
  if (!tr_call_reuse_input(call, 0, 0)) TR_TRY(tr_call_output_like(call, 1, 0));
  sum_t job = {call->state, call->inputs, call->input_count, tr_tensor_data(call->outputs)};
  tr_call_shard(call, first->count, (double)job.add->loop.nanos * job.term_count, sum_range, &job);
  return TR_OK;
}

// What a variant holds could be of any size.
static double add_n_work(const tr_call_t *call) {
  return (call->inputs->dtype == TR_VARIANT ? 1e6 : (double)call->inputs->count) * call->input_count;
}

static tr_status_t concatenate_strings(tr_call_t *call) {
  const tr_tensor_t *inputs = call->inputs;
  tr_shape_t shapes[] = {tr_tensor_shape(&inputs[0]), tr_tensor_shape(&inputs[1])};
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_broadcast_shapes(shapes[0], shapes[1], dims, &shape));
  TR_TRY(tr_call_output(call, 0, TR_STRING, shape));
  if (call->outputs->count == 0) return TR_OK;
  tr_broadcast_t broadcast;
  tr_broadcast_init(&broadcast, shape, shapes, 2);
  for (int64_t i = 0; i < call->outputs->count; i++) {
    tr_str_t head = tr_tensor_string(&inputs[0], tr_broadcast_offset(&broadcast, 0, i));
    tr_str_t tail = tr_tensor_string(&inputs[1], tr_broadcast_offset(&broadcast, 1, i));
    tr_string_t *joined = tr_string_create(head.size + tail.size);
    if (!joined) return tr_out_of_memory();
    memcpy(joined->data, head.data, head.size);
    memcpy(joined->data + head.size, tail.data, tail.size);
    tr_tensor_set_object(call->outputs, i, &joined->object);
  }
  return TR_OK;
}

static tr_status_t compute_add(tr_call_t *call) {
  return call->inputs->dtype == TR_STRING ? concatenate_strings(call) : tr_binary_compute(call);
}

static double add_work(const tr_call_t *call) {
  return call->inputs->dtype == TR_STRING ? 200 * tr_broadcast_count(call) : tr_elementwise_work(call);
}

typedef struct {
  tr_elementwise_t add;
  bool has_channels_first;
} bias_add_t;

static tr_status_t create_bias_add(const tr_setup_t *setup, void *state) {
  bias_add_t *kernel = state;
  kernel->has_channels_first = tr_node_is(setup->node, "BiasAdd") && tr_attr_choice(setup->node, "data_format") == 1;
  return create_add(setup, &kernel->add);
}

static tr_status_t compute_bias_add(tr_call_t *call) {
  const bias_add_t *kernel = call->state;
  tr_shape_t shape = tr_tensor_shape(call->inputs);
  TR_TRY(tr_check_min_rank(call->inputs, "value", 2));
  int axis = kernel->has_channels_first ? 1 : shape.rank - 1;
  tr_dims_t bias;
  tr_dims_set(&bias, tr_shape_part(shape, axis, axis + 1));
  TR_TRY(tr_check_shape(&call->inputs[1], "bias", tr_dims_shape(&bias)));
  while (bias.rank < shape.rank - axis) bias.dims[bias.rank++] = 1;
  return tr_elementwise_broadcast(call, &kernel->add, (tr_shape_t[]){shape, tr_dims_shape(&bias)});
}

const tr_kernel_def_t tr_add_kernels[] = {
    {.signature = "Add(x: T, y: T) -> (z: T); T: {numbers, string}",
     .state_size = sizeof(tr_elementwise_t),
     .create = create_add,
     .compute = compute_add,
     .work = add_work},
    {.signature = "AddN(inputs: N*T) -> (sum: T); N: int >= 1; T: {numbers, variant}",
     .state_size = sizeof(tr_elementwise_t),
     .create = create_add,
     .compute = compute_add_n,
     .work = add_n_work},
    {.signature = "AccumulateNV2(inputs: N*T) -> (sum: T); N: int >= 1; T: {numbers}; shape: shape",
     .state_size = sizeof(tr_elementwise_t),
     .create = create_add,
     .compute = compute_add_n},
    {.signature = "BiasAdd(value: T, bias: T) -> (output: T); T: {numbers}; data_format: {'NHWC', 'NCHW'} = 'NHWC'",
     .state_size = sizeof(bias_add_t),
     .create = create_bias_add,
     .compute = compute_bias_add},
    {.signature = "BiasAddV1(value: T, bias: T) -> (output: T); T: {numbers}",
     .state_size = sizeof(bias_add_t),
     .create = create_bias_add,
     .compute = compute_bias_add},
    {0},
};
