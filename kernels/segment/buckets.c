// Sorts real numbers into intervals.
#include <math.h>

#include "base/alloc.h"
#include "kernels/common/outputs.h"
#include "kernels/segment/family.h"

typedef struct {
  float *values;
  size_t count;
} boundaries_t;

static tr_status_t create_bucketize(const tr_setup_t *setup, void *state) {
  boundaries_t *boundaries = state;
  const tr_attr_list_t *list = tr_attr_list(setup->node, "boundaries");
  boundaries->count = list->n_f;
  boundaries->values = tr_alloc_array(list->n_f + 1, sizeof(float));
  if (!boundaries->values) return tr_out_of_memory();
  for (size_t i = 0; i < list->n_f; i++) {
    TR_REQUIRE(i == 0 || !(list->f[i] < list->f[i - 1]), "boundaries must be sorted, but %g follows %g", list->f[i],
               list->f[i - 1]);
    boundaries->values[i] = list->f[i];
  }
  return TR_OK;
}

static void destroy_bucketize(void *state) { tr_free(((boundaries_t *)state)->values); }

// The number of boundaries that `value` is not below.
static int32_t find_bucket(const boundaries_t *boundaries, double value) {
  size_t low = 0;
  for (size_t span = boundaries->count; span > 0; span /= 2) {
    low += value < boundaries->values[low + span / 2] ? 0 : span - span / 2;
  }
  return (int32_t)low;
}

static void bucketize_range(void *context, int64_t begin, int64_t end) {
  const tr_call_t *call = context;
  int32_t *buckets = tr_tensor_data(call->outputs);
  for (int64_t i = begin; i < end; i++) {
    double value = tr_tensor_real(call->inputs, i);
    buckets[i] = find_bucket(call->state, call->inputs->dtype == TR_DOUBLE ? value : (float)value);
  }
}

static tr_status_t compute_bucketize(tr_call_t *call) {
  TR_TRY(tr_call_output(call, 0, TR_INT32, tr_tensor_shape(call->inputs)));
  tr_call_shard(call, call->inputs->count, 10, bucketize_range, call);
  return TR_OK;
}

static double bucketize_work(const tr_call_t *call) { return 40 * (double)call->inputs->count; }

static tr_status_t compute_histogram(tr_call_t *call) {
  const tr_tensor_t *values = &call->inputs[0];
  int64_t bin_count;
  TR_TRY(tr_check_shape(&call->inputs[1], "value_range", TR_SHAPE(2)));
  TR_TRY(tr_read_int(&call->inputs[2], "nbins", &bin_count));
  double low = tr_tensor_real(&call->inputs[1], 0);
  double high = tr_tensor_real(&call->inputs[1], 1);
  TR_REQUIRE(low < high, "value_range must ascend, but is [%g, %g]", low, high);
  TR_REQUIRE(bin_count > 0, "nbins must be positive, but is %" PRId64, bin_count);
  double step = high / (double)bin_count - low / (double)bin_count;
  tr_tensor_t *bins = call->outputs;
  TR_TRY(tr_tensor_create_zeros(tr_call_memory(call), *(tr_dtype_t *)call->state, TR_SHAPE(bin_count), bins));
  for (int64_t i = 0; i < values->count; i++) {
    double value = tr_tensor_real(values, i);
    TR_REQUIRE(!isnan(value), "values[%" PRId64 "] is NaN", i);
    double offset = values->dtype == TR_FLOAT ? (float)(value - low) : value - low;
    int64_t bin = (int64_t)fmin(fmax(offset / step, 0), (double)(bin_count - 1));
    tr_tensor_set_index(bins, bin, tr_tensor_int(bins, bin) + 1);
  }
  return TR_OK;
}

static double histogram_work(const tr_call_t *call) {
  return bucketize_work(call) + tr_product_of_ints(&call->inputs[2]);
}

const tr_kernel_def_t tr_bucket_kernels[] = {
    {.signature = "Bucketize(input: T) -> (output: int32); T: {float, double, int32, int64}; boundaries: list(float)",
     .state_size = sizeof(boundaries_t),
     .create = create_bucketize,
     .destroy = destroy_bucketize,
     .compute = compute_bucketize,
     .work = bucketize_work},
    {.signature = "HistogramFixedWidth(values: T, value_range: T, nbins: int32) -> (out: dtype); "
                  "T: {float, double, int32, int64}; dtype: {int32, int64} = int32",
     .state_size = sizeof(tr_dtype_t),
     .create = tr_create_with_output_dtype,
     .compute = compute_histogram,
     .work = histogram_work},
    {0},
};
