// Ops that round floats to the values that a quantized tensor could hold, and their gradients.
#include <float.h>
#include <math.h>

#include "kernels/quantization/mapping.h"
#include "kernels/quantization/tables.h"

typedef struct {
  int64_t axis;
  int64_t bits;
  bool is_signed;
  bool is_narrow;
  bool is_range_given;
  bool rounds_half_up;
} symmetric_t;

static tr_status_t create_axis(const tr_setup_t *setup, void *state) {
  ((symmetric_t *)state)->axis = tr_attr_int(setup->node, "axis");
  return TR_OK;
}

static tr_status_t create_symmetric(const tr_setup_t *setup, void *state) {
  const tr_node_t *node = setup->node;
  symmetric_t *kernel = state;
  kernel->is_signed = tr_attr_bool(node, "signed_input");
  kernel->is_narrow = tr_attr_bool(node, "narrow_range");
  kernel->is_range_given = tr_attr_bool(node, "range_given");
  if (tr_op_find_attr(node->op, "num_bits")) {
    kernel->bits = tr_attr_int(node, "num_bits");
    kernel->rounds_half_up = tr_str_is(tr_attr_string(node, "round_mode"), "HALF_UP");
  }
  return create_axis(setup, state);
}

// Sets `least` and `most` of each channel from the two inputs from `first` on.
static tr_status_t read_ranges(const tr_call_t *call, int first, tr_channels_t *channels) {
  TR_TRY(tr_check_ranges(call, first, channels));
  for (int64_t i = 0; i < channels->count; i++) {
    channels->mappings[i].least = tr_tensor_real(&call->inputs[first], i);
    channels->mappings[i].most = tr_tensor_real(&call->inputs[first + 1], i);
  }
  return TR_OK;
}

// Sets `least` and `most` of each channel from its elements, and zero.
static void measure_ranges(const tr_tensor_t *input, tr_channels_t *channels) {
  for (int64_t i = 0; i < channels->count; i++) channels->mappings[i].least = channels->mappings[i].most = 0;
  for (int64_t first = 0; first < input->count; first += channels->inner) {
    tr_mapping_t *mapping = &channels->mappings[tr_channel_of(channels, first)];
    for (int64_t i = first; i < first + channels->inner; i++) {
      double value = tr_tensor_real(input, i);
      mapping->least = TR_MIN(value, mapping->least);
      mapping->most = TR_MAX(value, mapping->most);
    }
  }
}

static double rounded_to(tr_dtype_t dtype, double value) { return dtype == TR_FLOAT ? (float)value : value; }

// Keeps zero at zero, and takes the largest scale under which the range fits between the two levels.
static void fit_symmetric(tr_dtype_t dtype, double lowest_level, double highest_level, tr_mapping_t *mapping) {
  double largest = dtype == TR_FLOAT ? FLT_MAX : DBL_MAX;
  double low_scale = lowest_level * mapping->least > 0 ? rounded_to(dtype, lowest_level / mapping->least) : largest;
  double high_scale = highest_level * mapping->most > 0 ? rounded_to(dtype, highest_level / mapping->most) : largest;
  mapping->scale = TR_MIN(low_scale, high_scale);
  if (low_scale < high_scale) {
    mapping->out_scale = rounded_to(dtype, mapping->least / lowest_level);
    mapping->most = highest_level * mapping->out_scale;
  } else {
    mapping->out_scale = rounded_to(dtype, mapping->most / highest_level);
    mapping->least = lowest_level * mapping->out_scale;
  }
}

