// Direct convolutions and their input gradients, as products that read the images where they lie (runs.h).
//
// A region is the pixels, through the whole batch, of one zone of each axis (zones.h). They all use the same taps, so
// a block of them makes the rows of one product. The filter is packed into panels of one tile's columns.
#include "base/alloc.h"
#include "device/constants.h"
#include "kernels/common/pieces.h"
#include "kernels/common/strided.h"
#include "kernels/linalg/tiles.h"
#include "kernels/nn/convolve.h"
#include "kernels/nn/runs.h"
#include "kernels/nn/zones.h"

enum {
  DEPTH,
  HEIGHT,
  WIDTH,
  BLOCK_PIXELS = 96,
  MAX_RUNS = 64,
  CACHED_WORDS_PER_LANE = 5000,  // Of the filter. Processors with longer vectors have larger caches too.
  PACKED_PIECE_DEPTH = 128,
};

// For each group and each panel, the words of all the taps. Counted and immutable.
typedef struct {
  tr_object_t object;
  int64_t groups;
  tr_tensor_t words;
  tr_constant_t *shared;  // Lets other plans with the same constant filter share `words`.
} packed_filter_t;

typedef struct {
  const tr_conv_t *conv;
  tr_direction_t direction;
  const tr_tile_loops_t *tiles;
  const tr_run_loops_t *loops;
  const tr_tensor_t *result;
  tr_tensor_t source;
  int64_t taps;
  int64_t depth;      // The channels of one group in the source.
  int64_t tap_words;  // The words that those take.
  int64_t columns;    // The channels of one group in the result.
  int64_t panel_width;
  int64_t panels;  // Of one group.
  packed_filter_t *filter;
  tr_zones_t zones;
  int64_t regions;
  tr_tensor_t first_blocks;  // Of each region, and then the number of all.
  int64_t block_pixels;
  int64_t piece_columns;  // Whole panels, which stay in the cache from one block to the next.
} job_t;

static void job_deinit(job_t *job) {
  tr_tensor_release(&job->source);
  tr_release((tr_object_t *)job->filter);
  tr_zones_deinit(&job->zones);
  tr_tensor_release(&job->first_blocks);
}

static int64_t panel_words(const job_t *job) { return job->taps * job->tap_words * job->panel_width; }

static uint32_t *panel_at(const job_t *job, int64_t group, int64_t column) {
  int64_t panel = group * job->panels + column / job->panel_width;
  return (uint32_t *)tr_tensor_data(&job->filter->words) + panel * panel_words(job);
}

// The items are parts of the depth, of each tap, of each group.
static void pack_parts(void *context, int64_t begin, int64_t end) {
  const job_t *job = context;
  const tr_tensor_t *filter = job->conv->filter;
  int64_t stride = job->conv->shape.out_channels;
  int64_t parts = tr_divide_up(job->depth, PACKED_PIECE_DEPTH);
  bool is_transposed = job->direction == TR_TO_INPUT;
  for (int64_t i = begin; i < end; i++) {
    int64_t k = i % parts * PACKED_PIECE_DEPTH;
    int64_t tap = i / parts % job->taps;
    int64_t group = i / parts / job->taps;
    int64_t first = is_transposed ? group * job->depth + k : k * stride + group * job->columns;
    tr_lines_t lines = {tr_tensor_element(filter, tap * (filter->count / job->taps) + first), job->columns,
                        TR_MIN(PACKED_PIECE_DEPTH, job->depth - k), stride * (int64_t)tr_dtype_size(filter->dtype),
                        is_transposed};
    int64_t word = tap * job->tap_words + k / job->tiles->word_elements;
    int64_t size = job->tiles->word_size;
    job->tiles->pack(&lines, &(tr_panels_t){(char *)(panel_at(job, group, 0) + word * job->panel_width),
                                            job->panel_width, panel_words(job) * size, size, job->panel_width * size});
  }
}

static void destroy_filter(tr_object_t *object) {
  tr_tensor_release(&((packed_filter_t *)object)->words);
  tr_release((tr_object_t *)((packed_filter_t *)object)->shared);
  tr_free(object);
}

static tr_status_t pack_filter(job_t *job) {
  static const tr_class_t type = {"packed filter", destroy_filter};
  if (!(job->filter = TR_NEW(packed_filter_t))) return tr_out_of_memory();
  tr_object_init(&job->filter->object, &type);
  int64_t groups = job->filter->groups = job->conv->shape.groups;
  TR_TRY(tr_tensor_create(tr_call_memory(job->conv->call), TR_UINT32, TR_SHAPE(groups, job->panels, panel_words(job)),
                          &job->filter->words));
  int64_t parts = groups * job->taps * tr_divide_up(job->depth, PACKED_PIECE_DEPTH);
  tr_call_shard(job->conv->call, parts, 0.3 * (double)job->filter->words.count / (double)parts, pack_parts, job);
  return TR_OK;
}

