// Ops that move blocks of an image's spatial dimensions into its batch or its depth, and back.
#include "kernels/array/pad.h"
#include "kernels/array/tables.h"
#include "kernels/common/strided.h"

// The state is the `block_size` attr, or zero for the ops that have a `block_shape` input instead.
static tr_status_t create_block_size(const tr_setup_t *setup, void *state) {
  const tr_node_t *node = setup->node;
  if (tr_op_find_attr(node->op, "block_size")) *(int64_t *)state = tr_attr_int(node, "block_size");
  TR_REQUIRE(!tr_op_find_attr(node->op, "data_format") || tr_str_is(tr_attr_string(node, "data_format"), "NHWC"),
             "only the NHWC data_format is supported on a CPU");
  return TR_OK;
}

// The block covers the dimensions that follow the batch.
typedef struct {
  tr_dims_t shape;
  int64_t count;
  tr_paddings_t paddings;  // For all the dimensions.
} block_t;

static tr_status_t read_block(const tr_call_t *call, const char *paddings_name, block_t *out_block) {
  const tr_tensor_t *input = &call->inputs[0];
  int64_t size = *(const int64_t *)call->state;
  if (size) {
    TR_TRY(tr_check_rank(input, "input", 4));
    tr_dims_set(&out_block->shape, TR_SHAPE(size, size));
  } else {
    TR_TRY(tr_read_ints(&call->inputs[1], "block_shape", &out_block->shape));
    TR_TRY(tr_check_min_rank(input, "input", 1 + out_block->shape.rank));
  }
  TR_TRY(tr_shape_count(tr_dims_shape(&out_block->shape), &out_block->count));
  TR_REQUIRE(out_block->count > 0, "block_shape %s is empty", TR_SHAPE_TEXT(tr_dims_shape(&out_block->shape)));
  for (int i = 0; i < input->rank; i++) out_block->paddings.before[i] = out_block->paddings.after[i] = 0;
  return tr_read_paddings(&call->inputs[call->input_count - 1], paddings_name, 1, out_block->shape.rank,
                          &out_block->paddings);
}

// The strides of the two layouts. In `batch`, the place within the block comes before the original batch.
typedef struct {
  int64_t space[TR_MAX_RANK];
  int64_t batch[TR_MAX_RANK];
  int64_t within_block[TR_MAX_RANK];  // In `batch`.
} strides_t;

static void find_strides(const block_t *block, tr_shape_t space, tr_shape_t batch, strides_t *out_strides) {
  tr_shape_strides(space, out_strides->space);
  tr_shape_strides(batch, out_strides->batch);
  tr_shape_strides(tr_dims_shape(&block->shape), out_strides->within_block);
  for (int i = 0; i < block->shape.rank; i++) out_strides->within_block[i] *= space.dims[0] * out_strides->batch[0];
}

static tr_status_t space_to_batch(tr_call_t *call) {
  block_t block;
  TR_TRY(read_block(call, "paddings", &block));
  TR_AUTO_TENSOR padded = {0};
  TR_TRY(tr_pad(call, &call->inputs[0], &block.paddings, NULL, &padded));
  tr_shape_t space = tr_tensor_shape(&padded);
  const int64_t *sizes = block.shape.dims;
  tr_dims_t batch;
  tr_dims_set(&batch, space);
  TR_REQUIRE(!__builtin_mul_overflow(space.dims[0], block.count, &batch.dims[0]), "the batch is too large");
  for (int i = 0; i < block.shape.rank; i++) {
    TR_REQUIRE(space.dims[i + 1] % sizes[i] == 0, "the padded shape %s is not divisible by the block shape %s",
               TR_SHAPE_TEXT(space), TR_SHAPE_TEXT(tr_dims_shape(&block.shape)));
    batch.dims[i + 1] /= sizes[i];
  }
  if (padded.count == 0) return tr_call_output(call, 0, padded.dtype, tr_dims_shape(&batch));
  strides_t strides;
  find_strides(&block, space, tr_dims_shape(&batch), &strides);
  tr_box_t box;
  tr_box_init(&box);
  for (int i = 0; i < block.shape.rank; i++) tr_box_add(&box, sizes[i], strides.within_block[i], strides.space[i + 1]);
  tr_box_add(&box, space.dims[0], strides.batch[0], strides.space[0]);
  for (int i = 1; i < space.rank; i++) {
    tr_box_add(&box, batch.dims[i], strides.batch[i], strides.space[i] * (i <= block.shape.rank ? sizes[i - 1] : 1));
  }
  return tr_box_extract(call, &box, &padded, 0, tr_dims_shape(&batch), &call->outputs[0]);
}

