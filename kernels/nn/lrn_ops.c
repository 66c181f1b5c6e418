// Local response normalization, x * norm^-beta, where norm = bias + alpha * (the sum of x² over neighbouring channels).
#include "kernels/common/convert.h"
#include "kernels/common/outputs.h"
#include "kernels/common/pieces.h"
#include "kernels/math/elementwise.h"
#include "kernels/nn/family.h"

enum { BLOCK_ELEMENTS = 2048, ELEMENT_NANOS = 3 };
enum { GRADIENT, IMAGE, RESULT };

typedef struct {
  int64_t radius;
  float bias, alpha, beta;
  tr_elementwise_t add, multiply, divide, log, exp, power;
} lrn_op_t;

static tr_status_t create_lrn(const tr_setup_t *setup, void *state) {
  lrn_op_t *op = state;
  tr_isa_t isa = setup->device->isa;
  op->radius = tr_attr_int(setup->node, "depth_radius");
  TR_REQUIRE(op->radius >= 0 && op->radius <= INT32_MAX, "depth_radius is %" PRId64, op->radius);
  op->bias = tr_attr_float(setup->node, "bias");
  op->alpha = tr_attr_float(setup->node, "alpha");
  op->beta = tr_attr_float(setup->node, "beta");
  TR_TRY(tr_elementwise_init(&op->add, isa, "AddV2", TR_FLOAT));
  TR_TRY(tr_elementwise_init(&op->multiply, isa, "Mul", TR_FLOAT));
  TR_TRY(tr_elementwise_init(&op->divide, isa, "Div", TR_FLOAT));
  TR_TRY(tr_elementwise_init(&op->log, isa, "Log", TR_FLOAT));
  TR_TRY(tr_elementwise_init(&op->power, isa, "Pow", TR_FLOAT));
  return tr_elementwise_init(&op->exp, isa, "Exp", TR_FLOAT);
}

typedef struct {
  const tr_call_t *call;
  int64_t channels;
  int64_t radius;
  tr_tensor_t inputs[RESULT + 1];
  tr_tensor_t output;
} lrn_t;

static void lrn_deinit(lrn_t *lrn) {
  for (size_t i = 0; i < TR_COUNT_OF(lrn->inputs); i++) tr_tensor_release(&lrn->inputs[i]);
  tr_tensor_release(&lrn->output);
}

// `spare` has room for twice the rows with `radius` zeros around each, which lets all the rows be summed in one run.
static void sum_neighbours(const lrn_t *lrn, const float *values, int64_t rows, float *spare, float *out_sums) {
  const lrn_op_t *op = lrn->call->state;
  size_t row_bytes = (size_t)lrn->channels * sizeof(float);
  int64_t stride = lrn->channels + lrn->radius;
  int64_t count = rows * stride - lrn->radius;
  float *padded = spare + count;
  memset(spare, 0, (size_t)(2 * (count + lrn->radius)) * sizeof(float));
  for (int64_t i = 0; i < rows; i++) memcpy(padded + lrn->radius + i * stride, values + i * lrn->channels, row_bytes);
  for (int64_t i = 0; i <= 2 * lrn->radius; i++) tr_elementwise_apply(&op->add, spare, spare, padded + i, count);
  for (int64_t i = 0; i < rows; i++) memcpy(out_sums + i * lrn->channels, spare + i * stride, row_bytes);
}

// Logarithms are several times faster than Pow, but need positive norms.
static void raise_norms(const lrn_op_t *op, const float *norms, int64_t count, float *out_powers) {
  float exponent = -op->beta;
  if (op->bias > 0 && op->alpha >= 0) {
    tr_elementwise_apply(&op->log, out_powers, norms, NULL, count);
    tr_elementwise_apply_scalar(&op->multiply, out_powers, out_powers, &exponent, count);
    tr_elementwise_apply(&op->exp, out_powers, out_powers, NULL, count);
  } else {
    tr_elementwise_apply_scalar(&op->power, out_powers, norms, &exponent, count);
  }
}

