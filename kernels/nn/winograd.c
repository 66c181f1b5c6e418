// 3x3 convolutions by Winograd's method, a block of tiles at a time: transform the inputs, multiply at each point,
// and transform back.
#include "kernels/nn/winograd.h"

#include "kernels/common/pieces.h"
#include "kernels/nn/convolve.h"

enum {
  HEIGHT = 1,
  WIDTH = 2,
  MAX_POINTS = TR_WINOGRAD_MAX_SIDE * TR_WINOGRAD_MAX_SIDE,
  MIN_BLOCK_TILES = 64,
  LINE_FLOATS = 16,
  MAX_FILTER_FLOATS = 1 << 24,
};

typedef struct {
  const tr_conv_t *conv;
  const tr_winograd_form_t *form;
  int points;
  int64_t tiles_down;
  int64_t tiles_across;
  int64_t tiles;
  const tr_packed_filters_t *filters;
} job_t;

typedef struct {
  const job_t *job;
  int64_t first_tile;
  int64_t tiles;
  float *inputs;  // A matrix for each point, with a row for each tile.
  int64_t input_step;
  float *outputs;
  int64_t output_step;
  const float *zeros;  // Stands for the padding.
} block_t;

// The first output pixel of a tile.
typedef struct {
  int64_t image;
  int64_t y;
  int64_t x;
} corner_t;

static corner_t corner_of(const job_t *job, int64_t tile) {
  int64_t row = tile / job->tiles_across;
  int side = job->form->tile_side;
  return (corner_t){row / job->tiles_down, row % job->tiles_down * side, tile % job->tiles_across * side};
}

static tr_status_t transform_inputs(void *context, int64_t begin, int64_t end) {
  const block_t *block = context;
  const job_t *job = block->job;
  const tr_window_t *window = &job->conv->shape.window;
  const tr_window_axis_t *height = &window->axes[HEIGHT];
  const tr_window_axis_t *width = &window->axes[WIDTH];
  const float *input = tr_tensor_data(job->conv->input);
  int side = job->form->tile_side + 2;
  for (int64_t tile = begin; tile < end; tile++) {
    corner_t corner = corner_of(job, block->first_tile + tile);
    const float *pixels[MAX_POINTS];
    for (int i = 0; i < side; i++) {
      int64_t y = corner.y + i - height->before;
      int64_t row = (corner.image * height->input + y) * width->input;
      uint64_t length = y >= 0 && y < height->input ? (uint64_t)width->input : 0;
      for (int j = 0; j < side; j++) {
        int64_t x = corner.x + j - width->before;
        pixels[i * side + j] = (uint64_t)x < length ? input + (row + x) * window->channels : block->zeros;
      }
    }
    job->form->transform_input(pixels, window->channels, block->inputs + tile * window->channels, block->input_step);
  }
  return TR_OK;
}

static tr_convolution_t product_of(const tr_conv_t *conv, int64_t tiles) {
  return tr_convolution_of_product(tiles, conv->shape.window.channels, conv->shape.out_channels);
}

static tr_status_t multiply_points(void *context, int64_t begin, int64_t end) {
  const block_t *block = context;
  const tr_conv_t *conv = block->job->conv;
  tr_convolution_t product = product_of(conv, block->tiles);
  tr_onednn_run_t run = {block->job->filters, begin, end, block->inputs, block->input_step, block->outputs,
                         block->output_step};
  return tr_onednn_convolve(conv->call, conv->cache, &product, &run);
}

static tr_status_t transform_outputs(void *context, int64_t begin, int64_t end) {
  const block_t *block = context;
  const job_t *job = block->job;
  const tr_conv_t *conv = job->conv;
  int64_t height = conv->shape.window.axes[HEIGHT].output;
  int64_t width = conv->shape.window.axes[WIDTH].output;
  int64_t channels = conv->shape.out_channels;
  float *output = tr_tensor_data(conv->output);
  int side = job->form->tile_side;
  for (int64_t tile = begin; tile < end; tile++) {
    corner_t corner = corner_of(job, block->first_tile + tile);
    int64_t first = (corner.image * height + corner.y) * width + corner.x;
    int64_t rows = TR_MIN(side, height - corner.y);
    int64_t columns = TR_MIN(side, width - corner.x);
    float *points = block->outputs + tile * channels;
    float *nowhere = points + job->points * block->output_step;
    float *pixels[MAX_POINTS];
    for (int i = 0; i < side; i++) {
      for (int j = 0; j < side; j++) {
        pixels[i * side + j] = i < rows && j < columns ? output + (first + i * width + j) * channels : nowhere;
      }
    }
    if (!job->form->transform_output(points, block->output_step, channels, pixels)) {
      return tr_error(TR_UNIMPLEMENTED, "Winograd's method would spread an infinity or a NaN over its whole tile");
    }
    for (int i = 0; i < rows; i++) {
      tr_epilogue_apply_to_rows(conv->epilogue, output, first + i * width, first + i * width + columns);
    }
  }
  return TR_OK;
}

// If there are too few blocks for the threads, each phase of a block is sharded instead.
static tr_status_t run_phase(block_t *block, int64_t count, double item_nanos, tr_piece_fn *phase) {
  const tr_call_t *call = block->job->conv->call;
  if (block->tiles * call->context->max_shard_threads <= block->job->tiles) return phase(block, 0, count);
  return tr_call_pieces(call, count, tr_piece_size(call, count, count / 4, item_nanos), item_nanos, phase, block);
}