static double space_to_batch_work(const tr_call_t *call) {
  return tr_padded_count(tr_tensor_shape(&call->inputs[0]), &call->inputs[call->input_count - 1], 1);
}

static tr_status_t batch_to_space(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  block_t block;
  TR_TRY(read_block(call, "crops", &block));
  tr_shape_t batch = tr_tensor_shape(input);
  const int64_t *sizes = block.shape.dims;
  TR_REQUIRE(batch.dims[0] % block.count == 0, "a batch of %" PRId64 " is not divisible by the block shape %s",
             batch.dims[0], TR_SHAPE_TEXT(tr_dims_shape(&block.shape)));
  tr_dims_t space;
  tr_dims_set(&space, batch);
  space.dims[0] /= block.count;
  for (int i = 0; i < block.shape.rank; i++) {
    TR_REQUIRE(!__builtin_mul_overflow(batch.dims[i + 1], sizes[i], &space.dims[i + 1]), "dimension %d is too long",
               i + 1);
  }
  strides_t strides;
  find_strides(&block, tr_dims_shape(&space), batch, &strides);
  tr_box_t box;
  tr_box_init(&box);
  tr_box_add(&box, input->count ? space.dims[0] : 0, strides.space[0], strides.batch[0]);
  for (int i = 1; i < batch.rank; i++) {
    bool is_blocked = i <= block.shape.rank;
    tr_box_add(&box, batch.dims[i], strides.space[i] * (is_blocked ? sizes[i - 1] : 1), strides.batch[i]);
    if (is_blocked) tr_box_add(&box, sizes[i - 1], strides.space[i], strides.within_block[i - 1]);
  }
  TR_AUTO_TENSOR whole = {0};
  TR_TRY(tr_box_extract(call, &box, input, 0, tr_dims_shape(&space), &whole));
  return tr_crop(call, &whole, &block.paddings, &call->outputs[0]);
}

// Sees the input as [outer, rows, columns, inner], and swaps the middle two.
static tr_status_t swap_middle(tr_call_t *call, int64_t rows, int64_t columns, int64_t inner, tr_shape_t shape) {
  const tr_tensor_t *input = &call->inputs[0];
  if (input->count == 0) return tr_call_output(call, 0, input->dtype, shape);
  int64_t plane = rows * columns * inner;
  tr_box_t box;
  tr_box_of_shape(TR_SHAPE(input->count / plane, columns, rows, inner), NULL,
                  (const int64_t[]){plane, inner, columns * inner, 1}, &box);
  return tr_box_extract(call, &box, input, 0, shape, &call->outputs[0]);
}

static tr_status_t space_to_depth(tr_call_t *call) {
  TR_TRY(tr_check_rank(&call->inputs[0], "input", 4));
  const int64_t *dims = tr_tensor_dims(&call->inputs[0]);
  int64_t size = *(const int64_t *)call->state;
  TR_REQUIRE(dims[1] % size == 0 && dims[2] % size == 0,
             "the height and width of shape %s are not divisible by block_size %" PRId64,
             TR_TENSOR_SHAPE_TEXT(&call->inputs[0]), size);
  int64_t depth;
  TR_TRY(tr_shape_count(TR_SHAPE(size, size, dims[3]), &depth));
  return swap_middle(call, size, dims[2] / size, size * dims[3],
                     TR_SHAPE(dims[0], dims[1] / size, dims[2] / size, depth));
}