static tr_status_t normalize_rows(void *context, int64_t begin, int64_t end) {
  const lrn_t *lrn = context;
  const lrn_op_t *op = lrn->call->state;
  bool is_gradient = lrn->call->input_count > 1;
  int64_t first = begin * lrn->channels;
  int64_t count = (end - begin) * lrn->channels;
  TR_AUTO_TENSOR scratch = {0};
  TR_TRY(tr_tensor_create(tr_call_memory(lrn->call), TR_FLOAT, TR_SHAPE(2, 2 * count + (end - begin) * lrn->radius),
                          &scratch));
  float *norms = tr_tensor_data(&scratch);
  float *terms = norms + count;
  const char *x = tr_tensor_element(&lrn->inputs[is_gradient ? IMAGE : 0], first);
  const char *scaled = tr_tensor_element(&lrn->inputs[0], first);
  char *output = tr_tensor_element(&lrn->output, first);
  tr_elementwise_apply(&op->multiply, terms, x, x, count);
  sum_neighbours(lrn, terms, end - begin, terms + count, norms);
  tr_elementwise_apply_scalar(&op->multiply, norms, norms, &op->alpha, count);
  tr_elementwise_apply_scalar(&op->add, norms, norms, &op->bias, count);
  raise_norms(op, norms, count, terms);
  tr_elementwise_apply(&op->multiply, output, scaled, terms, count);
  if (!is_gradient) return TR_OK;

  // Each element also reaches its neighbours' results through their norms.
  tr_elementwise_apply(&op->multiply, terms, scaled, tr_tensor_element(&lrn->inputs[RESULT], first), count);
  tr_elementwise_apply(&op->divide, norms, terms, norms, count);
  sum_neighbours(lrn, norms, end - begin, terms + count, terms);
  tr_elementwise_apply(&op->multiply, terms, terms, x, count);
  tr_elementwise_apply_scalar(&op->multiply, terms, terms, &(float){-2 * op->alpha * op->beta}, count);
  tr_elementwise_apply(&op->add, output, output, terms, count);
  return TR_OK;
}

static tr_status_t compute_lrn(tr_call_t *call) {
  TR_TRY(tr_check_rank(&call->inputs[0], "the input", 4));
  tr_shape_t shape = tr_tensor_shape(&call->inputs[0]);
  TR_CLEANUP(lrn_deinit) lrn_t lrn = {.call = call, .channels = shape.dims[3]};
  lrn.radius = TR_MIN(((const lrn_op_t *)call->state)->radius, lrn.channels);
  for (int i = 0; i < call->input_count; i++) {
    TR_TRY(tr_check_shape(&call->inputs[i], i == IMAGE ? "input_image" : "output_image", shape));
    TR_TRY(tr_call_convert(call, &call->inputs[i], TR_FLOAT, &lrn.inputs[i]));
  }
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_FLOAT, shape, &lrn.output));
  if (lrn.output.count > 0) {
    TR_TRY(tr_call_pieces(call, lrn.output.count / lrn.channels, tr_divide_up(BLOCK_ELEMENTS, lrn.channels),
                          (double)lrn.channels * ELEMENT_NANOS, normalize_rows, &lrn));
  }
  return tr_call_convert(call, &lrn.output, call->inputs[0].dtype, &call->outputs[0]);
}

static double lrn_work(const tr_call_t *call) {
  return (double)call->inputs[0].count * (20 + 2 * (double)((const lrn_op_t *)call->state)->radius);
}

#define LRN .state_size = sizeof(lrn_op_t), .create = create_lrn, .compute = compute_lrn, .work = lrn_work
#define ATTRS                                                                                                      \
  "depth_radius: int = 5; bias: float = 1.0; alpha: float = 1.0; beta: float = 0.5; T: {half, bfloat16, float} = " \
  "float"

const tr_kernel_def_t tr_lrn_kernels[] = {
    {"LRN(input: T) -> (output: T); " ATTRS, LRN},
    {"LRNGrad(input_grads: T, input_image: T, output_image: T) -> (output: T); " ATTRS, LRN},
    {0},
};
