#include "kernels/math/driver.h"

#include "kernels/common/broadcast.h"

tr_status_t tr_elementwise_create(const tr_setup_t *setup, void *state) {
  const tr_node_t *node = setup->node;
  tr_elementwise_t *op = state;
  TR_TRY(tr_elementwise_init(op, setup->device->isa, node->op_name, tr_type_dtype(node->input_types[0])));
  if (op->result_dtype != node->output_types[0]) {
    return tr_error(TR_UNIMPLEMENTED, "%s of %s gives %s, not %s", node->op_name, tr_dtype_name(op->dtype),
                    tr_dtype_name(op->result_dtype), tr_dtype_name(node->output_types[0]));
  }
  if (setup->def->data) op->parameter = tr_attr_float(node, setup->def->data);
  return TR_OK;
}

double tr_broadcast_count(const tr_call_t *call) {
  int rank = 0;
  for (int k = 0; k < call->input_count; k++) rank = TR_MAX(rank, call->inputs[k].rank);
  double count = 1;
  for (int from_end = 1; from_end <= rank; from_end++) {
    int64_t size = 1;
    for (const tr_tensor_t *input = call->inputs; input < call->inputs + call->input_count; input++) {
      if (from_end <= input->rank) size = TR_MAX(size, tr_tensor_dims(input)[input->rank - from_end]);
    }
    count *= (double)size;
  }
  return count;
}

__attribute__((noinline)) static double work_in_general(const tr_call_t *call) {
  return tr_broadcast_count(call) * ((const tr_elementwise_t *)call->state)->loop.nanos * 4;
}

double tr_elementwise_work(const tr_call_t *call) {
  const tr_elementwise_t *op = call->state;
  const tr_tensor_t *first = call->inputs;
  const tr_tensor_t *last = &call->inputs[call->input_count - 1];
  if (call->input_count > 2 || (first->rank | last->rank) > 1) return work_in_general(call);
  return (double)TR_MAX(first->count, last->count) * op->loop.nanos * 4;
}

typedef struct {
  const tr_elementwise_t *op;
  tr_stretch_t whole;
  tr_broadcast_t broadcast;
} job_t;

static void run_stretch(void *context, int64_t position, const int64_t offsets[TR_BROADCAST_OPERANDS], int64_t count) {
  const job_t *job = context;
  const tr_elementwise_t *op = job->op;
  tr_stretch_t run = job->whole;
  run.out = (char *)run.out + position * tr_dtype_size(op->result_dtype);
  run.count = count;
  for (int k = 0; k < op->loop.arity; k++) run.in[k] = (const char *)run.in[k] + offsets[k] * op->operand_sizes[k];
  tr_elementwise_run(op, &run);
}

static void run_range(void *context, int64_t begin, int64_t end) {
  tr_broadcast_walk(&((job_t *)context)->broadcast, begin, end, run_stretch, context);
}

enum { LONG_ROW_BYTES = 4096 };

// Where a short row meets each row of a matrix, as a bias does, repeats it in `long_row` so that the runs are long.
static void lengthen_rows(job_t *job, char long_row[LONG_ROW_BYTES]) {
  tr_broadcast_t *broadcast = &job->broadcast;
  if (broadcast->rank != 2 || job->op->loop.arity != 2 || job->whole.repeats) return;
  int row_operand = broadcast->dims[1].strides[0] ? 1 : 0;
  int64_t row_bytes = broadcast->dims[0].size * job->op->operand_sizes[row_operand];
  int64_t copies = TR_MIN(LONG_ROW_BYTES / row_bytes, broadcast->dims[1].size / 8);
  if (copies < 2) return;
  for (int64_t i = 0; i < copies; i++) memcpy(long_row + i * row_bytes, job->whole.in[row_operand], row_bytes);
  job->whole.in[row_operand] = long_row;
  broadcast->dims[0].size *= copies;
  broadcast->dims[1].strides[!row_operand] *= copies;
}

// Sets the first output, over an input if one can be spared.
static tr_status_t make_output(tr_call_t *call, const tr_elementwise_t *op, tr_shape_t shape) {
  for (int k = 0; k < op->loop.arity; k++) {
    const tr_tensor_t *input = &call->inputs[k];
    bool fits = input->dtype == op->result_dtype && !tr_dtype_in(input->dtype, TR_OBJECTS) &&
                tr_shape_equal(tr_tensor_shape(input), shape);
    if (fits && tr_call_reuse_input(call, k, 0)) return TR_OK;
  }
  return tr_call_output(call, 0, op->result_dtype, shape);
}

tr_status_t tr_elementwise_broadcast(tr_call_t *call, const tr_elementwise_t *op, const tr_shape_t *shapes) {
  int arity = op->loop.arity;
  int64_t dims[TR_MAX_OPERANDS - 1][TR_MAX_RANK];
  tr_shape_t shape = shapes[0];
  for (int k = 1; k < arity; k++) TR_TRY(tr_broadcast_shapes(shape, shapes[k], dims[k - 1], &shape));
  TR_TRY(make_output(call, op, shape));
  int64_t count = call->outputs->count;
  if (count == 0) return TR_OK;
  if (arity == 2) TR_TRY(tr_elementwise_check(op, &call->inputs[1]));

  job_t job;
  job.op = op;
  job.whole = (tr_stretch_t){.out = tr_tensor_data(call->outputs), .parameter = op->parameter};
  tr_broadcast_init(&job.broadcast, shape, shapes, arity);
  for (int k = 0; k < arity; k++) {
    job.whole.in[k] = tr_tensor_data(&call->inputs[k]);
    if (!job.broadcast.dims[0].strides[k]) job.whole.repeats |= 1U << k;
  }
  _Alignas(64) char long_row[LONG_ROW_BYTES];
  lengthen_rows(&job, long_row);
  tr_call_shard(call, count, op->loop.nanos + 8.0 / (double)job.broadcast.dims[0].size, run_range, &job);
  return TR_OK;
}