static tr_status_t depth_to_space(tr_call_t *call) {
  TR_TRY(tr_check_rank(&call->inputs[0], "input", 4));
  const int64_t *dims = tr_tensor_dims(&call->inputs[0]);
  int64_t size = *(const int64_t *)call->state;
  TR_REQUIRE(dims[3] % size == 0 && dims[3] / size % size == 0,
             "the depth of shape %s is not divisible by the square of block_size %" PRId64,
             TR_TENSOR_SHAPE_TEXT(&call->inputs[0]), size);
  int64_t count;
  TR_TRY(tr_shape_count(TR_SHAPE(dims[1], size, dims[2], size), &count));
  return swap_middle(call, dims[2], size, dims[3] / size,
                     TR_SHAPE(dims[0], dims[1] * size, dims[2] * size, dims[3] / size / size));
}

enum { IMAGE_RANK = 4, VOLUME_RANK = 5 };

// One entry for each dimension of the input, of which the first is the batch and the last the depth.
typedef struct {
  int rank;
  int64_t sizes[VOLUME_RANK], strides[VOLUME_RANK], rates[VOLUME_RANK];
  bool is_same;
} window_t;

static tr_status_t read_window_attr(const tr_node_t *node, const char *name, int rank, int64_t *out_values) {
  for (int i = 0; i < rank; i++) out_values[i] = 1;
  if (!tr_op_find_attr(node->op, name)) return TR_OK;
  const tr_attr_list_t *list = tr_attr_list(node, name);
  if (list->i[0] != 1 || list->i[rank - 1] != 1) {
    return tr_error(TR_UNIMPLEMENTED, "%s must be 1 for the batch and the depth", name);
  }
  for (int i = 0; i < rank; i++) {
    out_values[i] = list->i[i];
    if (out_values[i] < 1 || out_values[i] > INT32_MAX) {
      return tr_error(TR_OUT_OF_RANGE, "%s[%d] is %" PRId64, name, i, out_values[i]);
    }
  }
  return TR_OK;
}

static tr_status_t create_window(const tr_setup_t *setup, void *state) {
  window_t *window = state;
  window->rank = *(const int *)setup->def->data;
  window->is_same = tr_str_is(tr_attr_string(setup->node, "padding"), "SAME");
  TR_TRY(read_window_attr(setup->node, "ksizes", window->rank, window->sizes));
  TR_TRY(read_window_attr(setup->node, "strides", window->rank, window->strides));
  return read_window_attr(setup->node, "rates", window->rank, window->rates);
}

static tr_status_t extract_patches(tr_call_t *call) {
  const window_t *window = call->state;
  const tr_tensor_t *input = &call->inputs[0];
  TR_TRY(tr_check_rank(input, "input", window->rank));
  int last = window->rank - 1;
  int64_t skipped[VOLUME_RANK] = {0};
  tr_paddings_t paddings;
  tr_dims_t shape;
  tr_dims_set(&shape, tr_tensor_shape(input));
  for (int i = 0; i <= last; i++) {
    int64_t size = shape.dims[i];
    int64_t stride = window->strides[i];
    int64_t span = (window->sizes[i] - 1) * window->rates[i] + 1;
    int64_t count = window->is_same ? (size + stride - 1) / stride : (size - span + stride) / stride;
    TR_REQUIRE(count >= 0, "a window of %" PRId64 " does not fit in dimension %d of shape %s", span, i,
               TR_TENSOR_SHAPE_TEXT(input));
    int64_t shortage = window->is_same ? (count - 1) * stride - size + span : 0;
    // TensorFlow centres sparse windows in a volume, but not in an image.
    if (shortage < 0 && window->rank == VOLUME_RANK) skipped[i] = -shortage / 2;
    int64_t padding = TR_MAX(shortage, 0);
    paddings.before[i] = padding / 2;
    paddings.after[i] = padding - padding / 2;
    shape.dims[i] = count;
  }
  int64_t depth = shape.dims[last];
  for (int i = 1; i < last; i++) {
    TR_REQUIRE(!__builtin_mul_overflow(shape.dims[last], window->sizes[i], &shape.dims[last]), "a patch is too large");
  }
  TR_TRY(tr_call_output(call, 0, input->dtype, tr_dims_shape(&shape)));
  int64_t stride = call->outputs[0].count;
  if (stride == 0) return TR_OK;

  TR_AUTO_TENSOR padded = {0};
  TR_TRY(tr_pad(call, input, &paddings, NULL, &padded));
  int64_t from[VOLUME_RANK];
  tr_shape_strides(tr_tensor_shape(&padded), from);
  tr_box_t box;
  tr_box_init(&box);
  for (int i = 0; i < last; i++) tr_box_add(&box, shape.dims[i], stride /= shape.dims[i], from[i] * window->strides[i]);
  for (int i = 1; i < last; i++) {
    tr_box_add(&box, window->sizes[i], stride /= window->sizes[i], from[i] * window->rates[i]);
  }
  tr_box_add(&box, depth, 1, 1);
  int64_t first = 0;
  for (int i = 1; i < last; i++) first += skipped[i] * from[i];
  tr_box_copy(call, &box, &call->outputs[0], 0, &padded, first);
  return TR_OK;
}

