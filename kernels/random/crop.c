// Picks a random part of an image that has a bounded area and aspect ratio, and covers enough of some object.
#include <math.h>

#include "kernels/common/convert.h"
#include "kernels/random/family.h"
#include "kernels/random/source.h"

typedef struct {
  tr_random_state_t random;
  float ratios[2];  // Of width to height: the least and the greatest.
  float areas[2];   // As fractions of the image's.
  int64_t attempts;
  bool allows_no_objects;
  float least_coverage;  // For the op that has no such input.
} state_t;

// In pixels.
typedef struct {
  int64_t top;
  int64_t left;
  int64_t height;
  int64_t width;
} box_t;

static tr_status_t read_range(const tr_node_t *node, const char *name, float limit, float out_range[2]) {
  const tr_attr_list_t *list = tr_attr_list(node, name);
  TR_REQUIRE(list->n_f == 2, "%s must have 2 numbers, not %zu", name, list->n_f);
  for (int i = 0; i < 2; i++) {
    out_range[i] = list->f[i];
    TR_REQUIRE(out_range[i] > 0 && out_range[i] <= limit, "%s has %g, which is not in (0, %g]", name, list->f[i],
               limit);
  }
  return TR_OK;
}

static tr_status_t create(const tr_setup_t *setup, void *opaque) {
  const tr_node_t *node = setup->node;
  state_t *state = opaque;
  TR_TRY(read_range(node, "aspect_ratio_range", 1e9F, state->ratios));
  TR_TRY(read_range(node, "area_range", 1, state->areas));
  state->attempts = tr_attr_int(node, "max_attempts");
  TR_REQUIRE(state->attempts > 0, "max_attempts must be positive, not %" PRId64, state->attempts);
  state->allows_no_objects = tr_attr_bool(node, "use_image_if_no_bounding_boxes");
  if (node->inputs.count == 2) state->least_coverage = tr_attr_float(node, "min_object_covered");
  return tr_random_create(setup, &state->random);
}

static int64_t width_for(int64_t height, float ratio) { return (int64_t)rintf((float)height * ratio); }

static int64_t height_for(float area, float ratio, int64_t limit) {
  return (int64_t)fmin(rintf(sqrtf(area / ratio)), (double)limit);
}

static int64_t draw_offset(tr_draws_t *draws, int64_t choices) {
  return choices > 0 ? (int64_t)tr_draw_below(draws, (uint64_t)choices, false) : 0;
}

// False if whole pixels give no box within the bounds for the ratio that was drawn.
static bool draw_box(const state_t *state, box_t image, tr_draws_t *draws, box_t *out_box) {
  float ratio = tr_unit_float(tr_draw_word(draws)) * (state->ratios[1] - state->ratios[0]) + state->ratios[0];
  float least_area = state->areas[0] * (float)image.width * (float)image.height;
  float most_area = state->areas[1] * (float)image.width * (float)image.height;
  if (!(ratio > 0 && least_area > 0 && least_area <= most_area)) return false;
  int64_t tallest = height_for(most_area, ratio, image.height);
  if (width_for(tallest, ratio) > image.width) tallest = (int64_t)(((double)image.width + 0.5 - 1e-7) / ratio);
  tallest -= width_for(tallest, ratio) > image.width;
  int64_t height = height_for(least_area, ratio, tallest);
  if (height < tallest) height += draw_offset(draws, tallest - height + 1);
  height += (float)(height * width_for(height, ratio)) < least_area;
  height -= (float)(height * width_for(height, ratio)) > most_area;
  int64_t width = width_for(height, ratio);
  float area = (float)(height * width);
  if (height <= 0 || height > image.height || width > image.width || area < least_area || area > most_area)
    return false;
  int64_t top = draw_offset(draws, image.height - height);
  *out_box = (box_t){top, draw_offset(draws, image.width - width), height, width};
  return true;
}

static bool covers(box_t box, box_t object, float least_coverage) {
  int64_t height = TR_MIN(box.top + box.height, object.top + object.height) - TR_MAX(box.top, object.top);
  int64_t width = TR_MIN(box.left + box.width, object.left + object.width) - TR_MAX(box.left, object.left);
  float area = (float)(object.height * object.width);
  return area >= 1 && (float)(TR_MAX(height, 0) * TR_MAX(width, 0)) / area >= least_coverage;
}

// With no objects, the whole image is one.
static bool covers_any(box_t box, box_t image, const tr_tensor_t *objects, float least_coverage) {
  const float *corners = tr_tensor_data(objects);
  for (int64_t i = 0; i < objects->count; i += 4) {
    int64_t edges[4];
    for (int j = 0; j < 4; j++) edges[j] = (int64_t)(corners[i + j] * (float)(j % 2 ? image.width : image.height));
    if (covers(box, (box_t){edges[0], edges[1], edges[2] - edges[0], edges[3] - edges[1]}, least_coverage)) return true;
  }
  return objects->count == 0 && covers(box, image, least_coverage);
}