// A constant filter is packed once, unless the input's channels change how it is grouped.
static tr_status_t find_filter(job_t *job) {
  tr_onednn_cache_t *cache = job->conv->cache;
  if (!cache->has_constant_filter) return pack_filter(job);
  tr_object_t **kept = job->conv->packed_filter;
  tr_lock(&cache->mutex);
  bool is_kept = *kept && ((packed_filter_t *)*kept)->groups == job->conv->shape.groups;
  if (is_kept) job->filter = (packed_filter_t *)tr_retain(*kept);
  tr_unlock(&cache->mutex);
  if (is_kept) return TR_OK;
  TR_TRY(pack_filter(job));
  TR_TRY(tr_constant_share(job->conv->call->context->device->constants, &job->filter->words, &job->filter->shared));
  tr_lock(&cache->mutex);
  if (!*kept) *kept = tr_retain(&job->filter->object);
  tr_unlock(&cache->mutex);
  return TR_OK;
}

// An odd number of bfloat16 channels gets a zero after it, so that it is whole words.
static tr_status_t take_source(job_t *job, const tr_tensor_t *images) {
  int64_t padded = job->tap_words * job->tiles->word_elements;
  if (padded == job->depth) {
    tr_tensor_share(images, &job->source);
    return TR_OK;
  }
  int64_t rows = images->count / job->depth;
  TR_TRY(tr_tensor_create_zeros(tr_call_memory(job->conv->call), images->dtype, TR_SHAPE(rows, padded), &job->source));
  tr_box_t box;
  tr_box_init(&box);
  tr_box_add(&box, rows, padded, job->depth);
  tr_box_add(&box, job->depth, 1, 1);
  tr_box_copy(job->conv->call, &box, &job->source, 0, images, 0);
  return TR_OK;
}

// Returns the number of its pixels.
static int64_t zones_of_region(const job_t *job, int64_t region, tr_zone_t *out_zones) {
  int64_t pixels = job->conv->shape.window.batch;
  for (int i = WIDTH; i >= 0; i--) {
    const tr_zoned_axis_t *axis = &job->zones.axes[i];
    out_zones[i] = axis->zones[region % axis->zone_count];
    region /= axis->zone_count;
    pixels *= out_zones[i].count;
  }
  return pixels;
}

static tr_status_t number_blocks(job_t *job) {
  job->regions = 1;
  for (int i = 0; i < TR_WINDOW_AXES; i++) job->regions *= job->zones.axes[i].zone_count;
  TR_TRY(tr_tensor_create(tr_call_memory(job->conv->call), TR_INT64, TR_SHAPE(job->regions + 1), &job->first_blocks));
  int64_t *first = tr_tensor_data(&job->first_blocks);
  first[0] = 0;
  for (int64_t i = 0; i < job->regions; i++) {
    tr_zone_t zones[TR_WINDOW_AXES];
    first[i + 1] = first[i] + tr_divide_up(zones_of_region(job, i, zones), job->block_pixels);
  }
  return TR_OK;
}

static int64_t block_count(const job_t *job) { return tr_tensor_int(&job->first_blocks, job->regions); }

// Some pixels of one region, and some columns of one group.
typedef struct {
  const job_t *job;
  tr_zone_t zones[TR_WINDOW_AXES];
  int64_t group;
  int64_t first_column;
  int64_t columns;
  int64_t pixels[BLOCK_PIXELS];
  int64_t source_rows[BLOCK_PIXELS];
  int64_t result_rows[BLOCK_PIXELS];
  int64_t scratch_rows[BLOCK_PIXELS];
  tr_run_t runs[MAX_RUNS];
  int64_t run_words;
  tr_run_product_t product;
} block_t;

