// Ops that put strings together.
#include "base/alloc.h"
#include "kernels/strings/each.h"
#include "kernels/strings/family.h"

typedef struct {
  tr_str_t separator;
  bool keeps_dims;
} join_t;

static tr_status_t create_join(const tr_setup_t *setup, void *state) {
  join_t *join = state;
  join->keeps_dims = tr_node_is(setup->node, "ReduceJoin") && tr_attr_bool(setup->node, "keep_dims");
  return tr_attr_keep_string(setup->node, "separator", &join->separator);
}

static void destroy_join(void *state) { tr_kept_string_free(((join_t *)state)->separator); }

// Sets an element of output 0. It is measured first, since a few shared strings can stand for very many bytes.
static tr_status_t store_joined(tr_call_t *call, int64_t index, const tr_str_t *parts, int64_t count,
                                tr_str_t separator) {
  size_t size = 0;
  for (int64_t i = 0; i < count; i++) {
    if (__builtin_add_overflow(size, parts[i].size + (i ? separator.size : 0), &size)) return tr_out_of_memory();
  }
  char *next;
  TR_TRY(tr_string_make(tr_call_memory(call), &call->outputs[0], index, size, &next));
  for (int64_t i = 0; i < count; i++) {
    if (i) next = mempcpy(next, separator.data, separator.size);
    next = mempcpy(next, parts[i].data, parts[i].size);
  }
  return TR_OK;
}

static tr_status_t make_parts(const tr_call_t *call, int64_t count, tr_tensor_t *out_space, tr_str_t **out_parts) {
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_UINT8, TR_SHAPE(count, sizeof(tr_str_t)), out_space));
  *out_parts = tr_tensor_data(out_space);
  return TR_OK;
}

static tr_status_t string_join(tr_call_t *call) {
  tr_shape_t shape = TR_SCALAR;
  for (int i = 0; i < call->input_count; i++) {
    if (shape.rank == 0) shape = tr_tensor_shape(&call->inputs[i]);
    if (call->inputs[i].rank) TR_TRY(tr_check_shape(&call->inputs[i], "each input that is not a scalar", shape));
  }
  TR_TRY(tr_call_output(call, 0, TR_STRING, shape));
  TR_AUTO_TENSOR space = {0};
  tr_str_t *parts;
  TR_TRY(make_parts(call, call->input_count, &space, &parts));
  for (int64_t i = 0; i < call->outputs[0].count; i++) {
    for (int j = 0; j < call->input_count; j++) {
      parts[j] = tr_tensor_string(&call->inputs[j], call->inputs[j].rank ? i : 0);
    }
    TR_TRY(store_joined(call, i, parts, call->input_count, ((join_t *)call->state)->separator));
  }
  return TR_OK;
}

// Some of a tensor's axes, with the one that varies fastest first.
typedef struct {
  int count;
  int64_t positions;
  int64_t sizes[TR_MAX_RANK];
  int64_t strides[TR_MAX_RANK];
} axes_t;

static void add_axis(axes_t *axes, tr_shape_t shape, int axis) {
  axes->positions = (axes->count ? axes->positions : 1) * shape.dims[axis];
  axes->sizes[axes->count] = shape.dims[axis];
  axes->strides[axes->count++] = tr_shape_product(shape, axis + 1, shape.rank);
}

static int64_t offset_along(const axes_t *axes, int64_t position) {
  int64_t offset = 0;
  for (int i = 0; i + 1 < axes->count; i++) {
    offset += position % axes->sizes[i] * axes->strides[i];
    position /= axes->sizes[i];
  }
  return axes->count ? offset + position * axes->strides[axes->count - 1] : 0;
}

static tr_status_t reduce_join(tr_call_t *call) {
  const join_t *join = call->state;
  const tr_tensor_t *input = &call->inputs[0];
  tr_shape_t shape = tr_tensor_shape(input);
  bool is_joined[TR_MAX_RANK] = {false};
  axes_t joined = {.positions = 1};
  for (int64_t i = 0; i < call->inputs[1].count; i++) {
    int axis = (int)tr_tensor_int(&call->inputs[1], i);
    if (axis < -shape.rank || axis >= shape.rank) {
      return tr_error(TR_OUT_OF_RANGE, "there is no axis %d to join in a shape of %s", axis, TR_SHAPE_TEXT(shape));
    }
    if (axis < 0) axis += shape.rank;
    TR_REQUIRE(!is_joined[axis], "reduction_indices has axis %d twice", axis);
    is_joined[axis] = true;
    add_axis(&joined, shape, axis);
  }
  axes_t kept = {.positions = 1};
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    if (!is_joined[axis]) add_axis(&kept, shape, axis);
  }
  tr_dims_t result;
  result.rank = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (!is_joined[axis] || join->keeps_dims) result.dims[result.rank++] = is_joined[axis] ? 1 : shape.dims[axis];
  }
  TR_TRY(tr_call_output(call, 0, TR_STRING, tr_dims_shape(&result)));
  if (input->count == 0) return TR_OK;

  TR_AUTO_TENSOR space = {0};
  tr_str_t *parts;
  TR_TRY(make_parts(call, joined.positions, &space, &parts));
  for (int64_t i = 0; i < kept.positions; i++) {
    int64_t first = offset_along(&kept, i);
    for (int64_t j = 0; j < joined.positions; j++) parts[j] = tr_tensor_string(input, first + offset_along(&joined, j));
    TR_TRY(store_joined(call, i, parts, joined.positions, join->separator));
  }
  return TR_OK;
}

