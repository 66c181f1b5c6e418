// Evenly spaced numbers.
#include "kernels/common/arguments.h"
#include "kernels/math/family.h"

#define TR_TEMPLATE "kernels/math/sequence.inc"
#define TR_EACH (TR_EACH_FLOATS | TR_EACH_INDICES)
#include "kernels/common/each_dtype.h"

static void (*const fill_steps[TR_DTYPE_COUNT])(void *, const void *, const void *, int64_t) = {
    TR_ROW_FLOATS(fill_steps), TR_ROW_INDICES(fill_steps)};
static double (*const count_steps[TR_DTYPE_COUNT])(const void *, const void *, const void *) = {
    TR_ROW_FLOATS(count_steps), TR_ROW_INDICES(count_steps)};

// Negative if the inputs make no range.
static double range_size(const tr_call_t *call) {
  const tr_tensor_t *inputs = call->inputs;
  if (inputs[0].count != 1 || inputs[1].count != 1 || inputs[2].count != 1) return -1;
  return count_steps[inputs->dtype](tr_tensor_data(&inputs[0]), tr_tensor_data(&inputs[1]), tr_tensor_data(&inputs[2]));
}

static double range_work(const tr_call_t *call) { return fmax(range_size(call), 0); }

static tr_status_t compute_range(tr_call_t *call) {
  static const char *const names[] = {"start", "limit", "delta"};
  const tr_tensor_t *inputs = call->inputs;
  for (int k = 0; k < 3; k++) {
    TR_REQUIRE(inputs[k].count == 1 && inputs[k].rank <= 1, "%s must be a scalar, but has shape %s", names[k],
               TR_TENSOR_SHAPE_TEXT(&inputs[k]));
  }
  double size = range_size(call);
  TR_REQUIRE(size >= 0 && size < 0x1p63, "a delta of %g does not lead from %g to %g in under 2^63 steps",
             tr_tensor_real(&inputs[2], 0), tr_tensor_real(&inputs[0], 0), tr_tensor_real(&inputs[1], 0));
  TR_TRY(tr_call_output(call, 0, inputs->dtype, TR_SHAPE((int64_t)size)));
  fill_steps[inputs->dtype](tr_tensor_data(call->outputs), tr_tensor_data(&inputs[0]), tr_tensor_data(&inputs[2]),
                            call->outputs->count);
  return TR_OK;
}

static tr_status_t compute_lin_space(tr_call_t *call) {
  const tr_tensor_t *start = &call->inputs[0];
  const tr_tensor_t *stop = &call->inputs[1];
  int64_t count;
  TR_TRY(tr_check_rank(start, "start", 0));
  TR_TRY(tr_check_rank(stop, "stop", 0));
  TR_TRY(tr_read_int(&call->inputs[2], "num", &count));
  TR_REQUIRE(count > 0, "num must be positive, but is %" PRId64, count);
  TR_TRY(tr_call_output(call, 0, start->dtype, TR_SHAPE(count)));
  double step = (tr_tensor_real(stop, 0) - tr_tensor_real(start, 0)) / (double)TR_MAX(count - 1, 1);
  float narrow_step = (float)step;
  char *out = tr_tensor_data(call->outputs);
  size_t size = tr_dtype_size(start->dtype);
  fill_steps[start->dtype](out, tr_tensor_data(start), start->dtype == TR_FLOAT ? (void *)&narrow_step : &step, count);
  memcpy(out + (count - 1) * size, tr_tensor_data(stop), size);
  memcpy(out, tr_tensor_data(start), size);
  return TR_OK;
}

static double lin_space_work(const tr_call_t *call) { return tr_product_of_ints(&call->inputs[2]); }

const tr_kernel_def_t tr_sequence_kernels[] = {
    {.signature =
         "Range(start: Tidx, limit: Tidx, delta: Tidx) -> (output: Tidx); Tidx: {floats, int32, int64} = int32",
     .compute = compute_range,
     .work = range_work},
    {.signature =
         "LinSpace(start: T, stop: T, num: Tidx) -> (output: T); T: {float, double}; Tidx: {int32, int64} = int32",
     .compute = compute_lin_space,
     .work = lin_space_work},
    {0},
};
