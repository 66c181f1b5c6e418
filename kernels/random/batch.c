#include "kernels/random/batch.h"

#include "kernels/common/broadcast.h"
#include "kernels/common/convert.h"

void tr_batch_deinit(tr_batch_t *batch) {
  for (int i = 0; i < TR_MAX_PARAMETERS; i++) tr_tensor_release(&batch->parameters[i]);
  tr_tensor_release(&batch->samples);
}

static tr_status_t common_shape(const tr_tensor_t *parameters, int count, tr_dims_t *out_shape) {
  out_shape->rank = 0;
  for (int i = 0; i < count; i++) {
    int64_t dims[TR_MAX_RANK];
    tr_shape_t joined;
    TR_TRY(tr_broadcast_shapes(tr_dims_shape(out_shape), tr_tensor_shape(&parameters[i]), dims, &joined));
    tr_dims_set(out_shape, joined);
  }
  return TR_OK;
}

static tr_status_t stretch(const tr_call_t *call, const tr_tensor_t *parameter, tr_shape_t shape,
                           tr_tensor_t *out_values) {
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_DOUBLE, shape, out_values));
  tr_shape_t own_shape = tr_tensor_shape(parameter);
  tr_broadcast_t broadcast;
  tr_broadcast_init(&broadcast, shape, &own_shape, 1);
  double *values = tr_tensor_data(out_values);
  for (int64_t i = 0; i < out_values->count; i++) {
    values[i] = tr_tensor_real(parameter, tr_broadcast_offset(&broadcast, 0, i));
  }
  return TR_OK;
}

tr_status_t tr_batch_init(const tr_call_t *call, int parameter_count, tr_batch_t *batch) {
  const tr_random_op_t *op = call->def->data;
  const tr_tensor_t *parameters = &call->inputs[call->input_count - parameter_count];
  tr_dims_t batch_dims;
  TR_TRY(common_shape(parameters, parameter_count, &batch_dims));
  tr_shape_t batch_shape = tr_dims_shape(&batch_dims);
  tr_dims_t dims;
  TR_TRY(tr_read_shape(&call->inputs[op->shape_input], "shape", &dims));
  if (op->source == TR_FROM_ATTRS) TR_TRY(tr_dims_append(&dims, batch_shape));
  tr_shape_t shape = tr_dims_shape(&dims);
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_DOUBLE, shape, &batch->samples));
  if (batch->samples.count == 0) return TR_OK;

  int sample_rank = shape.rank - batch_shape.rank;
  TR_REQUIRE(sample_rank >= 0 && tr_shape_equal(tr_shape_part(shape, sample_rank, shape.rank), batch_shape),
             "shape %s must end with the shape of the parameters, %s", TR_SHAPE_TEXT(shape),
             TR_SHAPE_TEXT(batch_shape));
  batch->samples_each = tr_shape_product(shape, 0, sample_rank);
  batch->size = tr_shape_product(shape, sample_rank, shape.rank);
  for (int i = 0; i < parameter_count; i++) TR_TRY(stretch(call, &parameters[i], batch_shape, &batch->parameters[i]));
  return TR_OK;
}

tr_status_t tr_batch_output(tr_call_t *call, const tr_batch_t *batch) {
  const tr_random_state_t *state = call->state;
  return tr_call_convert(call, &batch->samples, state->dtype, &call->outputs[0]);
}

double tr_batch_work(const tr_call_t *call) {
  const tr_random_op_t *op = call->def->data;
  double repeats = op->source == TR_FROM_ATTRS ? (double)call->inputs[call->input_count - 1].count : 1;
  return 300 * repeats * tr_product_of_ints(&call->inputs[op->shape_input]);
}
