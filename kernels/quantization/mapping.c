#include "kernels/quantization/mapping.h"

#include <math.h>

#include "kernels/common/convert.h"
#include "kernels/common/outputs.h"

tr_status_t tr_channels_init(tr_channels_t *channels, const tr_call_t *call, const tr_tensor_t *tensor, int64_t axis) {
  tr_shape_t shape = tr_tensor_shape(tensor);
  TR_REQUIRE(axis >= -1 && axis < shape.rank, "axis is %" PRId64 ", which is not in [-1, %d)", axis, shape.rank);
  channels->is_whole = axis < 0;
  channels->count = channels->is_whole ? 1 : shape.dims[axis];
  channels->inner = tr_shape_product(shape, (int)axis + 1, shape.rank);
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_UINT8, TR_SHAPE(channels->count, sizeof(tr_mapping_t)),
                          &channels->storage));
  channels->mappings = tr_tensor_data(&channels->storage);
  for (int64_t i = 0; i < channels->count; i++) {
    channels->mappings[i] = (tr_mapping_t){
        .least = -INFINITY, .most = INFINITY, .scale = 1, .out_scale = 1, .out_least = -INFINITY, .out_most = INFINITY};
  }
  return TR_OK;
}

tr_status_t tr_check_ranges(const tr_call_t *call, int first, const tr_channels_t *channels) {
  tr_shape_t shape = {!channels->is_whole, &channels->count};
  TR_TRY(tr_check_shape(&call->inputs[first], "the minimum", shape));
  return tr_check_shape(&call->inputs[first + 1], "the maximum", shape);
}

typedef struct {
  const tr_channels_t *channels;
  tr_map_fn *map;
  tr_rounding_t rounding;
  const tr_tensor_t *input;
  tr_tensor_t *output;
} job_t;

static void map_range(void *context, int64_t begin, int64_t end) {
  const job_t *job = context;
  const tr_channels_t *channels = job->channels;
  bool is_one_each = channels->inner == 1;
  int64_t period = is_one_each ? channels->count : channels->inner;
  while (begin < end) {
    int64_t count = TR_MIN(period - begin % period, end - begin);
    job->map(&channels->mappings[tr_channel_of(channels, begin)], is_one_each, job->rounding,
             tr_tensor_element(job->input, begin), tr_tensor_element(job->output, begin), count);
    begin += count;
  }
}

tr_status_t tr_map_channels(const tr_call_t *call, const tr_channels_t *channels, tr_rounding_t rounding,
                            const tr_tensor_t *input, tr_tensor_t *out_tensor) {
  TR_TRY(tr_tensor_create(tr_call_memory(call), input->dtype, tr_tensor_shape(input), out_tensor));
  const tr_mapping_loops_t *loops = TR_FOR_ISA(tr_mapping_loops, call->context->device->isa);
  job_t job = {channels, loops->by_dtype[input->dtype], rounding, input, out_tensor};
  tr_call_shard(call, input->count, 1, map_range, &job);
  return TR_OK;
}

TR_ALWAYS_INLINE double float_or_double(const tr_tensor_t *tensor, int64_t index) {
  const void *data = tr_tensor_data(tensor);
  return tensor->dtype == TR_FLOAT ? ((const float *)data)[index] : ((const double *)data)[index];
}

tr_status_t tr_output_clamp_gradients(tr_call_t *call, const tr_channels_t *channels, bool sums_outliers) {
  const tr_tensor_t *input = &call->inputs[1];
  tr_tensor_t *gradients = &call->outputs[0];
  TR_TRY(tr_check_shape(&call->inputs[0], "gradients", tr_tensor_shape(input)));
  TR_TRY(tr_forward_writable(call));
  TR_AUTO_TENSOR scratch = {0};
  TR_TRY(tr_tensor_create_zeros(tr_call_memory(call), TR_DOUBLE, TR_SHAPE(2, channels->count), &scratch));
  double *sums = tr_tensor_data(&scratch);
  int64_t channel = 0;
  for (int64_t first = 0; first < input->count; first += channels->inner) {
    tr_mapping_t mapping = channels->mappings[channel];
    for (int64_t i = first; i < first + channels->inner; i++) {
      double value = float_or_double(input, i);
      if (value >= mapping.least && value <= mapping.most) continue;
      if (sums_outliers && !isnan(value)) {
        sums[(value > mapping.most) * channels->count + channel] += float_or_double(gradients, i);
      }
      memset(tr_tensor_element(gradients, i), 0, tr_dtype_size(input->dtype));
    }
    if (++channel == channels->count) channel = 0;
  }
  for (int i = 1; i < call->output_count; i++) {
    TR_TRY(tr_call_output(call, i, input->dtype, tr_tensor_shape(&call->inputs[2])));
    tr_call_convert_run(call, input->dtype, tr_tensor_data(&call->outputs[i]), TR_DOUBLE,
                        sums + (i - 1) * channels->count, channels->count);
  }
  return TR_OK;
}
