// Normal distributions cut off at given bounds, after Robert, "Simulation of truncated normal variables".
//
// The samples come one after another from a single stream, so they are those that TensorFlow gives on one thread.
#include "kernels/common/convert.h"
#include "kernels/random/batch.h"
#include "kernels/random/family.h"
#include "kernels/random/variates.h"

enum { MEAN, DEVIATION, MINIMUM, MAXIMUM, PARAMETER_COUNT };
enum { MAX_REJECTIONS = 1000 };

// When all samples have the same parameters, they are drawn in runs of this many, each from a fresh block.
enum { SHARED_RUN = 100 };

typedef struct bounded bounded_t;

// Gives up to four standardized values, with NaN for each that is rejected, and returns how many.
typedef int propose_fn(const bounded_t *bounded, tr_philox_t *philox, double out_values[TR_BLOCK_WORDS]);

struct bounded {
  tr_dtype_t dtype;
  double mean;
  double scale;  // Negative if the distribution has been mirrored, so that its tail is on the right.
  double low;    // These two are standardized.
  double high;
  double rate;  // Of the best exponential proposal.
  propose_fn *propose;
};

static int propose_normal(const bounded_t *bounded, tr_philox_t *philox, double out_values[TR_BLOCK_WORDS]) {
  int count = tr_next_normals(philox, bounded->dtype, out_values);
  for (int i = 0; i < count; i++) {
    if (out_values[i] < bounded->low || out_values[i] > bounded->high) out_values[i] = NAN;
  }
  return count;
}

static int propose_uniform(const bounded_t *bounded, tr_philox_t *philox, double out_values[TR_BLOCK_WORDS]) {
  double heights[TR_BLOCK_WORDS];
  tr_next_uniforms(philox, bounded->dtype, out_values);
  int count = tr_next_uniforms(philox, bounded->dtype, heights);
  double peak = fmax(bounded->low, 0);
  for (int i = 0; i < count; i++) {
    double value = bounded->low + out_values[i] * (bounded->high - bounded->low);
    out_values[i] = heights[i] <= exp((peak - value) * (peak + value) / 2) ? value : NAN;
  }
  return count;
}

static int propose_exponential(const bounded_t *bounded, tr_philox_t *philox, double out_values[TR_BLOCK_WORDS]) {
  double uniforms[TR_BLOCK_WORDS];
  int count = tr_next_uniforms(philox, bounded->dtype, uniforms) / 2;
  for (ptrdiff_t i = 0; i < count; i++) {
    double value = bounded->low - log(uniforms[2 * i]) / bounded->rate;
    double distance = value - bounded->rate;
    out_values[i] = value < bounded->high && uniforms[2 * i + 1] <= exp(-distance * distance / 2) ? value : NAN;
  }
  return count;
}

static propose_fn *choose_proposal(const bounded_t *bounded) {
  const double wide = 1.3;
  double low = bounded->low;
  double high = bounded->high;
  if (low <= 0 && high >= 0 && (low < -wide || high > wide)) return propose_normal;
  double widest_uniform = exp(0.5 + low * (low - bounded->rate) / 2) / bounded->rate;
  return high - low < widest_uniform ? propose_uniform : propose_exponential;
}

static tr_status_t bounded_init(const double *parameters, tr_dtype_t dtype, bounded_t *bounded) {
  double minimum = parameters[MINIMUM];
  double maximum = parameters[MAXIMUM];
  TR_REQUIRE(parameters[DEVIATION] > 0 && minimum < maximum && (isfinite(minimum) || isfinite(maximum)),
             "Invalid parameters: the deviation (%g) must be positive, and the bounds (%g and %g) in order and not "
             "both infinite",
             parameters[DEVIATION], minimum, maximum);
  bool is_mirrored = isinf(minimum) || maximum < parameters[MEAN];
  bounded->dtype = dtype;
  bounded->mean = parameters[MEAN];
  bounded->scale = is_mirrored ? -parameters[DEVIATION] : parameters[DEVIATION];
  bounded->low = ((is_mirrored ? maximum : minimum) - bounded->mean) / bounded->scale;
  bounded->high = ((is_mirrored ? minimum : maximum) - bounded->mean) / bounded->scale;
  bounded->rate = (bounded->low + hypot(bounded->low, 2)) / 2;
  bounded->propose = choose_proposal(bounded);
  return TR_OK;
}

