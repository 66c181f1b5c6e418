// Convolutions by oneDNN's generated code. Each piece is a smaller convolution: some whole images, or a band of one.
#include "kernels/common/pieces.h"
#include "kernels/nn/convolve.h"

enum {
  PIECE_FLOATS = 1 << 15,  // Of the output, so that the epilogue finds it in the cache.
  MIN_PIECE_PIXELS = 128,  // Each piece reads the whole filter.
};

typedef struct {
  const tr_conv_t *conv;
  int cut_axis;       // The outermost that is not flat, so that a band is one run of pixels.
  int64_t band_size;  // Along that axis, in the output.
  int64_t bands;      // In an image.
  const tr_packed_filters_t *filters;
} job_t;

typedef struct {
  tr_convolution_t shape;
  int64_t first_input;  // These count pixels.
  int64_t first_output;
} piece_t;

// Bands [begin, end) of the whole batch, which are either whole images or one band.
static piece_t piece_of(const job_t *job, int64_t begin, int64_t end) {
  const tr_window_t *window = &job->conv->shape.window;
  int64_t image = begin / job->bands;
  piece_t piece = {job->conv->shape, image * tr_window_inputs(window), image * tr_window_outputs(window)};
  piece.shape.window.batch = end - begin;
  if (job->bands == 1) return piece;

  const tr_window_axis_t *whole = &window->axes[job->cut_axis];
  tr_window_axis_t *band = &piece.shape.window.axes[job->cut_axis];
  int64_t first = begin % job->bands * job->band_size;
  int64_t start = first * whole->stride - whole->before;
  band->output = TR_MIN(job->band_size, whole->output - first);
  band->before = TR_MAX(0, -start);
  int64_t stop = start + (band->output - 1) * whole->stride + tr_window_extent(whole);
  band->input = TR_MIN(stop, whole->input) - TR_MAX(0, start);
  piece.first_input += TR_MAX(0, start) * (tr_window_inputs(window) / whole->input);
  piece.first_output += first * (tr_window_outputs(window) / whole->output);
  return piece;
}

static tr_status_t convolve_piece(void *context, int64_t begin, int64_t end) {
  const job_t *job = context;
  const tr_conv_t *conv = job->conv;
  piece_t piece = piece_of(job, begin, end);
  const tr_window_t *window = &piece.shape.window;
  float *output = tr_tensor_data(conv->output);
  tr_onednn_run_t run = {.filters = job->filters,
                         .end = 1,
                         .input = (const float *)tr_tensor_data(conv->input) + piece.first_input * window->channels,
                         .output = output + piece.first_output * conv->shape.out_channels};
  TR_TRY(tr_onednn_convolve(conv->call, conv->cache, &piece.shape, &run));
  tr_epilogue_apply_to_rows(conv->epilogue, output, piece.first_output,
                            piece.first_output + window->batch * tr_window_outputs(window));
  return TR_OK;
}

// Padding and dilations beyond the ordinary are left to the simpler method.
static bool is_ordinary(const tr_conv_t *conv) {
  const tr_window_t *window = &conv->shape.window;
  for (int i = 0; i < TR_WINDOW_AXES; i++) {
    const tr_window_axis_t *axis = &window->axes[i];
    int64_t extent = tr_window_extent(axis);
    if (TR_MAX(axis->before, tr_window_after(axis)) >= extent || TR_MAX(extent, axis->stride) > axis->input) {
      return false;
    }
  }
  return TR_MAX(TR_MAX(conv->input->count, conv->output->count) / window->batch, conv->filter->count) <
         TR_ONEDNN_MAX_FLOATS;
}

static bool is_flat(const tr_window_axis_t *axis) { return axis->input == 1 && axis->output == 1; }

tr_status_t tr_direct_output(const tr_conv_t *conv) {
  if (!is_ordinary(conv)) return tr_error(TR_UNIMPLEMENTED, "the window is unusual");
  const tr_window_t *window = &conv->shape.window;
  job_t job = {.conv = conv, .bands = 1};
  while (job.cut_axis < TR_WINDOW_AXES - 1 && is_flat(&window->axes[job.cut_axis])) job.cut_axis++;
  int64_t image_pixels = tr_window_outputs(window);
  int64_t most_pixels = TR_MAX(MIN_PIECE_PIXELS, PIECE_FLOATS / conv->shape.out_channels);
  double nanos = tr_conv_pixel_nanos(conv) * (double)image_pixels;
  int64_t size = 1;
  if (image_pixels <= most_pixels && window->batch >= conv->call->context->max_shard_threads) {
    size = tr_piece_size(conv->call, window->batch, most_pixels / image_pixels, nanos);
  } else {
    int64_t length = window->axes[job.cut_axis].output;
    job.band_size = tr_piece_size(conv->call, length, most_pixels * length / image_pixels, nanos / (double)length);
    job.bands = tr_divide_up(length, job.band_size);
  }
  piece_t first = piece_of(&job, 0, size);
  tr_filter_source_t source = {.data = tr_tensor_data(conv->filter), .count = 1};
  TR_AUTO_PACKED_FILTERS filters = NULL;
  TR_TRY(tr_onednn_pack(conv->call, conv->cache, &first.shape, &source, &filters));
  job.filters = filters;
  return tr_call_pieces(conv->call, window->batch * job.bands, size, nanos / (double)job.bands, convolve_piece, &job);
}
