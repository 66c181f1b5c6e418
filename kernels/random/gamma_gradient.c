// How a sample of a gamma distribution moves with the shape parameter, if its quantile stays the same.
#include <math.h>

#include "kernels/common/broadcast.h"
#include "kernels/math/driver.h"
#include "kernels/math/special.h"
#include "kernels/random/family.h"

enum { GRADIENT_NANOS = 200 };

typedef struct {
  tr_call_t *call;
  tr_broadcast_t broadcast;
} job_t;

static double gradient_at(double alpha, double sample) {
  if (sample == 0) return 0;
  double density = exp((alpha - 1) * log(sample) - sample - tr_log_gamma(alpha));
  return -tr_incomplete_gamma(alpha, sample).lower_slope / density;
}

static void fill_range(void *context, int64_t begin, int64_t end) {
  const job_t *job = context;
  const tr_tensor_t *inputs = job->call->inputs;
  void *output = tr_tensor_data(&job->call->outputs[0]);
  for (int64_t i = begin; i < end; i++) {
    double gradient = gradient_at(tr_tensor_real(&inputs[0], tr_broadcast_offset(&job->broadcast, 0, i)),
                                  tr_tensor_real(&inputs[1], tr_broadcast_offset(&job->broadcast, 1, i)));
    if (inputs->dtype == TR_FLOAT) ((float *)output)[i] = (float)gradient;
    if (inputs->dtype == TR_DOUBLE) ((double *)output)[i] = gradient;
  }
}

static tr_status_t gamma_gradient(tr_call_t *call) {
  tr_shape_t operands[] = {tr_tensor_shape(&call->inputs[0]), tr_tensor_shape(&call->inputs[1])};
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_broadcast_shapes(operands[0], operands[1], dims, &shape));
  TR_TRY(tr_call_output(call, 0, call->inputs[0].dtype, shape));
  if (call->outputs[0].count == 0) return TR_OK;
  job_t job = {.call = call};
  tr_broadcast_init(&job.broadcast, shape, operands, 2);
  tr_call_shard(call, call->outputs[0].count, GRADIENT_NANOS, fill_range, &job);
  return TR_OK;
}

static double gradient_work(const tr_call_t *call) { return 4 * GRADIENT_NANOS * tr_broadcast_count(call); }

const tr_kernel_def_t tr_random_gamma_gradient_kernels[] = {
    {"RandomGammaGrad(alpha: T, sample: T) -> (output: T); T: {float, double}", .compute = gamma_gradient,
     .work = gradient_work},
    {0},
};
