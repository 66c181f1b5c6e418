// The gamma, Poisson and binomial distributions. A sample uses a varying amount of the stream, so each has a stretch
// to itself, numbered by distribution and then by sample.
#include <float.h>

#include "kernels/math/special.h"
#include "kernels/random/batch.h"
#include "kernels/random/family.h"
#include "kernels/random/variates.h"

enum { GAMMA, POISSON, BINOMIAL };

// With a smaller mean, counting events one by one is faster than rejection.
enum { LARGE_MEAN = 10 };
enum { BLOCKS_PER_COUNTED_BINOMIAL = 42 };
enum { MAX_POISSON_ATTEMPTS = 1000 };

static double log_factorial(double n) { return tr_log_gamma(n + 1); }

// Marsaglia and Tsang, "A simple method for generating gamma variables". The letters are theirs.
static double draw_gamma(tr_variates_t *variates, double alpha) {
  if (alpha == 1) return -log1p(-tr_variates_uniform(variates));
  double d = alpha < 1 ? alpha + 2.0 / 3 : alpha - 1.0 / 3;
  double c = 1 / (3 * sqrt(d));
  for (;;) {
    double x = tr_variates_normal(variates);
    double root = 1 + c * x;
    if (root <= 0) continue;
    double v = root * root * root;
    double u = tr_variates_uniform(variates);
    double square = x * x;
    if (u < 1 - 0.0331 * square * square || log(u) < square / 2 + d * (1 - v + log(v))) {
      return alpha < 1 ? d * v * pow(tr_variates_uniform(variates), 1 / alpha) : d * v;
    }
  }
}

// One proposal of Hörmann's transformed rejection. The letters here and in its users are his.
typedef struct {
  double k;
  double v;
  double margin;   // Of the first uniform value from the ends of its range.
  double density;  // The slope of the transformation there.
} proposal_t;

static proposal_t propose(tr_variates_t *variates, double a, double b, double c) {
  double u = tr_variates_uniform(variates) - 0.5;
  double margin = 0.5 - fabs(u);
  return (proposal_t){floor((2 * a / margin + b) * u + c), tr_variates_uniform(variates), margin,
                      a / (margin * margin) + b};
}

// "The transformed rejection method for generating Poisson random variables". Gives at most `highest`.
static double draw_large_poisson(tr_variates_t *variates, double rate, double highest) {
  double b = 0.931 + 2.53 * sqrt(rate);
  double a = 0.02483 * b - 0.059;
  for (int attempt = 0; attempt < MAX_POISSON_ATTEMPTS; attempt++) {
    proposal_t p = propose(variates, a, b, rate + 0.43);
    if (p.k > highest || p.k < 0 || (p.margin < 0.013 && p.v > p.margin)) continue;
    if (p.margin >= 0.07 && p.v <= 0.9277 - 3.6224 / (b - 2)) return p.k;
    double height = p.v * (1.1239 + 1.1328 / (b - 3.4)) / p.density;
    if (log(height) <= p.k * log(rate) - rate - log_factorial(p.k)) return p.k;
  }
  return highest;
}

static double highest_of(tr_dtype_t dtype) {
  switch (dtype) {
    case TR_HALF: return 65504;
    case TR_FLOAT: return FLT_MAX;
    case TR_INT32: return INT32_MAX;
    case TR_INT64: return 0x1p63 - 0x1p10;
    default: return DBL_MAX;
  }
}

static double draw_poisson(tr_variates_t *variates, double rate, tr_dtype_t dtype) {
  if (isnan(rate) || (rate == INFINITY && tr_dtype_in(dtype, TR_FLOATS))) return rate;
  if (rate > 2 * highest_of(dtype)) return highest_of(dtype);
  if (rate >= LARGE_MEAN) return draw_large_poisson(variates, rate, highest_of(dtype));
  double limit = exp(-rate);
  int events = 0;
  for (double product = tr_variates_uniform(variates); product > limit; events++) {
    product *= tr_variates_uniform(variates);
  }
  return events;
}

