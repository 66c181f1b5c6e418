// Ops that convert between floats and the quantized dtypes.
#include <float.h>
#include <math.h>

#include "kernels/common/convert.h"
#include "kernels/quantization/mapping.h"
#include "kernels/quantization/tables.h"

typedef enum { MIN_COMBINED, MIN_FIRST, SCALED } quantize_mode_t;  // In the order of the signatures.

typedef struct {
  quantize_mode_t mode;
  tr_rounding_t rounding;
  tr_dtype_t output_dtype;
  int64_t axis;
  float lowest_level, highest_level;
  float lowest_scaled_level;  // One higher in a narrow range.
  double steps;
  float least_width;  // Of a range, relative to its ends.
} quantize_t;

static tr_status_t create_levels(const tr_setup_t *setup, void *state) {
  const tr_node_t *node = setup->node;
  quantize_t *kernel = state;
  tr_dtype_t dtype = tr_working_dtype(tr_attr_dtype(node, "T"));
  kernel->mode = (quantize_mode_t)tr_attr_choice(node, "mode");
  kernel->output_dtype = tr_type_dtype(node->output_types[0]);
  kernel->axis = tr_attr_int(node, "axis");
  kernel->steps = ldexp(1, 8 * (int)tr_dtype_size(dtype)) - 1;
  double lowest = tr_dtype_in(dtype, TR_SIGNED_INTS) ? -(kernel->steps + 1) / 2 : 0;
  kernel->lowest_level = (float)lowest;
  kernel->highest_level = (float)(lowest + kernel->steps);
  kernel->lowest_scaled_level = (float)(lowest + tr_attr_bool(node, "narrow_range"));
  return TR_OK;
}

static tr_status_t create_quantize(const tr_setup_t *setup, void *state) {
  quantize_t *kernel = state;
  TR_TRY(create_levels(setup, state));
  kernel->least_width = tr_attr_float(setup->node, "ensure_minimum_range");
  kernel->rounding = kernel->mode == MIN_COMBINED && kernel->lowest_level == 0 ? TR_ROUND_DOWN : TR_ROUND_HALF_AWAY;
  if (tr_str_is(tr_attr_string(setup->node, "round_mode"), "HALF_TO_EVEN")) {
    TR_REQUIRE(kernel->mode == SCALED, "round_mode HALF_TO_EVEN needs mode SCALED");
    kernel->rounding = TR_ROUND_HALF_TO_EVEN;
  }
  return TR_OK;
}

// Widens the range to take in zero and to be wide enough, and in mode SCALED to use all the levels.
static void fit_quantize(const quantize_t *kernel, float *min, float *max, tr_mapping_t *mapping) {
  float least_width = fmaxf(1, fmaxf(fabsf(*min), fabsf(*max))) * kernel->least_width;
  *min = fminf(0, *min);
  *max = fmaxf(0, fmaxf(*max, *min + least_width));
  float scale = (float)(kernel->steps / (*max - *min));
  if (kernel->mode == SCALED) {
    scale = fminf(kernel->lowest_scaled_level * *min > 0 ? kernel->lowest_scaled_level / *min : FLT_MAX,
                  *max > 0 ? kernel->highest_level / *max : FLT_MAX);
    *min = kernel->lowest_scaled_level / scale;
    *max = kernel->highest_level / scale;
  }
  mapping->scale = scale;
  mapping->out_least = kernel->lowest_level;
  mapping->out_most = fminf(kernel->highest_level, nextafterf(0x1p31F, 0));
  if (kernel->mode == MIN_FIRST) {
    mapping->out_shift = kernel->lowest_level - roundf(*min * scale);
    return;
  }
  mapping->least = *min;
  mapping->most = *max;
  if (kernel->mode == MIN_COMBINED) {
    mapping->shift = -*min;
    mapping->bias = kernel->rounding == TR_ROUND_DOWN ? 0.5 : kernel->lowest_level;
  }
}

