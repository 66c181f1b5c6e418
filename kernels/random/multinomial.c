// Draws classes by their logits. The samples are those that TensorFlow gives on one thread.
#include <float.h>
#include <math.h>

#include "kernels/common/convert.h"
#include "kernels/common/outputs.h"
#include "kernels/math/elementwise.h"
#include "kernels/random/family.h"
#include "kernels/random/source.h"

typedef struct {
  tr_random_state_t random;
  tr_elementwise_t exp;
} state_t;

static tr_status_t create(const tr_setup_t *setup, void *opaque) {
  state_t *state = opaque;
  TR_TRY(tr_elementwise_init(&state->exp, setup->device->isa, "Exp", TR_DOUBLE));
  return tr_random_create(setup, &state->random);
}

typedef struct {
  const tr_elementwise_t *exp;
  tr_philox_t philox;
  int64_t classes;
  int64_t samples_each;
  const tr_tensor_t *logits;
  double *totals;  // A row for each of the logits'. A shard uses only its first, which so stays in the cache.
  int64_t *samples;
} job_t;

// Gives the running totals of a row's weights. A logit that is not finite has no weight.
static void accumulate_weights(const job_t *job, int64_t row, double *totals) {
  int64_t count = job->classes;
  tr_convert(job->exp->isa, TR_DOUBLE, totals, job->logits->dtype, tr_tensor_element(job->logits, row * count), count);
  double largest = -DBL_MAX;
  for (int64_t i = 0; i < count; i++) {
    if (TR_UNLIKELY(!(totals[i] <= largest))) {
      if (isfinite(totals[i])) largest = totals[i];
      if (!isfinite(totals[i])) totals[i] = -INFINITY;
    }
  }
  for (int64_t i = 0; i < count; i++) totals[i] -= largest;
  tr_elementwise_apply(job->exp, totals, totals, NULL, count);
  double total = 0;
  for (int64_t i = 0; i < count; i++) {
    total += totals[i];
    totals[i] = total;
  }
}

// The number of totals that are at most `target`, of which there is at least one to look at.
static int64_t count_up_to(const double *totals, int64_t count, double target) {
  int64_t first = 0;
  while (count > 1) {
    int64_t half = count / 2;
    first += totals[first + half - 1] <= target ? half : 0;
    count -= half;
  }
  return first + (totals[first] <= target);
}

static void draw_rows(void *context, int64_t begin, int64_t end) {
  const job_t *job = context;
  int64_t earlier_samples = begin * job->samples_each;
  tr_draws_t draws = {.philox = tr_philox_skip(job->philox, (uint64_t)earlier_samples / 2)};
  if (earlier_samples % 2) tr_draw_double(&draws);
  double *totals = job->totals + begin * job->classes;
  for (int64_t row = begin; row < end; row++) {
    accumulate_weights(job, row, totals);
    for (int64_t i = 0; i < job->samples_each; i++) {
      double target = tr_draw_double(&draws) * totals[job->classes - 1];
      job->samples[row * job->samples_each + i] = count_up_to(totals, job->classes, target);
    }
  }
}

static double row_nanos(double classes, double samples) { return 6 * classes + 15 * samples; }

static tr_status_t multinomial(tr_call_t *call) {
  const state_t *state = call->state;
  job_t job = {.exp = &state->exp, .logits = &call->inputs[0]};
  TR_TRY(tr_check_rank(&call->inputs[0], "logits", 2));
  TR_TRY(tr_read_int(&call->inputs[1], "num_samples", &job.samples_each));
  TR_REQUIRE(job.samples_each >= 0, "num_samples should be nonnegative, got %" PRId64, job.samples_each);
  int64_t rows = tr_tensor_dims(&call->inputs[0])[0];
  job.classes = tr_tensor_dims(&call->inputs[0])[1];
  TR_REQUIRE(job.classes > 0, "num_classes should be positive, got 0");

  TR_AUTO_TENSOR totals = {0};
  TR_AUTO_TENSOR samples = {0};
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_DOUBLE, TR_SHAPE(rows, job.classes), &totals));
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_INT64, TR_SHAPE(rows, job.samples_each), &samples));
  job.totals = tr_tensor_data(&totals);
  job.samples = tr_tensor_data(&samples);
  uint64_t words_each = 2 * (uint64_t)((job.samples_each + 3) / 4 * 4);
  TR_TRY(tr_random_stream(call, (uint64_t)rows * words_each * TR_BLOCKS_PER_OUTPUT, &job.philox));
  tr_call_shard(call, rows, row_nanos((double)job.classes, (double)job.samples_each), draw_rows, &job);
  return tr_call_convert(call, &samples, state->random.dtype, &call->outputs[0]);
}

static double multinomial_work(const tr_call_t *call) {
  if (call->inputs[0].rank != 2) return 0;
  const int64_t *dims = tr_tensor_dims(&call->inputs[0]);
  return 4 * (double)dims[0] * row_nanos((double)dims[1], tr_product_of_ints(&call->inputs[1]));
}

#define DRAWING(...)                                                                             \
  .data = &(const tr_random_op_t){__VA_ARGS__}, .state_size = sizeof(state_t), .create = create, \
  .compute = multinomial, .work = multinomial_work

const tr_kernel_def_t tr_random_multinomial_kernels[] = {
    {"stateful Multinomial(logits: T, num_samples: int32) -> (output: output_dtype); T: {floats}; "
     "output_dtype: {int32, int64} = int64" TR_SEED_ATTRS,
     DRAWING(.source = TR_FROM_ATTRS)},
    {"StatelessMultinomial(logits: T, num_samples: int32, seed: Tseed) -> (output: output_dtype); T: {floats}; "
     "Tseed: {int32, int64} = int64; output_dtype: {int32, int64} = int64",
     DRAWING(.source = TR_FROM_SEED, .source_input = 2)},
    {0},
};