// What Stirling's formula lacks of the logarithm of k factorial.
static double stirling_error(double k) {
  if (k <= 9) {
    double next = floor(k) + 1;
    return log_factorial(next - 1) - (next - 0.5) * log(next) + next - log(2 * M_PI) / 2;
  }
  double inverse = 1 / (k + 1);
  return inverse * (1.0 / 12 - inverse * inverse * (1.0 / 360 - inverse * inverse / 1260));
}

// The logarithm of the probability of k successes in n trials over that of the mode, in a form that does not cancel.
static double log_binomial_ratio(double n, double probability, double k) {
  double odds = probability / (1 - probability);
  double mode = floor((n + 1) * probability);
  double errors = stirling_error(mode) + stirling_error(n - mode) - stirling_error(k) - stirling_error(n - k);
  return (mode + 0.5) * log((mode + 1) / (odds * (n - mode + 1))) + (n + 1) * log((n - mode + 1) / (n - k + 1)) +
         (k + 0.5) * log(odds * (n - k + 1) / (k + 1)) + errors;
}

// "The generation of binomial random variates".
static double draw_large_binomial(tr_variates_t *variates, double n, double probability) {
  double deviation = sqrt(n * probability * (1 - probability));
  double b = 1.15 + 2.53 * deviation;
  double a = 0.0248 * b + 0.01 * probability - 0.0873;
  for (;;) {
    proposal_t p = propose(variates, a, b, n * probability + 0.5);
    if (p.margin >= 0.07 && p.v <= 0.92 - 4.2 / b) return p.k;
    if (!(p.k >= 0 && p.k <= n)) continue;
    if (log(p.v * (2.83 + 5.1 / b) * deviation / p.density) <= log_binomial_ratio(n, probability, p.k)) return p.k;
  }
}

// Counts the geometric waits between successes that fit in the trials.
static double draw_small_binomial(tr_variates_t *variates, double trials, double probability) {
  double log_failure = log1p(-probability);
  double used = 0;
  for (int successes = 0;; successes++) {
    used += ceil(log(tr_variates_uniform(variates)) / log_failure);
    if (used > trials) return successes;
  }
}

typedef struct {
  const tr_batch_t *batch;
  int distribution;
  tr_dtype_t parameter_dtype;
  tr_dtype_t dtype;
  tr_philox_t philox;
} job_t;

static double draw_binomial(const job_t *job, uint64_t number, double trials, double probability) {
  if (trials <= 0 || probability <= 0) return 0;
  if (probability >= 1) return trials;
  if (!isfinite(trials) || isnan(probability)) return NAN;
  double rarer = fmin(probability, 1 - probability);
  bool is_large = tr_round_to(job->parameter_dtype, trials * rarer) >= LARGE_MEAN;
  uint64_t stride = is_large ? TR_BLOCKS_PER_OUTPUT : BLOCKS_PER_COUNTED_BINOMIAL;
  tr_variates_t variates = {.philox = tr_philox_skip(job->philox, number * stride)};
  double count = (is_large ? draw_large_binomial : draw_small_binomial)(&variates, trials, rarer);
  return probability > 0.5 ? trials - count : count;
}

static double draw_one(const job_t *job, uint64_t number, const double *parameters) {
  if (job->distribution == BINOMIAL) return draw_binomial(job, number, parameters[0], parameters[1]);
  tr_variates_t variates = {.philox = tr_philox_skip(job->philox, number * TR_BLOCKS_PER_OUTPUT)};
  if (job->distribution == GAMMA) return draw_gamma(&variates, parameters[0]);
  return draw_poisson(&variates, parameters[0], job->dtype);
}