// Chains the rows of each segment in order. Links count from 1, and 0 ends a chain.
static tr_status_t chain_segments(const tr_tensor_t *ids, int64_t segment_count, int64_t *first, int64_t *next) {
  for (int64_t row = ids->count - 1; row >= 0; row--) {
    int64_t id = tr_tensor_int(ids, row);
    TR_REQUIRE(id >= 0 && id < segment_count, "the segment id %" PRId64 " is not in [0, %" PRId64 ")", id,
               segment_count);
    next[row] = first[id];
    first[id] = row + 1;
  }
  return TR_OK;
}

static tr_status_t segment_join(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  const tr_tensor_t *ids = &call->inputs[1];
  int64_t segment_count;
  TR_TRY(tr_read_int(&call->inputs[2], "num_segments", &segment_count));
  TR_TRY(tr_check_rank_between(ids, "segment_ids", 1, TR_MAX(input->rank, 1)));
  TR_TRY(tr_check_min_rank(input, "inputs", 1));
  TR_TRY(tr_check_shape(ids, "segment_ids", tr_shape_part(tr_tensor_shape(input), 0, ids->rank)));
  tr_dims_t result;
  tr_dims_set(&result, TR_SHAPE(segment_count));
  TR_TRY(tr_dims_append(&result, tr_shape_part(tr_tensor_shape(input), ids->rank, input->rank)));
  TR_TRY(tr_call_output(call, 0, TR_STRING, tr_dims_shape(&result)));

  TR_AUTO_TENSOR links = {0};
  TR_TRY(tr_tensor_create_zeros(tr_call_memory(call), TR_INT64, TR_SHAPE(segment_count + ids->count), &links));
  int64_t *first = tr_tensor_data(&links);
  int64_t *next = first + segment_count;
  TR_TRY(chain_segments(ids, segment_count, first, next));
  TR_AUTO_TENSOR space = {0};
  tr_str_t *parts;
  TR_TRY(make_parts(call, ids->count, &space, &parts));
  int64_t width = tr_shape_product(tr_dims_shape(&result), 1, result.rank);
  for (int64_t i = 0; i < call->outputs[0].count; i++) {
    int64_t count = 0;
    for (int64_t link = first[i / width]; link; link = next[link - 1]) {
      parts[count] = tr_tensor_string(input, (link - 1) * width + i % width);
      count += count || parts[count].size;  // Empty strings at the start get no separator.
    }
    TR_TRY(store_joined(call, i, parts, count, ((join_t *)call->state)->separator));
  }
  return TR_OK;
}

static double segment_join_work(const tr_call_t *call) {
  return tr_string_work(call) + tr_product_of_ints(&call->inputs[2]) * (1 + (double)call->inputs[0].count);
}

typedef struct {
  tr_str_t separator;
  tr_str_t left_pad;
  tr_str_t right_pad;
  int64_t *widths;
  size_t width_count;
  int64_t widest;
  int64_t pad_width;  // Negative for one less than each n-gram's width.
  bool keeps_short;
} ngrams_t;

static tr_status_t create_ngrams(const tr_setup_t *setup, void *state) {
  ngrams_t *ngrams = state;
  const tr_attr_list_t *widths = tr_attr_list(setup->node, "ngram_widths");
  ngrams->widths = tr_alloc_array(widths->n_i, sizeof(int64_t));
  if (!ngrams->widths) return tr_out_of_memory();
  for (size_t i = 0; i < widths->n_i; i++) {
    TR_REQUIRE(widths->i[i] > 0 && widths->i[i] <= INT32_MAX, "an n-gram cannot be %" PRId64 " wide", widths->i[i]);
    ngrams->widths[ngrams->width_count++] = widths->i[i];
    ngrams->widest = TR_MAX(ngrams->widest, widths->i[i]);
  }
  ngrams->pad_width = tr_attr_int(setup->node, "pad_width");
  TR_REQUIRE(ngrams->pad_width <= INT32_MAX, "a pad_width of %" PRId64 " is too large", ngrams->pad_width);
  ngrams->keeps_short = tr_attr_bool(setup->node, "preserve_short_sequences");
  TR_TRY(tr_attr_keep_string(setup->node, "left_pad", &ngrams->left_pad));
  TR_TRY(tr_attr_keep_string(setup->node, "right_pad", &ngrams->right_pad));
  return tr_attr_keep_string(setup->node, "separator", &ngrams->separator);
}

static void destroy_ngrams(void *state) {
  ngrams_t *ngrams = state;
  tr_kept_string_free(ngrams->separator);
  tr_kept_string_free(ngrams->left_pad);
  tr_kept_string_free(ngrams->right_pad);
  tr_free(ngrams->widths);
}