static tr_status_t check_objects(const state_t *state, const tr_tensor_t *objects) {
  TR_REQUIRE(objects->rank == 3 && tr_tensor_dims(objects)[2] == 4, "bounding_boxes must have shape [?,?,4], not %s",
             TR_TENSOR_SHAPE_TEXT(objects));
  TR_REQUIRE(objects->count || state->allows_no_objects,
             "there are no bounding boxes, and use_image_if_no_bounding_boxes is not set");
  for (int64_t i = 0; i < objects->count; i++) {
    double coordinate = tr_tensor_real(objects, i);
    TR_REQUIRE(coordinate >= 0 && coordinate <= 1, "a bounding box has %g, which is not in [0, 1]", coordinate);
  }
  return TR_OK;
}

static tr_status_t output_box(tr_call_t *call, box_t box, box_t image) {
  tr_dtype_t dtype = call->inputs[0].dtype;
  const int64_t slice[2][3] = {{box.top, box.left, 0}, {box.height, box.width, -1}};
  for (int i = 0; i < 2; i++) {
    TR_TRY(tr_call_output(call, i, dtype, TR_SHAPE(3)));
    tr_call_convert_run(call, dtype, tr_tensor_data(&call->outputs[i]), TR_INT64, slice[i], 3);
  }
  TR_TRY(tr_call_output(call, 2, TR_FLOAT, TR_SHAPE(1, 1, 4)));
  const int64_t edges[4] = {box.top, box.left, box.top + box.height, box.left + box.width};
  float *corners = tr_tensor_data(&call->outputs[2]);
  for (int i = 0; i < 4; i++) corners[i] = (float)edges[i] / (float)(i % 2 ? image.width : image.height);
  return TR_OK;
}

// Gives the whole image if no attempt succeeds.
static tr_status_t sample_box(tr_call_t *call) {
  const state_t *state = call->state;
  TR_TRY(tr_check_shape(&call->inputs[0], "image_size", TR_SHAPE(3)));
  box_t image = {.height = tr_tensor_int(&call->inputs[0], 0), .width = tr_tensor_int(&call->inputs[0], 1)};
  TR_REQUIRE((uint64_t)image.height < INT32_MAX && (uint64_t)image.width < INT32_MAX,
             "an image cannot be %" PRId64 " by %" PRId64, image.height, image.width);
  TR_TRY(check_objects(state, &call->inputs[1]));
  float least_coverage = state->least_coverage;
  if (call->input_count > 2) {
    TR_TRY(tr_check_rank(&call->inputs[2], "min_object_covered", 0));
    least_coverage = (float)tr_tensor_real(&call->inputs[2], 0);
  }
  TR_REQUIRE(least_coverage >= 0, "min_object_covered must be non-negative, not %g", least_coverage);
  tr_draws_t draws = {0};
  TR_TRY(tr_random_stream(call, (uint64_t)state->attempts, &draws.philox));
  for (int64_t i = 0; i < state->attempts; i++) {
    if (tr_cancel_has_fired(call->context->cancel)) return tr_cancel_reason(call->context->cancel);
    box_t box;
    if (draw_box(state, image, &draws, &box) && covers_any(box, image, &call->inputs[1], least_coverage)) {
      return output_box(call, box, image);
    }
  }
  return output_box(call, image, image);
}

static double sample_work(const tr_call_t *call) {
  return (double)((const state_t *)call->state)->attempts * (100 + (double)call->inputs[1].count);
}

#define REST                                                                                                      \
  ") -> (begin: T, size: T, bboxes: float); T: {signed, uint8}; aspect_ratio_range: list(float) = [0.75, 1.33]; " \
  "area_range: list(float) = [0.05, 1.0]; max_attempts: int = 100; use_image_if_no_bounding_boxes: bool = false"
#define SAMPLING(...)                                                                            \
  .data = &(const tr_random_op_t){__VA_ARGS__}, .state_size = sizeof(state_t), .create = create, \
  .compute = sample_box, .work = sample_work

const tr_kernel_def_t tr_random_crop_kernels[] = {
    {"stateful SampleDistortedBoundingBox(image_size: T, bounding_boxes: float" REST
     "; min_object_covered: float = 0.1" TR_SEED_ATTRS,
     SAMPLING(.source = TR_FROM_ATTRS)},
    {"stateful SampleDistortedBoundingBoxV2(image_size: T, bounding_boxes: float, min_object_covered: float" REST
         TR_SEED_ATTRS,
     SAMPLING(.source = TR_FROM_ATTRS)},
    {"StatelessSampleDistortedBoundingBox(image_size: T, bounding_boxes: float, min_object_covered: float, "
     "seed: Tseed" REST "; Tseed: {int32, int64}",
     SAMPLING(.source = TR_FROM_SEED, .source_input = 3)},
    {0},
};