static void draw_range(void *context, int64_t begin, int64_t end) {
  const job_t *job = context;
  const tr_batch_t *batch = job->batch;
  double *samples = tr_tensor_data(&batch->samples);
  int64_t member = begin % batch->size;
  int64_t sample = begin / batch->size;
  for (int64_t i = begin; i < end; i++) {
    double parameters[TR_MAX_PARAMETERS] = {0};
    tr_batch_parameters(batch, member, parameters);
    samples[i] = draw_one(job, (uint64_t)(member * batch->samples_each + sample), parameters);
    if (++member < batch->size) continue;
    member = 0;
    sample++;
  }
}

static tr_status_t draw(tr_call_t *call) {
  const tr_random_op_t *op = call->def->data;
  const tr_random_state_t *state = call->state;
  TR_AUTO_BATCH batch = {0};
  TR_TRY(tr_batch_init(call, op->distribution == BINOMIAL ? 2 : 1, &batch));
  // For binomials, this is how far TensorFlow moves a generator's variable.
  int64_t outputs = op->distribution == BINOMIAL ? 50 * batch.size * (batch.samples_each + 3) : batch.samples.count;
  job_t job = {&batch, op->distribution, call->inputs[call->input_count - 1].dtype, state->dtype, {.key = 0}};
  TR_TRY(tr_random_stream(call, (uint64_t)outputs * TR_BLOCKS_PER_OUTPUT, &job.philox));
  tr_call_shard(call, batch.samples.count, 80, draw_range, &job);
  return tr_batch_output(call, &batch);
}

#define DRAW(kind, ...) TR_RANDOM_OP(.distribution = (kind), __VA_ARGS__), .compute = draw, .work = tr_batch_work
#define COUNTS "{half, float, double, int32, int64}"
#define BINOMIAL_REST                                                                                               \
  ", counts: T, probs: T) -> (output: dtype); S: {int32, int64}; T: {half, float, double} = double; dtype: " COUNTS \
  " = int64"

const tr_kernel_def_t tr_random_rejection_kernels[] = {
    {"stateful RandomGamma(shape: S, alpha: T) -> (output: T); S: {int32, int64}; T: {floats}" TR_SEED_ATTRS,
     DRAW(GAMMA, .source = TR_FROM_ATTRS)},
    {"StatelessRandomGammaV2(shape: T, seed: Tseed, alpha: dtype) -> (output: dtype); dtype: {floats}; "
     "T: {int32, int64}; Tseed: {int32, int64} = int64",
     DRAW(GAMMA, .source = TR_FROM_SEED, .source_input = 1)},
    {"StatelessRandomGammaV3(shape: shape_dtype, " TR_KEY_INPUTS ", alpha: dtype) -> (output: dtype); dtype: {floats}; "
     "shape_dtype: {int32, int64} = int32",
     DRAW(GAMMA, .source = TR_FROM_KEY, .source_input = 1)},

    {"stateful RandomPoisson(shape: S, rate: dtype) -> (output: dtype); S: {int32, int64}; "
     "dtype: {half, float, double}" TR_SEED_ATTRS,
     DRAW(POISSON, .source = TR_FROM_ATTRS)},
    {"stateful RandomPoissonV2(shape: S, rate: R) -> (output: dtype); S: {int32, int64}; R: " COUNTS " = double; "
     "dtype: " COUNTS " = int64" TR_SEED_ATTRS,
     DRAW(POISSON, .source = TR_FROM_ATTRS)},
    {"StatelessRandomPoisson(shape: T, seed: Tseed, lam: Rtype) -> (output: dtype); Rtype: " COUNTS "; dtype: " COUNTS
     "; T: {int32, int64}; Tseed: {int32, int64} = int64",
     DRAW(POISSON, .source = TR_FROM_SEED, .source_input = 1)},

    {"StatelessRandomBinomial(shape: S, seed: Tseed" BINOMIAL_REST "; Tseed: {int32, int64} = int64",
     DRAW(BINOMIAL, .source = TR_FROM_SEED, .source_input = 1)},
    {"stateful StatefulRandomBinomial(resource: resource, algorithm: int64, shape: S" BINOMIAL_REST,
     DRAW(BINOMIAL, .source = TR_FROM_VARIABLE, .shape_input = 2)},
    {0},
};