static void find_pixels(block_t *block, int64_t index) {
  const job_t *job = block->job;
  const tr_zoned_axis_t *axes = job->zones.axes;
  const int64_t *first_blocks = tr_tensor_data(&job->first_blocks);
  int64_t region = 0;
  for (int64_t end = job->regions, middle; (middle = (region + end) / 2) > region;)
    *(first_blocks[middle] <= index ? &region : &end) = middle;
  const tr_zone_t *zones = block->zones;
  int64_t first = (index - first_blocks[region]) * job->block_pixels;
  int64_t rows = block->product.rows = TR_MIN(job->block_pixels, zones_of_region(job, region, block->zones) - first);
  int64_t at[TR_WINDOW_AXES];
  int64_t image = first;
  for (int i = WIDTH; i >= 0; image /= zones[i--].count) at[i] = image % zones[i].count;
  int64_t groups = job->conv->shape.groups;
  for (int64_t row = 0; row < rows;) {
    int64_t pixel = image;
    int64_t source = image;
    for (int i = 0; i < TR_WINDOW_AXES; i++) {
      pixel = pixel * axes[i].length + zones[i].first + at[i] * axes[i].step;
      source = source * axes[i].source_length + zones[i].source + at[i] * axes[i].source_step;
    }
    for (int64_t end = TR_MIN(rows, row + zones[WIDTH].count - at[WIDTH]); row < end; row++) {
      block->pixels[row] = pixel;
      block->result_rows[row] = pixel * (groups * job->columns);
      block->source_rows[row] = source * (groups * job->tap_words);
      pixel += axes[WIDTH].step;
      source += axes[WIDTH].source_step;
    }
    at[WIDTH] = 0;
    int axis = HEIGHT;
    for (; axis >= 0 && ++at[axis] == zones[axis].count; axis--) at[axis] = 0;
    image += axis < 0;
  }
}

// Adds the runs that have gathered to the sums.
static void multiply_runs(block_t *block) {
  const job_t *job = block->job;
  tr_run_product_t product = block->product;
  for (int64_t done = 0; done < block->columns; done += job->panel_width, product.sums += job->panel_width) {
    product.columns = TR_MIN(job->panel_width, block->columns - done);
    product.b = panel_at(job, block->group, block->first_column + done);
    job->loops->multiply[job->source.dtype](&product);
  }
  block->product.accumulates = true;
  block->product.run_count = block->run_words = 0;
}

// A product takes no more of a panel than stays in the cache from one tile to the next.
static void add_run(block_t *block, tr_run_t run) {
  const job_t *job = block->job;
  int64_t most = CACHED_WORDS_PER_LANE * job->tiles->lanes / job->tiles->tile_columns;
  while (run.length > 0) {
    int64_t length = TR_MIN(run.length, most);
    if (block->product.run_count == MAX_RUNS || block->run_words + length > most) multiply_runs(block);
    block->runs[block->product.run_count++] = (tr_run_t){run.a, run.b, length};
    block->run_words += length;
    run = (tr_run_t){run.a + length, run.b + length * job->panel_width, run.length - length};
  }
}

static void multiply_taps(block_t *block) {
  const job_t *job = block->job;
  const tr_zoned_axis_t *axes = job->zones.axes;
  const tr_zone_t *zones = block->zones;
  int64_t groups = job->conv->shape.groups;
  int64_t joined = groups == 1 && axes[WIDTH].tap_source_step == 1 ? zones[WIDTH].taps : 1;
  int64_t at[TR_WINDOW_AXES];
  for (at[DEPTH] = 0; at[DEPTH] < zones[DEPTH].taps; at[DEPTH]++) {
    for (at[HEIGHT] = 0; at[HEIGHT] < zones[HEIGHT].taps; at[HEIGHT]++) {
      for (at[WIDTH] = 0; at[WIDTH] < zones[WIDTH].taps; at[WIDTH] += joined) {
        int64_t source = 0;
        int64_t tap = 0;
        for (int i = 0; i < TR_WINDOW_AXES; i++) {
          source = source * axes[i].source_length + at[i] * axes[i].tap_source_step;
          tap = tap * axes[i].window.size + zones[i].first_tap + at[i] * axes[i].tap_step;
        }
        add_run(block, (tr_run_t){(source * groups + block->group) * job->tap_words,
                                  tap * job->tap_words * job->panel_width, joined * job->tap_words});
      }
    }
  }
  multiply_runs(block);
}

// `channel` is the block's first in the result, and `stride` is that between the sums of neighbouring pixels.
static void apply_epilogue(const block_t *block, int64_t channel, int64_t stride) {
  const tr_run_product_t *product = &block->product;
  for (int64_t first = 0, end = 1; first < product->rows; first = end++) {
    while (end < product->rows && block->pixels[end] == block->pixels[end - 1] + 1) end++;
    tr_epilogue_apply(block->job->conv->epilogue, product->sums + product->sum_rows[first], stride,
                      (tr_matrix_block_t){block->pixels[first], end - first, channel, block->columns});
  }
}

