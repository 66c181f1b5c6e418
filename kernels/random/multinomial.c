// Draws classes by their logits. The samples are those that TensorFlow gives on one thread.
#include <math.h>

#include "kernels/common/convert.h"
#include "kernels/random/family.h"
#include "kernels/random/source.h"

typedef struct {
  tr_philox_t philox;
  int64_t classes;
  int64_t samples_each;
  double *logits;  // Each row is overwritten with its running totals.
  int64_t *samples;
} job_t;

// A logit that is not finite has no weight.
static void accumulate_weights(double *logits, int64_t count) {
  double largest = -INFINITY;
  for (int64_t i = 0; i < count; i++) largest = isfinite(logits[i]) && logits[i] > largest ? logits[i] : largest;
  double total = 0;
  for (int64_t i = 0; i < count; i++) {
    if (isfinite(logits[i])) total += exp(logits[i] - largest);
    logits[i] = total;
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
  for (int64_t row = begin; row < end; row++) {
    double *totals = job->logits + row * job->classes;
    accumulate_weights(totals, job->classes);
    for (int64_t i = 0; i < job->samples_each; i++) {
      double target = tr_draw_double(&draws) * totals[job->classes - 1];
      job->samples[row * job->samples_each + i] = count_up_to(totals, job->classes, target);
    }
  }
}

static double row_nanos(double classes, double samples) { return 6 * classes + 15 * samples; }

static tr_status_t multinomial(tr_call_t *call) {
  const tr_random_state_t *state = call->state;
  job_t job = {0};
  TR_TRY(tr_check_rank(&call->inputs[0], "logits", 2));
  TR_TRY(tr_read_int(&call->inputs[1], "num_samples", &job.samples_each));
  TR_REQUIRE(job.samples_each >= 0, "num_samples should be nonnegative, got %" PRId64, job.samples_each);
  int64_t rows = tr_tensor_dims(&call->inputs[0])[0];
  job.classes = tr_tensor_dims(&call->inputs[0])[1];
  TR_REQUIRE(job.classes > 0, "num_classes should be positive, got 0");

  TR_AUTO_TENSOR logits = {0};
  TR_AUTO_TENSOR samples = {0};
  TR_TRY(tr_call_convert(call, &call->inputs[0], TR_DOUBLE, &logits));
  TR_TRY(tr_tensor_make_writable(tr_call_memory(call), &logits));
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_INT64, TR_SHAPE(rows, job.samples_each), &samples));
  job.logits = tr_tensor_data(&logits);
  job.samples = tr_tensor_data(&samples);
  uint64_t words_each = 2 * (uint64_t)((job.samples_each + 3) / 4 * 4);
  TR_TRY(tr_random_stream(call, (uint64_t)rows * words_each * TR_BLOCKS_PER_OUTPUT, &job.philox));
  tr_call_shard(call, rows, row_nanos((double)job.classes, (double)job.samples_each), draw_rows, &job);
  return tr_call_convert(call, &samples, state->dtype, &call->outputs[0]);
}

static double multinomial_work(const tr_call_t *call) {
  if (call->inputs[0].rank != 2) return 0;
  const int64_t *dims = tr_tensor_dims(&call->inputs[0]);
  return 4 * (double)dims[0] * row_nanos((double)dims[1], tr_product_of_ints(&call->inputs[1]));
}

const tr_kernel_def_t tr_random_multinomial_kernels[] = {
    {"stateful Multinomial(logits: T, num_samples: int32) -> (output: output_dtype); T: {floats}; "
     "output_dtype: {int32, int64} = int64" TR_SEED_ATTRS,
     TR_RANDOM_OP(.source = TR_FROM_ATTRS), .compute = multinomial, .work = multinomial_work},
    {"StatelessMultinomial(logits: T, num_samples: int32, seed: Tseed) -> (output: output_dtype); T: {floats}; "
     "Tseed: {int32, int64} = int64; output_dtype: {int32, int64} = int64",
     TR_RANDOM_OP(.source = TR_FROM_SEED, .source_input = 2), .compute = multinomial, .work = multinomial_work},
    {0},
};