// An odd number of cache lines, so that a tile's points do not evict one another.
static int64_t point_step(int64_t floats) { return (tr_divide_up(floats, LINE_FLOATS) | 1) * LINE_FLOATS; }

static tr_status_t convolve_block(void *context, int64_t begin, int64_t end) {
  const job_t *job = context;
  int64_t channels = job->conv->shape.window.channels;
  int64_t out_channels = job->conv->shape.out_channels;
  block_t block = {.job = job, .first_tile = begin, .tiles = end - begin};
  block.input_step = point_step(block.tiles * channels);
  block.output_step = point_step(block.tiles * out_channels);
  // Each has a spare point: for the zeros, and for the outputs that fall outside the image.
  TR_AUTO_TENSOR scratch = {0};
  TR_TRY(tr_tensor_create(tr_call_memory(job->conv->call), TR_FLOAT,
                          TR_SHAPE(job->points + 1, block.input_step + block.output_step), &scratch));
  block.inputs = scratch.data;
  block.outputs = block.inputs + (job->points + 1) * block.input_step;
  block.zeros = memset(block.outputs - block.input_step, 0, (size_t)channels * sizeof(float));
  double channel_nanos = 0.3 * job->points;
  TR_TRY(run_phase(&block, block.tiles, channel_nanos * (double)channels, transform_inputs));
  TR_TRY(
      run_phase(&block, job->points, (double)(block.tiles * channels * out_channels) * TR_TERM_NANOS, multiply_points));
  return run_phase(&block, block.tiles, channel_nanos * (double)out_channels, transform_outputs);
}

static void derive_filter(const void *context, int point, float *out_filter) {
  const job_t *job = context;
  job->form->transform_filter(tr_tensor_data(job->conv->filter), job->conv->filter->count / 9, point, out_filter);
}

static bool applies(const tr_conv_t *conv) {
  const tr_window_t *window = &conv->shape.window;
  for (int i = HEIGHT; i <= WIDTH; i++) {
    if (window->axes[i].size != 3 || window->axes[i].stride != 1 || window->axes[i].dilation != 1) return false;
  }
  return window->axes[0].input == 1 && window->axes[0].output == 1 && window->axes[0].size == 1 &&
         window->axes[0].before == 0 && conv->shape.groups == 1 && conv->filter->count <= MAX_FILTER_FLOATS &&
         TR_MIN(window->channels, conv->shape.out_channels) >= TR_WINOGRAD_MIN_CHANNELS;
}

static job_t job_for(const tr_conv_t *conv, const tr_winograd_form_t *form) {
  const tr_window_t *window = &conv->shape.window;
  job_t job = {.conv = conv,
               .form = form,
               .points = (form->tile_side + 2) * (form->tile_side + 2),
               .tiles_down = tr_divide_up(window->axes[HEIGHT].output, form->tile_side),
               .tiles_across = tr_divide_up(window->axes[WIDTH].output, form->tile_side)};
  job.tiles = window->batch * job.tiles_down * job.tiles_across;
  return job;
}

// In products of one row with one tap's matrix. Fetching a matrix costs about as much as 12 rows, making one as much
// as 60, and transforming a float as much as 8 terms.
static double cost_of(const job_t *job) {
  double transforms = 8 / (double)job->conv->shape.window.channels + 8 / (double)job->conv->shape.out_channels;
  return job->points * ((double)job->tiles * (1 + transforms) + (job->conv->cache->has_constant_filter ? 12 : 60));
}

tr_status_t tr_winograd_output(const tr_conv_t *conv) {
  if (!applies(conv)) return tr_error(TR_UNIMPLEMENTED, "Winograd's method does not apply");
  const tr_winograd_form_t *forms = TR_FOR_ISA(tr_winograd_loops, conv->call->context->device->isa)->forms;
  job_t small = job_for(conv, &forms[0]);
  job_t large = job_for(conv, &forms[1]);
  job_t *job = cost_of(&small) < cost_of(&large) ? &small : &large;
  double direct_cost = 9 * (1.3 * (double)tr_conv_pixels(conv) + (conv->cache->has_constant_filter ? 12 : 40));
  if (direct_cost < cost_of(job)) return tr_error(TR_UNIMPLEMENTED, "Winograd's method would be slower");

  int64_t channels = conv->shape.window.channels;
  int64_t most = TR_MAX(MIN_BLOCK_TILES, TR_MIN(channels, conv->shape.out_channels) / 2);
  double nanos = (double)(job->points * channels * conv->shape.out_channels) * TR_TERM_NANOS;
  int64_t size = job->tiles <= most ? job->tiles : tr_piece_size(conv->call, job->tiles, most, nanos);
  tr_convolution_t product = product_of(conv, size);
  tr_filter_source_t source = {
      .form = 1 + (job == &large), .count = job->points, .derive = derive_filter, .context = job};
  TR_AUTO_PACKED_FILTERS filters = NULL;
  TR_TRY(tr_onednn_pack(conv->call, conv->cache, &product, &source, &filters));
  job->filters = filters;
  return tr_call_pieces(conv->call, job->tiles, size, nanos, convolve_block, job);
}