// Sums that are to be narrowed wait in `scratch` until they are complete.
static void compute_block(const job_t *job, int64_t item, float *scratch) {
  int64_t part = item / block_count(job);
  int64_t parts = tr_divide_up(job->columns, job->piece_columns);
  block_t block;
  block.job = job;
  block.group = part / parts;
  block.first_column = part % parts * job->piece_columns;
  block.columns = TR_MIN(job->piece_columns, job->columns - block.first_column);
  block.run_words = 0;
  int64_t channel = block.group * job->columns + block.first_column;
  void *result = tr_tensor_element(job->result, channel);
  block.product = (tr_run_product_t){.runs = block.runs,
                                     .a = tr_tensor_data(&job->source),
                                     .a_rows = block.source_rows,
                                     .a_step = 1,
                                     .b_step = job->panel_width,
                                     .sums = scratch ? scratch : result,
                                     .sum_rows = scratch ? block.scratch_rows : block.result_rows};
  find_pixels(&block, item % block_count(job));
  for (int64_t i = 0; scratch && i < block.product.rows; i++) block.scratch_rows[i] = i * block.columns;
  multiply_taps(&block);
  if (job->conv->epilogue) apply_epilogue(&block, channel, scratch ? block.columns : job->conv->shape.out_channels);
  if (scratch) job->loops->narrow(result, block.result_rows, scratch, block.product.rows, block.columns);
}

static tr_status_t compute_blocks(void *context, int64_t begin, int64_t end) {
  const job_t *job = context;
  TR_AUTO_TENSOR scratch = {0};
  bool narrows = job->result->dtype == TR_BFLOAT16;
  if (narrows) {
    TR_TRY(tr_tensor_create(tr_call_memory(job->conv->call), TR_FLOAT, TR_SHAPE(job->block_pixels, job->piece_columns),
                            &scratch));
  }
  for (int64_t i = begin; i < end; i++) compute_block(job, i, narrows ? tr_tensor_data(&scratch) : NULL);
  return TR_OK;
}

// Makes the blocks smaller while there are too few to keep the threads busy to the end.
static void choose_blocks(job_t *job, int64_t pixels) {
  enum { BLOCKS_PER_THREAD = 8, MAX_PANELS = 8, MIN_PIXELS = 4 * TR_TILE_ROWS };
  int64_t panels = (int64_t)CACHED_WORDS_PER_LANE * job->tiles->lanes / panel_words(job);
  panels = TR_MAX(1, TR_MIN(panels, TR_MIN(MAX_PANELS, job->panels)));
  int64_t wanted = (int64_t)BLOCKS_PER_THREAD * job->conv->call->context->max_shard_threads;
  job->block_pixels = BLOCK_PIXELS;
  while (tr_divide_up(pixels, job->block_pixels) * tr_divide_up(job->panels, panels) * job->conv->shape.groups <
             wanted &&
         job->block_pixels > MIN_PIXELS) {
    *(panels > 1 ? &panels : &job->block_pixels) /= 2;
  }
  job->piece_columns = tr_divide_up(job->panels, tr_divide_up(job->panels, panels)) * job->panel_width;
}

tr_status_t tr_direct_convolve(const tr_conv_t *conv, tr_direction_t direction) {
  enum { PIECE_NANOS = 20000 };
  bool is_forward = direction == TR_TO_OUTPUT;
  tr_isa_t isa = conv->call->context->device->isa;
  int64_t inputs = conv->shape.window.channels / conv->shape.groups;
  int64_t outputs = conv->shape.out_channels / conv->shape.groups;
  TR_CLEANUP(job_deinit)
  job_t job = {.conv = conv,
               .direction = direction,
               .tiles = TR_FOR_ISA(tr_tiles, isa)->by_dtype[conv->filter->dtype],
               .loops = TR_FOR_ISA(tr_run_loops, isa),
               .result = is_forward ? conv->output : conv->input,
               .taps = tr_window_taps(&conv->shape.window),
               .depth = is_forward ? inputs : outputs,
               .columns = is_forward ? outputs : inputs};
  job.tap_words = tr_divide_up(job.depth, job.tiles->word_elements);
  job.panel_width = TR_MIN(job.tiles->tile_columns, tr_divide_up(job.columns, job.tiles->lanes) * job.tiles->lanes);
  job.panels = tr_divide_up(job.columns, job.panel_width);
  choose_blocks(&job, job.result->count / (job.columns * conv->shape.groups));
  TR_TRY(find_filter(&job));
  TR_TRY(take_source(&job, is_forward ? conv->input : conv->output));
  TR_TRY(tr_zones_init(conv->call, &conv->shape.window, direction, &job.zones));
  TR_TRY(number_blocks(&job));
  int64_t items = conv->shape.groups * tr_divide_up(job.columns, job.piece_columns) * block_count(&job);
  double nanos =
      (tr_conv_pixel_nanos(conv) * (double)tr_conv_pixels(conv) + 0.1 * (double)job.result->count) / (double)items;
  return tr_call_pieces(conv->call, items, (int64_t)(PIECE_NANOS / (nanos + 100)) + 1, nanos, compute_blocks, &job);
}