static double patches_work(const tr_call_t *call) {
  const window_t *window = call->state;
  double work = (double)call->inputs[0].count;
  for (int i = 0; i < window->rank; i++) work *= (double)window->sizes[i] * (double)window->rates[i];
  return work;
}

#define BLOCKED(function) .state_size = sizeof(int64_t), .create = create_block_size, .compute = (function)
#define DEPTH_ARGUMENTS \
  "(input: T) -> (output: T); T: type; block_size: int >= 2; data_format: {'NHWC', 'NCHW', 'NCHW_VECT_C'} = 'NHWC'"
#define PATCHES(rank)                                                                                              \
  .data = &(const int){rank}, .state_size = sizeof(window_t), .create = create_window, .compute = extract_patches, \
  .work = patches_work

const tr_kernel_def_t tr_block_kernels[] = {
    {"SpaceToBatch(input: T, paddings: Tpaddings) -> (output: T); T: type; Tpaddings: {int32, int64} = int32; "
     "block_size: int >= 2",
     BLOCKED(space_to_batch), .work = space_to_batch_work},
    {"SpaceToBatchND(input: T, block_shape: Tblock_shape, paddings: Tpaddings) -> (output: T); T: type; "
     "Tblock_shape: {int32, int64} = int32; Tpaddings: {int32, int64} = int32",
     BLOCKED(space_to_batch), .work = space_to_batch_work},
    {"BatchToSpace(input: T, crops: Tidx) -> (output: T); T: type; block_size: int >= 2; Tidx: {int32, int64} = int32",
     BLOCKED(batch_to_space)},
    {"BatchToSpaceND(input: T, block_shape: Tblock_shape, crops: Tcrops) -> (output: T); T: type; "
     "Tblock_shape: {int32, int64} = int32; Tcrops: {int32, int64} = int32",
     BLOCKED(batch_to_space)},
    {"SpaceToDepth" DEPTH_ARGUMENTS, BLOCKED(space_to_depth)},
    {"DepthToSpace" DEPTH_ARGUMENTS, BLOCKED(depth_to_space)},
    {"ExtractImagePatches(images: T) -> (patches: T); ksizes: list(int) >= 4; strides: list(int) >= 4; "
     "rates: list(int) >= 4; T: {bool, numbers}; padding: {'SAME', 'VALID'}",
     PATCHES(IMAGE_RANK)},
    {"ExtractVolumePatches(input: T) -> (patches: T); ksizes: list(int) >= 5; strides: list(int) >= 5; T: {reals}; "
     "padding: {'SAME', 'VALID'}",
     PATCHES(VOLUME_RANK)},
    {0},
};
