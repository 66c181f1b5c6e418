// Resizes batches of images, [batch, height, width, channels]. Each method is a way to choose taps.
#include "base/alloc.h"
#include "kernels/common/convert.h"
#include "kernels/common/outputs.h"
#include "kernels/image/family.h"
#include "kernels/image/taps.h"

typedef struct {
  tr_isa_t isa;
  tr_taps_t rows;
  tr_taps_t columns;
  int64_t channels;
  const tr_tensor_t *input;
  tr_tensor_t *output;
  atomic_bool lacked_memory;
} resize_t;

#define TR_TEMPLATE "kernels/image/resize_gradient.inc"
#define TR_EACH TR_EACH_NATIVE_FLOATS
#include "kernels/common/each_dtype.h"

static tr_status_t create_resize(const tr_setup_t *setup, void *state) {
  tr_resizing_t *resizing = state;
  resizing->method = *(const tr_resize_method_t *)setup->def->data;
  resizing->aligns_corners = tr_attr_bool(setup->node, "align_corners");
  resizing->has_half_pixel_centers = resizing->method != TR_AREA && tr_attr_bool(setup->node, "half_pixel_centers");
  TR_REQUIRE(!resizing->aligns_corners || !resizing->has_half_pixel_centers,
             "align_corners and half_pixel_centers cannot both be set");
  return TR_OK;
}

static void deinit_resize(resize_t *job) {
  tr_tensor_release(&job->rows.storage);
  tr_tensor_release(&job->columns.storage);
}

static tr_status_t init_resize(const tr_call_t *call, const int64_t *old_dims, const int64_t *new_dims, resize_t *job) {
  job->isa = call->context->device->isa;
  job->channels = old_dims[3];
  TR_TRY(tr_taps_init(tr_call_memory(call), call->state, old_dims[1], new_dims[1], &job->rows));
  return tr_taps_init(tr_call_memory(call), call->state, old_dims[2], new_dims[2], &job->columns);
}

// The shape of the first input, with the height and width in the second.
static tr_status_t read_other_dims(const tr_call_t *call, int64_t out_dims[4]) {
  TR_TRY(tr_check_rank(&call->inputs[0], "the images", 4));
  TR_TRY(tr_check_shape(&call->inputs[1], "size", TR_SHAPE(2)));
  memcpy(out_dims, tr_tensor_dims(&call->inputs[0]), 4 * sizeof(int64_t));
  for (int i = 0; i < 2; i++) out_dims[1 + i] = tr_tensor_int(&call->inputs[1], i);
  return TR_OK;
}

// The start of the old row that a tap of new row `row`, counted over the batch, reads.
static const char *source_row(const resize_t *job, int64_t row, int64_t tap) {
  int64_t source =
      row / job->rows.new_size * job->rows.old_size + tr_taps_at(&job->rows, row % job->rows.new_size)[tap].source;
  return tr_tensor_element(job->input, source * job->columns.old_size * job->channels);
}

TR_ALWAYS_INLINE void pick_pixels(const resize_t *job, const char *from, char *to, size_t pixel_size) {
  const tr_tap_t *taps = tr_taps_at(&job->columns, 0);
  for (int64_t x = 0, count = job->columns.new_size; x < count; x++) {
    memcpy(to + (size_t)x * pixel_size, from + (size_t)taps[x].source * pixel_size, pixel_size);
  }
}

static void pick_rows(void *context, int64_t begin, int64_t end) {
  const resize_t *job = context;
  size_t pixel_size = (size_t)job->channels * tr_dtype_size(job->input->dtype);
  for (int64_t row = begin; row < end; row++) {
    const char *from = source_row(job, row, 0);
    char *to = tr_tensor_element(job->output, row * job->columns.new_size * job->channels);
    switch (pixel_size) {
      case 1: pick_pixels(job, from, to, 1); break;
      case 3: pick_pixels(job, from, to, 3); break;
      case 4: pick_pixels(job, from, to, 4); break;
      case 12: pick_pixels(job, from, to, 12); break;
      default: pick_pixels(job, from, to, pixel_size);
    }
  }
}