static tr_status_t quantize_and_dequantize(tr_call_t *call) {
  const symmetric_t *kernel = call->state;
  const tr_tensor_t *input = &call->inputs[0];
  int64_t bits = kernel->bits;
  if (call->input_count > 3) TR_TRY(tr_read_int(&call->inputs[3], "num_bits", &bits));
  TR_REQUIRE(bits > 0 && bits < 63 - kernel->is_signed, "num_bits is %" PRId64 ", which is out of range", bits);
  int64_t levels = (int64_t)1 << (bits - kernel->is_signed);
  double lowest_level = rounded_to(input->dtype, kernel->is_signed ? (double)(kernel->is_narrow - levels) : 0);
  double highest_level = rounded_to(input->dtype, (double)(levels - 1));

  TR_AUTO_CHANNELS channels = {0};
  TR_TRY(tr_channels_init(&channels, call, input, kernel->axis));
  if (kernel->is_range_given) {
    TR_TRY(read_ranges(call, 1, &channels));
  } else {
    measure_ranges(input, &channels);
  }
  for (int64_t i = 0; i < channels.count; i++) {
    tr_mapping_t *mapping = &channels.mappings[i];
    TR_REQUIRE(!channels.is_whole || mapping->least <= mapping->most, "input_min, %g, is above input_max, %g",
               mapping->least, mapping->most);
    fit_symmetric(input->dtype, lowest_level, highest_level, mapping);
    mapping->bias = kernel->rounds_half_up ? 0.5 : 0;
    if (!kernel->is_range_given) {
      mapping->least = -INFINITY;
      mapping->most = INFINITY;
    }
  }
  return tr_map_channels(call, &channels, kernel->rounds_half_up ? TR_ROUND_DOWN : TR_ROUND_HALF_TO_EVEN, input,
                         &call->outputs[0]);
}

static tr_status_t quantize_and_dequantize_grad(tr_call_t *call) {
  TR_AUTO_CHANNELS channels = {0};
  TR_TRY(tr_channels_init(&channels, call, &call->inputs[1], ((const symmetric_t *)call->state)->axis));
  TR_TRY(read_ranges(call, 2, &channels));
  return tr_output_clamp_gradients(call, &channels, false);
}

typedef struct {
  bool is_per_channel;
  bool is_gradient;
} fake_form_t;

typedef struct {
  float lowest_level, highest_level;
  float min, max;  // For the ops that take them as attrs.
} fake_t;

static tr_status_t create_fake(const tr_setup_t *setup, void *state) {
  const tr_node_t *node = setup->node;
  fake_t *kernel = state;
  int64_t bits = tr_attr_int(node, "num_bits");
  TR_REQUIRE(bits >= 2 && bits <= 16, "num_bits is %" PRId64 ", which is not in [2, 16]", bits);
  *kernel = (fake_t){.lowest_level = tr_attr_bool(node, "narrow_range"), .highest_level = (float)((1 << bits) - 1)};
  if (!tr_op_find_attr(node->op, "min")) return TR_OK;
  kernel->min = tr_attr_float(node, "min");
  kernel->max = tr_attr_float(node, "max");
  TR_REQUIRE(kernel->min < kernel->max, "min, %g, must be below max, %g", kernel->min, kernel->max);
  return TR_OK;
}

// Shifts the range a little, so that zero falls on a level. A range of nothing but zero gives zeros, and lets all
// gradients through.
static void nudge(const fake_t *kernel, tr_mapping_t *mapping) {
  float min = (float)mapping->least;
  float max = (float)mapping->most;
  if (min == 0 && max == 0) {
    mapping->least = -INFINITY;
    mapping->most = INFINITY;
    mapping->out_least = mapping->out_most = 0;
    return;
  }
  float steps = kernel->highest_level - kernel->lowest_level;
  float step = (max - min) / steps;
  float scale = steps / (max - min);
  float zero_level =
      roundf(fminf(fmaxf(kernel->lowest_level - min / step, kernel->lowest_level), kernel->highest_level));
  float least = (kernel->lowest_level - zero_level) * step;
  mapping->least = least;
  mapping->most = (kernel->highest_level - zero_level) * step;
  mapping->shift = -least;
  mapping->scale = scale;
  mapping->bias = 0.5F - floorf(0.5F - least * scale);
  mapping->out_scale = step;
}