static int64_t padding_for(const ngrams_t *ngrams, int64_t width) {
  return ngrams->pad_width < 0 ? width - 1 : TR_MIN(ngrams->pad_width, width - 1);
}

// Counts the n-grams of one width over the tokens [begin, end), and makes them if their output exists by now.
static tr_status_t add_ngrams(tr_call_t *call, int64_t begin, int64_t end, int64_t width, int64_t *total) {
  const ngrams_t *ngrams = call->state;
  int64_t padding = padding_for(ngrams, width);
  int64_t count = TR_MAX(end - begin + 2 * padding - width + 1, 0);
  TR_REQUIRE(!__builtin_add_overflow(*total, count, total), "there are too many n-grams");
  if (count == 0 || !tr_tensor_is_set(&call->outputs[0])) return TR_OK;
  TR_AUTO_TENSOR space = {0};
  tr_str_t *tokens;
  TR_TRY(make_parts(call, end - begin + 2 * padding, &space, &tokens));
  for (int64_t i = begin - padding; i < end + padding; i++) {
    tr_str_t pad = i < begin ? ngrams->left_pad : ngrams->right_pad;
    tokens[i - begin + padding] = i >= begin && i < end ? tr_tensor_string(&call->inputs[0], i) : pad;
  }
  for (int64_t i = 0; i < count; i++) {
    if (tr_cancel_has_fired(call->context->cancel)) return tr_cancel_reason(call->context->cancel);
    TR_TRY(store_joined(call, *total - count + i, tokens + i, width, ngrams->separator));
  }
  return TR_OK;
}

static tr_status_t walk_ngrams(tr_call_t *call, int64_t *out_total) {
  const ngrams_t *ngrams = call->state;
  const tr_tensor_t *splits = &call->inputs[1];
  *out_total = 0;
  for (int64_t row = 0; row + 1 < splits->count; row++) {
    int64_t begin = tr_tensor_int(splits, row);
    int64_t end = tr_tensor_int(splits, row + 1);
    int64_t before = *out_total;
    for (size_t i = 0; i < ngrams->width_count; i++) TR_TRY(add_ngrams(call, begin, end, ngrams->widths[i], out_total));
    if (ngrams->keeps_short && end > begin && *out_total == before) {
      TR_REQUIRE(ngrams->pad_width >= 0, "pad_width must not be negative if there are no ngram_widths");
      TR_TRY(add_ngrams(call, begin, end, end - begin + 2 * ngrams->pad_width, out_total));
    }
    tr_tensor_set_index(&call->outputs[1], row + 1, *out_total);
  }
  return TR_OK;
}

static tr_status_t string_ngrams(tr_call_t *call) {
  const tr_tensor_t *splits = &call->inputs[1];
  int64_t token_count = call->inputs[0].count;
  if (token_count || splits->count) TR_TRY(tr_check_row_splits(splits, token_count));
  TR_TRY(tr_tensor_create_zeros(tr_call_memory(call), splits->dtype, tr_tensor_shape(splits), &call->outputs[1]));
  int64_t total = 0;
  if (token_count) TR_TRY(walk_ngrams(call, &total));
  TR_REQUIRE(splits->dtype == TR_INT64 || total <= INT32_MAX, "%" PRId64 " n-grams need int64 splits", total);
  TR_TRY(tr_call_output(call, 0, TR_STRING, TR_SHAPE(total)));
  return total ? walk_ngrams(call, &total) : TR_OK;
}

static double ngrams_work(const tr_call_t *call) {
  const ngrams_t *ngrams = call->state;
  double widest = (double)ngrams->widest;
  return tr_string_work(call) * (widest * widest * (double)ngrams->width_count + (double)TR_MAX(ngrams->pad_width, 1));
}

#define JOIN_STATE .state_size = sizeof(join_t), .create = create_join, .destroy = destroy_join

const tr_kernel_def_t tr_join_kernels[] = {
    {"StringJoin(inputs: N*string) -> (output: string); N: int >= 0; separator: string = ''", JOIN_STATE,
     .compute = string_join, .work = tr_string_work},
    {"ReduceJoin(inputs: string, reduction_indices: int32) -> (output: string); keep_dims: bool = false"
     "; separator: string = ''",
     JOIN_STATE, .compute = reduce_join, .work = tr_string_work},
    {"UnsortedSegmentJoin(inputs: string, segment_ids: Tindices, num_segments: Tnumsegments) -> (output: string)"
     "; separator: string = ''; Tindices: {int32, int64}; Tnumsegments: {int32, int64} = int32",
     JOIN_STATE, .compute = segment_join, .work = segment_join_work},
    {"StringNGrams(data: string, data_splits: Tsplits) -> (ngrams: string, ngrams_splits: Tsplits); separator: string"
     "; ngram_widths: list(int); left_pad: string; right_pad: string; pad_width: int"
     "; preserve_short_sequences: bool; Tsplits: {int32, int64} = int64",
     .state_size = sizeof(ngrams_t), .create = create_ngrams, .destroy = destroy_ngrams, .compute = string_ngrams,
     .work = ngrams_work},
    {0},
};