// Sums are taken as the first value plus weighted differences from it, so that flat areas stay exactly as they are.
TR_ALWAYS_INLINE void blend_pixels(const resize_t *job, const float *restrict from, float *restrict to, int64_t width,
                                   int64_t channels) {
  const tr_tap_t *taps = tr_taps_at(&job->columns, 0);
  for (int64_t x = 0; x < job->columns.new_size; x++, taps += width, to += channels) {
    const float *first = from + taps[0].source * channels;
    for (int64_t i = 1; i < width; i++) {
      const float *other = from + taps[i].source * channels;
      for (int64_t c = 0; c < channels; c++)
        to[c] = (i == 1 ? first[c] : to[c]) + (other[c] - first[c]) * taps[i].weight;
    }
  }
}

static void blend_columns(const resize_t *job, const float *from, float *to) {
  if (job->columns.width == 2 && job->channels == 3) {
    blend_pixels(job, from, to, 2, 3);
  } else if (job->columns.width == 2 && job->channels == 1) {
    blend_pixels(job, from, to, 2, 1);
  } else if (job->columns.width == 2) {
    blend_pixels(job, from, to, 2, job->channels);
  } else {
    blend_pixels(job, from, to, job->columns.width, job->channels);
  }
}

// The old rows that were used last, already at the new width. Neighbouring new rows share them.
enum { KEPT_ROWS = 4 };

typedef struct {
  const char *sources[KEPT_ROWS];
  float *rows;
  float *floats;  // Room for an old row.
} row_cache_t;

// Rows that are less than KEPT_ROWS apart do not displace one another.
static const float *widened_row(const resize_t *job, row_cache_t *cache, int64_t row, int64_t tap) {
  const char *source = source_row(job, row, tap);
  int slot = tr_taps_at(&job->rows, row % job->rows.new_size)[tap].source % KEPT_ROWS;
  float *kept = cache->rows + slot * job->columns.new_size * job->channels;
  if (cache->sources[slot] == source) return kept;
  cache->sources[slot] = source;
  bool is_float = job->input->dtype == TR_FLOAT;
  if (!is_float)
    tr_convert(job->isa, TR_FLOAT, cache->floats, job->input->dtype, source, job->columns.old_size * job->channels);
  blend_columns(job, is_float ? (const float *)source : cache->floats, kept);
  return kept;
}

static void blend_rows(void *context, int64_t begin, int64_t end) {
  resize_t *job = context;
  int64_t size = job->columns.new_size * job->channels;
  TR_AUTO_FREE float *space =
      tr_alloc((size_t)((KEPT_ROWS + 1) * size + job->columns.old_size * job->channels) * sizeof(float));
  if (!space) {
    atomic_store(&job->lacked_memory, true);
    return;
  }
  row_cache_t cache = {.rows = space + size, .floats = space + (KEPT_ROWS + 1) * size};
  for (int64_t row = begin; row < end; row++) {
    float *to = (float *)tr_tensor_data(job->output) + row * size;
    const tr_tap_t *taps = tr_taps_at(&job->rows, row % job->rows.new_size);
    const float *first = widened_row(job, &cache, row, 0);
    if (job->rows.width > KEPT_ROWS) first = memcpy(space, first, (size_t)size * sizeof(float));
    for (int64_t i = 1; i < job->rows.width; i++) {
      const float *other = widened_row(job, &cache, row, i);
      const float *sum = i == 1 ? first : to;
      float weight = taps[i].weight;
      for (int64_t j = 0; j < size; j++) to[j] = sum[j] + (other[j] - first[j]) * weight;
    }
  }
}

static tr_status_t resize(tr_call_t *call) {
  const tr_tensor_t *images = &call->inputs[0];
  int64_t dims[4];
  TR_TRY(read_other_dims(call, dims));
  TR_REQUIRE(dims[3] > 0, "an image must have at least one channel");
  TR_CLEANUP(deinit_resize) resize_t job = {.input = images, .output = &call->outputs[0]};
  TR_TRY(init_resize(call, tr_tensor_dims(images), dims, &job));
  bool is_nearest = ((const tr_resizing_t *)call->state)->method == TR_NEAREST;
  tr_dtype_t dtype = is_nearest ? images->dtype : TR_FLOAT;
  if (tr_shape_equal(tr_tensor_shape(images), (tr_shape_t){4, dims}))
    return tr_call_convert(call, images, dtype, job.output);
  TR_TRY(tr_call_output(call, 0, dtype, (tr_shape_t){4, dims}));
  double row_nanos = 0.3 * (double)(dims[2] * dims[3]) * (double)job.rows.width * (double)job.columns.width;
  if (dims[0]) tr_call_shard(call, dims[0] * dims[1], row_nanos, is_nearest ? pick_rows : blend_rows, &job);
  return atomic_load(&job.lacked_memory) ? tr_out_of_memory() : TR_OK;
}