// Without an axis, the ends of the range may have any shape of one element.
static tr_status_t find_channels(const tr_call_t *call, tr_channels_t *channels) {
  const quantize_t *kernel = call->state;
  TR_TRY(tr_channels_init(channels, call, &call->inputs[0], kernel->axis));
  if (kernel->mode == MIN_FIRST && !channels->is_whole) return tr_error(TR_UNIMPLEMENTED, "MIN_FIRST takes no axis");
  if (channels->is_whole && call->inputs[1].count == 1 && call->inputs[2].count == 1) return TR_OK;
  return tr_check_ranges(call, 1, channels);
}

static tr_status_t quantize(tr_call_t *call) {
  const quantize_t *kernel = call->state;
  TR_AUTO_CHANNELS channels = {0};
  TR_TRY(find_channels(call, &channels));
  tr_shape_t range_shape = {!channels.is_whole, &channels.count};
  TR_TRY(tr_call_output(call, 1, TR_FLOAT, range_shape));
  TR_TRY(tr_call_output(call, 2, TR_FLOAT, range_shape));
  float *mins = tr_tensor_data(&call->outputs[1]);
  float *maxes = tr_tensor_data(&call->outputs[2]);
  for (int64_t i = 0; i < channels.count; i++) {
    mins[i] = (float)tr_tensor_real(&call->inputs[1], i);
    maxes[i] = (float)tr_tensor_real(&call->inputs[2], i);
    TR_REQUIRE(!(maxes[i] < mins[i]), "min_range, %g, is above max_range, %g", mins[i], maxes[i]);
    fit_quantize(kernel, &mins[i], &maxes[i], &channels.mappings[i]);
  }
  TR_AUTO_TENSOR levels = {0};
  TR_TRY(tr_map_channels(call, &channels, kernel->rounding, &call->inputs[0], &levels));
  return tr_call_convert(call, &levels, kernel->output_dtype, &call->outputs[0]);
}

static void fit_dequantize(const quantize_t *kernel, float min, float max, tr_mapping_t *mapping) {
  float step = (float)((max - min) / kernel->steps);
  if (kernel->mode == SCALED) {
    step = max / kernel->highest_level;
    if (kernel->lowest_level < 0) step = fmaxf(step, min / kernel->lowest_scaled_level);
  } else {
    mapping->shift = -kernel->lowest_level;
    mapping->out_shift = kernel->mode == MIN_FIRST && step != 0 ? roundf(min / step) * step : min;
  }
  mapping->scale = step;
}

static tr_status_t dequantize(tr_call_t *call) {
  const quantize_t *kernel = call->state;
  TR_AUTO_CHANNELS channels = {0};
  TR_TRY(find_channels(call, &channels));
  for (int64_t i = 0; i < channels.count; i++) {
    fit_dequantize(kernel, (float)tr_tensor_real(&call->inputs[1], i), (float)tr_tensor_real(&call->inputs[2], i),
                   &channels.mappings[i]);
  }
  TR_AUTO_TENSOR levels = {0};
  TR_TRY(tr_call_convert(call, &call->inputs[0], TR_FLOAT, &levels));
  TR_AUTO_TENSOR values = {0};
  TR_TRY(tr_map_channels(call, &channels, TR_ROUND_NEVER, &levels, &values));
  return tr_call_convert(call, &values, kernel->output_dtype, &call->outputs[0]);
}

#define MODES                                                                                                      \
  "; T: {quantized}; mode: {'MIN_COMBINED', 'MIN_FIRST', 'SCALED'} = 'MIN_COMBINED'; narrow_range: bool = false; " \
  "axis: int = -1"

const tr_kernel_def_t tr_quantize_kernels[] = {
    {"QuantizeV2(input: float, min_range: float, max_range: float) -> (output: T, output_min: float, output_max: float)"
     "; round_mode: {'HALF_AWAY_FROM_ZERO', 'HALF_TO_EVEN'} = 'HALF_AWAY_FROM_ZERO'; "
     "ensure_minimum_range: float = 0.01" MODES,
     .state_size = sizeof(quantize_t), .create = create_quantize, .compute = quantize},
    {"Dequantize(input: T, min_range: float, max_range: float) -> (output: dtype); "
     "dtype: {bfloat16, float} = float" MODES,
     .state_size = sizeof(quantize_t), .create = create_levels, .compute = dequantize},
    {0},
};