static tr_status_t draw_run(const double *parameters, tr_dtype_t dtype, tr_philox_t *philox, int64_t count,
                            int64_t stride, double *samples) {
  bounded_t bounded;
  TR_TRY(bounded_init(parameters, dtype, &bounded));
  int rejections = 0;
  for (int64_t kept = 0; kept < count;) {
    double values[TR_BLOCK_WORDS];
    int proposed = bounded.propose(&bounded, philox, values);
    for (int i = 0; i < proposed && kept < count; i++) {
      rejections = isnan(values[i]) ? rejections + 1 : 0;
      if (!rejections) samples[stride * kept++] = bounded.mean + bounded.scale * values[i];
    }
    if (rejections > MAX_REJECTIONS) {
      return tr_error(TR_INTERNAL, "found no sample between %g and %g deviations from the mean", bounded.low,
                      bounded.high);
    }
  }
  return TR_OK;
}

// The parameters go with the first dimension of the shape.
static tr_status_t draw_by_row(tr_call_t *call) {
  const tr_tensor_t *inputs = &call->inputs[1];
  tr_dims_t shape;
  TR_TRY(tr_read_shape(&call->inputs[0], "shape", &shape));
  TR_REQUIRE(shape.rank > 0, "shape must not be empty");
  for (int i = 0; i < PARAMETER_COUNT; i++) {
    TR_REQUIRE(inputs[i].rank <= 1 && (inputs[i].count == 1 || inputs[i].count == shape.dims[0]),
               "a parameter of shape %s is neither a scalar nor a vector of 1 or %" PRId64 " elements",
               TR_TENSOR_SHAPE_TEXT(&inputs[i]), shape.dims[0]);
  }
  TR_AUTO_TENSOR samples = {0};
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_DOUBLE, tr_dims_shape(&shape), &samples));

  bool are_shared =
      inputs[MEAN].count == 1 && inputs[DEVIATION].count == 1 && !inputs[MINIMUM].rank && !inputs[MAXIMUM].rank;
  int64_t run = are_shared ? SHARED_RUN : tr_shape_product(tr_dims_shape(&shape), 1, shape.rank);
  int64_t runs = are_shared ? (samples.count + run - 1) / run : shape.dims[0];
  tr_philox_t philox;
  TR_TRY(tr_random_stream(call, (uint64_t)runs * (uint64_t)(run + 3) * (MAX_REJECTIONS / 2), &philox));
  for (int64_t i = 0; i * run < samples.count; i++) {
    double parameters[PARAMETER_COUNT];
    for (int j = 0; j < PARAMETER_COUNT; j++) parameters[j] = tr_tensor_real(&inputs[j], inputs[j].count > 1 ? i : 0);
    double *first = (double *)tr_tensor_data(&samples) + i * run;
    TR_TRY(draw_run(parameters, inputs->dtype, &philox, TR_MIN(run, samples.count - i * run), 1, first));
  }
  return tr_call_convert(call, &samples, inputs->dtype, &call->outputs[0]);
}

static double by_row_work(const tr_call_t *call) { return 100 * tr_product_of_ints(&call->inputs[0]); }

// The parameters go with the last dimensions of the shape.
static tr_status_t draw_by_column(tr_call_t *call) {
  const tr_random_state_t *state = call->state;
  TR_AUTO_BATCH batch = {0};
  TR_TRY(tr_batch_init(call, PARAMETER_COUNT, &batch));
  tr_philox_t philox;
  TR_TRY(tr_random_stream(call, 0, &philox));
  double *samples = tr_tensor_data(&batch.samples);
  for (int64_t i = 0; i < batch.size; i++) {
    double parameters[TR_MAX_PARAMETERS] = {0};
    tr_batch_parameters(&batch, i, parameters);
    TR_TRY(draw_run(parameters, state->dtype, &philox, batch.samples_each, batch.size, samples + i));
  }
  return tr_batch_output(call, &batch);
}

const tr_kernel_def_t tr_random_bounded_normal_kernels[] = {
    {"stateful ParameterizedTruncatedNormal(shape: T, means: dtype, stdevs: dtype, minvals: dtype, maxvals: dtype) -> "
     "(output: dtype); dtype: {half, float, double}; T: {int32, int64}" TR_SEED_ATTRS,
     TR_RANDOM_OP(.source = TR_FROM_ATTRS), .compute = draw_by_row, .work = by_row_work},
    {"StatelessParameterizedTruncatedNormal(shape: S, seed: Tseed, means: dtype, stddevs: dtype, minvals: dtype, "
     "maxvals: dtype) -> (output: dtype); S: {int32, int64}; Tseed: {int32, int64} = int64; "
     "dtype: {half, float, double}",
     TR_RANDOM_OP(.source = TR_FROM_SEED, .source_input = 1), .compute = draw_by_column, .work = tr_batch_work},
    {0},
};