static tr_status_t fake_quantize(tr_call_t *call) {
  const fake_form_t *form = call->def->data;
  const fake_t *kernel = call->state;
  int input_index = form->is_gradient;
  const tr_tensor_t *input = &call->inputs[input_index];
  TR_TRY(tr_check_min_rank(input, "inputs", form->is_per_channel));
  TR_AUTO_CHANNELS channels = {0};
  TR_TRY(tr_channels_init(&channels, call, input, form->is_per_channel ? input->rank - 1 : -1));
  if (call->input_count > input_index + 1) {
    TR_TRY(read_ranges(call, input_index + 1, &channels));
  } else {
    channels.mappings->least = kernel->min;
    channels.mappings->most = kernel->max;
  }
  for (int64_t i = 0; i < channels.count; i++) nudge(kernel, &channels.mappings[i]);
  if (form->is_gradient) return tr_output_clamp_gradients(call, &channels, true);
  return tr_map_channels(call, &channels, TR_ROUND_DOWN, input, &call->outputs[0]);
}

#define SYMMETRIC                                                                                \
  "; signed_input: bool = true; T: {float, double}; narrow_range: bool = false; axis: int = -1", \
      .state_size = sizeof(symmetric_t), .create = create_symmetric, .compute = quantize_and_dequantize
#define BITS_IN_ATTR                                                                                      \
  "(input: T, input_min: T, input_max: T) -> (output: T); num_bits: int = 8; range_given: bool = false; " \
  "round_mode: {'HALF_TO_EVEN', 'HALF_UP'} = 'HALF_TO_EVEN'"

#define FAKE(...)                                                                                         \
  "; num_bits: int = 8; narrow_range: bool = false", .data = &(const fake_form_t){__VA_ARGS__},           \
                                                     .state_size = sizeof(fake_t), .create = create_fake, \
                                                     .compute = fake_quantize
#define RANGE_IN_ATTRS "; min: float = -6; max: float = 6"
#define RANGE_IN_INPUTS "(inputs: float, min: float, max: float) -> (outputs: float)"
#define RANGE_IN_INPUTS_GRADIENT                                  \
  "(gradients: float, inputs: float, min: float, max: float) -> " \
  "(backprops_wrt_input: float, backprop_wrt_min: float, backprop_wrt_max: float)"

const tr_kernel_def_t tr_simulated_quantization_kernels[] = {
    {"QuantizeAndDequantizeV2" BITS_IN_ATTR SYMMETRIC},
    {"QuantizeAndDequantizeV3(input: T, input_min: T, input_max: T, num_bits: int32) -> (output: T); "
     "range_given: bool = true" SYMMETRIC},
    {"QuantizeAndDequantizeV4" BITS_IN_ATTR SYMMETRIC},
    {"QuantizeAndDequantizeV4Grad(gradients: T, input: T, input_min: T, input_max: T) -> "
     "(input_backprop: T, input_min_backprop: T, input_max_backprop: T); T: {float, double}; axis: int = -1",
     .state_size = sizeof(symmetric_t), .create = create_axis, .compute = quantize_and_dequantize_grad},

    {"FakeQuantWithMinMaxArgs(inputs: float) -> (outputs: float)" RANGE_IN_ATTRS FAKE(0)},
    {"FakeQuantWithMinMaxArgsGradient(gradients: float, inputs: float) -> (backprops: float)" RANGE_IN_ATTRS FAKE(
            .is_gradient = true)},
    {"FakeQuantWithMinMaxVars" RANGE_IN_INPUTS FAKE(0)},
    {"FakeQuantWithMinMaxVarsGradient" RANGE_IN_INPUTS_GRADIENT FAKE(.is_gradient = true)},
    {"FakeQuantWithMinMaxVarsPerChannel" RANGE_IN_INPUTS FAKE(.is_per_channel = true)},
    {"FakeQuantWithMinMaxVarsPerChannelGradient" RANGE_IN_INPUTS_GRADIENT FAKE(.is_per_channel = true,
                                                                               .is_gradient = true)},
    {0},
};