// Each slower path is out of line, so that the faster ones save no registers for it.
__attribute__((noinline)) static tr_status_t compute_unary_in_general(tr_call_t *call) {
  tr_shape_t shape = tr_tensor_shape(call->inputs);
  return tr_elementwise_broadcast(call, call->state, &shape);
}

__attribute__((noinline)) static tr_status_t compute_binary_in_general(tr_call_t *call) {
  const tr_elementwise_t *op = call->state;
  tr_shape_t shapes[] = {tr_tensor_shape(&call->inputs[0]), tr_tensor_shape(&call->inputs[1])};
  if (op->loop.rule == TR_EQUAL_COUNTS && call->inputs[0].count == call->inputs[1].count) shapes[1] = shapes[0];
  if (op->loop.rule == TR_EQUAL_COUNTS || op->loop.rule == TR_EQUAL_SHAPES) {
    TR_REQUIRE(tr_shape_equal(shapes[0], shapes[1]), "the inputs must have the same shape, but have %s and %s",
               TR_SHAPE_TEXT(shapes[0]), TR_SHAPE_TEXT(shapes[1]));
  }
  return tr_elementwise_broadcast(call, op, shapes);
}

TR_ALWAYS_INLINE bool reuses(tr_call_t *call, const tr_elementwise_t *op, int input) {
  return call->inputs[input].flags == TR_TENSOR_BUFFERED && op->dtype == op->result_dtype &&
         tr_call_reuse_input(call, input, 0);
}

tr_status_t tr_unary_compute(tr_call_t *call) {
  const tr_elementwise_t *op = call->state;
  const tr_tensor_t *input = call->inputs;
  if (input->count == 0 || input->count > op->direct_count) return compute_unary_in_general(call);
  if (!reuses(call, op, 0)) TR_TRY(tr_output_shaped_like(call, input, op->result_dtype));
  op->loop.run(&(tr_stretch_t){tr_tensor_data(call->outputs), {tr_tensor_data(input)}, input->count, 0, op->parameter});
  return TR_OK;
}

// `repeats` marks the operand that is a scalar where the other is not.
TR_ALWAYS_INLINE tr_status_t compute_one_run(tr_call_t *call, unsigned repeats) {
  const tr_elementwise_t *op = call->state;
  const tr_tensor_t *whole = &call->inputs[repeats & 1];
  if (whole->count == 0 || whole->count > op->direct_count) return compute_binary_in_general(call);
  tr_stretch_t run = {
      NULL, {tr_tensor_data(&call->inputs[0]), tr_tensor_data(&call->inputs[1])}, whole->count, repeats, op->parameter};
  if (repeats != 1 && reuses(call, op, 0)) {
    run.out = call->inputs[0].data;
  } else if (repeats != 2 && reuses(call, op, 1)) {
    run.out = call->inputs[1].data;
  } else {
    TR_TRY(tr_output_shaped_like(call, whole, op->result_dtype));
    run.out = tr_tensor_data(call->outputs);
  }
  op->loop.run(&run);
  return TR_OK;
}

__attribute__((noinline)) static tr_status_t compute_binary_of_tensors(tr_call_t *call) {
  const tr_elementwise_t *op = call->state;
  const tr_tensor_t *a = &call->inputs[0];
  const tr_tensor_t *b = &call->inputs[1];
  bool are_vectors = a->rank == 1 && b->rank == 1;
  if (are_vectors ? a->count == b->count : tr_shape_equal(tr_tensor_shape(a), tr_tensor_shape(b)))
    return compute_one_run(call, 0);
  if (op->loop.rule != TR_ANY_OPERANDS || (a->rank && b->rank)) return compute_binary_in_general(call);
  return compute_one_run(call, a->rank ? 2 : 1);
}

tr_status_t tr_binary_compute(tr_call_t *call) {
  const tr_elementwise_t *op = call->state;
  const tr_tensor_t *a = &call->inputs[0];
  const tr_tensor_t *b = &call->inputs[1];
  if (a->rank | b->rank | ((a->flags | b->flags) & TR_TENSOR_BUFFERED)) return compute_binary_of_tensors(call);
  tr_tensor_t *output = call->outputs;
  output->count = 1;
  output->dtype = op->result_dtype;
  output->flags = 0;
  output->rank = 0;
  tr_stretch_t run = {output->inline_bytes, {a->inline_bytes, b->inline_bytes}, 1, 0, op->parameter};
  if (TR_UNLIKELY(op->direct_count == 0)) {
    tr_elementwise_run(op, &run);
    return tr_elementwise_check(op, b);
  }
  op->loop.run(&run);
  return TR_OK;
}