static tr_status_t spread_gradients(tr_call_t *call, const int64_t *old_dims, tr_dtype_t dtype) {
  const tr_tensor_t *gradients = &call->inputs[0];
  tr_dtype_t working = tr_working_dtype(gradients->dtype) == TR_FLOAT ? TR_FLOAT : TR_DOUBLE;
  TR_AUTO_TENSOR input = {0};
  TR_TRY(tr_call_convert(call, gradients, working, &input));
  TR_AUTO_TENSOR sums = {0};
  TR_TRY(tr_tensor_create_zeros(tr_call_memory(call), working, (tr_shape_t){4, old_dims}, &sums));
  TR_CLEANUP(deinit_resize) resize_t job = {.input = &input, .output = &sums};
  if (gradients->count) {
    TR_TRY(init_resize(call, old_dims, tr_tensor_dims(gradients), &job));
    double image_nanos = (double)gradients->count / (double)old_dims[0] * (double)(job.rows.width * job.columns.width);
    tr_call_shard(call, old_dims[0], image_nanos, working == TR_FLOAT ? spread_images_f32 : spread_images_f64, &job);
  }
  return tr_call_convert(call, &sums, dtype, &call->outputs[0]);
}

static tr_status_t nearest_gradient(tr_call_t *call) {
  int64_t dims[4];
  TR_TRY(read_other_dims(call, dims));
  TR_REQUIRE(dims[1] > 0 && dims[2] > 0, "size must be positive");
  return spread_gradients(call, dims, call->inputs[0].dtype);
}

static tr_status_t blend_gradient(tr_call_t *call) {
  TR_TRY(tr_check_rank(&call->inputs[0], "grads", 4));
  TR_TRY(tr_check_rank(&call->inputs[1], "original_image", 4));
  const int64_t *dims = tr_tensor_dims(&call->inputs[0]);
  const int64_t *old_dims = tr_tensor_dims(&call->inputs[1]);
  return spread_gradients(call, (int64_t[]){dims[0], old_dims[1], old_dims[2], dims[3]}, call->inputs[1].dtype);
}

static double resize_work(const tr_call_t *call) {
  const tr_tensor_t *images = &call->inputs[0];
  if (images->rank != 4) return 0;
  const int64_t *dims = tr_tensor_dims(images);
  return 8 * ((double)images->count + (1 + (double)(dims[0] * dims[3])) * tr_product_of_ints(&call->inputs[1]));
}

static double gradient_work(const tr_call_t *call) {
  return 16 * (double)(call->inputs[0].count + call->inputs[1].count);
}

#define METHOD(method) &(const tr_resize_method_t){method}, .state_size = sizeof(tr_resizing_t), .create = create_resize
#define CORNERS "; align_corners: bool = false"
#define CENTERS "; half_pixel_centers: bool = false"

const tr_kernel_def_t tr_resize_kernels[] = {
    {"ResizeNearestNeighbor(images: T, size: int32) -> (resized_images: T); T: {reals}" CORNERS CENTERS,
     METHOD(TR_NEAREST), .compute = resize, .work = resize_work},
    {"ResizeBilinear(images: T, size: int32) -> (resized_images: float); T: {reals}" CORNERS CENTERS,
     METHOD(TR_BILINEAR), .compute = resize, .work = resize_work},
    {"ResizeBicubic(images: T, size: int32) -> (resized_images: float); T: {reals}" CORNERS CENTERS, METHOD(TR_BICUBIC),
     .compute = resize, .work = resize_work},
    {"ResizeArea(images: T, size: int32) -> (resized_images: float); T: {reals}" CORNERS, METHOD(TR_AREA),
     .compute = resize, .work = resize_work},
    {"ResizeNearestNeighborGrad(grads: T, size: int32) -> (output: T); T: {floats, uint8, int8, int32}" CORNERS CENTERS,
     METHOD(TR_NEAREST), .compute = nearest_gradient, .work = resize_work},
    {"ResizeBilinearGrad(grads: float, original_image: T) -> (output: T); T: {floats}" CORNERS CENTERS,
     METHOD(TR_BILINEAR), .compute = blend_gradient, .work = gradient_work},
    {"ResizeBicubicGrad(grads: float, original_image: T) -> (output: T); T: {float, double}" CORNERS CENTERS,
     METHOD(TR_BICUBIC), .compute = blend_gradient, .work = gradient_work},
    {0},
};
