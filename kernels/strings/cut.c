// Ops that measure strings or take parts of them.
#include "kernels/common/broadcast.h"
#include "kernels/strings/each.h"
#include "kernels/strings/family.h"

static tr_status_t create_unit(const tr_setup_t *setup, void *counts_characters) {
  *(bool *)counts_characters = tr_str_is(tr_attr_string(setup->node, "unit"), "UTF8_CHAR");
  return TR_OK;
}

static int64_t length_of(tr_str_t text, bool counts_characters) {
  int64_t length = (int64_t)text.size;
  for (size_t i = 0; counts_characters && i < text.size; i++) length -= tr_is_utf8_trail(text.data[i]);
  return length;
}

static tr_status_t string_length(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  TR_TRY(tr_call_output(call, 0, TR_INT32, tr_tensor_shape(input)));
  int32_t *lengths = tr_tensor_data(&call->outputs[0]);
  for (int64_t i = 0; i < input->count; i++) {
    int64_t length = length_of(tr_tensor_string(input, i), *(bool *)call->state);
    TR_REQUIRE(length <= INT32_MAX, "the length of string %" PRId64 " does not fit an int32", i);
    lengths[i] = (int32_t)length;
  }
  return TR_OK;
}

// The bytes of the first `count` units, or all if there are fewer.
static size_t span_of(tr_str_t text, uint64_t count, bool counts_characters) {
  if (!counts_characters) return TR_MIN(text.size, count);
  size_t size = 0;
  for (; count && size < text.size; count--) {
    for (size++; size < text.size && tr_is_utf8_trail(text.data[size]);) size++;
  }
  return size;
}

static tr_status_t substring(tr_call_t *call) {
  bool counts_characters = *(bool *)call->state;
  const tr_tensor_t *input = &call->inputs[0];
  const tr_shape_t shapes[] = {tr_tensor_shape(input), tr_tensor_shape(&call->inputs[1])};
  TR_TRY(tr_check_shape(&call->inputs[2], "len", shapes[1]));
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_broadcast_shapes(shapes[0], shapes[1], dims, &shape));
  TR_TRY(tr_call_output(call, 0, TR_STRING, shape));
  if (call->outputs[0].count == 0) return TR_OK;
  tr_broadcast_t broadcast;
  tr_broadcast_init(&broadcast, shape, shapes, 2);
  for (int64_t i = 0; i < call->outputs[0].count; i++) {
    tr_str_t text = tr_tensor_string(input, tr_broadcast_offset(&broadcast, 0, i));
    int64_t place = tr_broadcast_offset(&broadcast, 1, i);
    int64_t start = tr_tensor_int(&call->inputs[1], place);
    int64_t wanted = tr_tensor_int(&call->inputs[2], place);
    int64_t length = length_of(text, counts_characters);
    TR_REQUIRE(start >= -length && start <= length, "pos %" PRId64 " is outside string %" PRId64 ", of length %" PRId64,
               start, i, length);
    // As in TensorFlow, a negative `len` takes all the bytes that are left, but no characters.
    if (counts_characters && wanted < 0) wanted = 0;
    text = tr_str_from(text, span_of(text, (uint64_t)(start < 0 ? start + length : start), counts_characters));
    text.size = span_of(text, (uint64_t)wanted, counts_characters);
    TR_TRY(tr_string_store(tr_call_memory(call), &call->outputs[0], i, text));
  }
  return TR_OK;
}

static double substring_work(const tr_call_t *call) {
  bool may_grow = !tr_shape_equal(tr_tensor_shape(&call->inputs[0]), tr_tensor_shape(&call->inputs[1]));
  return tr_string_work(call) * (may_grow ? (double)call->inputs[1].count : 1);
}

static tr_status_t strip(TR_UNUSED const void *context, tr_str_t text, tr_buf_t *out) {
  text = tr_str_strip(text);
  tr_buf_append(out, text.data, text.size);
  return TR_OK;
}

typedef struct {
  bool is_set_of_bytes;  // Any byte of the delimiter splits, not the whole of it.
  bool skips_empty;
  int64_t max_splits;
} split_t;

static tr_status_t create_split(const tr_setup_t *setup, void *state) {
  bool is_set = tr_node_is(setup->node, "StringSplit");
  int64_t max_splits = is_set ? -1 : tr_attr_int(setup->node, "maxsplit");
  *(split_t *)state =
      (split_t){is_set, is_set && tr_attr_bool(setup->node, "skip_empty"), max_splits < 0 ? INT64_MAX : max_splits};
  return TR_OK;
}

// Takes the tokens of one string in turn.
typedef struct {
  const split_t *split;
  tr_str_t delimiter;
  bool is_delimiter[256];
  tr_str_t rest;
  int64_t taken;
  bool is_done;
} splitter_t;

static size_t span_before_delimiter(const splitter_t *splitter) {
  tr_str_t rest = splitter->rest;
  if (!splitter->split->is_set_of_bytes && splitter->delimiter.size > 1) {
    const char *found = memmem(rest.data, rest.size, splitter->delimiter.data, splitter->delimiter.size);
    return found ? (size_t)(found - rest.data) : rest.size;
  }
  size_t size = 0;
  while (size < rest.size && !splitter->is_delimiter[(uint8_t)rest.data[size]]) size++;
  return size;
}

static void take(splitter_t *splitter, size_t size, size_t gap, tr_str_t *out_token) {
  *out_token = (tr_str_t){splitter->rest.data, size};
  splitter->is_done = size == splitter->rest.size;
  splitter->rest = tr_str_from(splitter->rest, splitter->is_done ? size : size + gap);
}

static bool next_token(splitter_t *splitter, tr_str_t *out_token) {
  const split_t *split = splitter->split;
  bool by_blanks = !split->is_set_of_bytes && splitter->delimiter.size == 0 && split->max_splits;
  if (by_blanks) splitter->rest = tr_str_strip_front(splitter->rest);
  do {
    if (splitter->taken == split->max_splits && (by_blanks || !splitter->is_done)) {
      take(splitter, splitter->rest.size, 0, out_token);
    } else if (splitter->is_done || (by_blanks && splitter->rest.size == 0)) {
      return false;
    } else if (split->is_set_of_bytes && splitter->delimiter.size == 0) {
      take(splitter, 1, 0, out_token);
    } else {
      take(splitter, span_before_delimiter(splitter), split->is_set_of_bytes ? 1 : splitter->delimiter.size, out_token);
    }
  } while (split->skips_empty && out_token->size == 0);
  splitter->taken++;
  return true;
}

static void start_splitting(splitter_t *splitter, tr_str_t text) {
  splitter->rest = text;
  splitter->taken = 0;
  splitter->is_done = splitter->split->is_set_of_bytes && text.size == 0;
}

static tr_status_t string_split(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  TR_TRY(tr_check_rank(input, "input", 1));
  splitter_t splitter = {.split = call->state};
  TR_TRY(tr_call_string_input(call, 1, "the delimiter", &splitter.delimiter));
  tr_str_t stops = splitter.delimiter.size ? splitter.delimiter : tr_str(" \t\n\v\f\r");
  for (size_t i = 0; i < stops.size; i++) splitter.is_delimiter[(uint8_t)stops.data[i]] = true;

  int64_t total = 0;
  int64_t most = 0;
  tr_str_t token;
  for (int64_t row = 0; row < input->count; row++) {
    start_splitting(&splitter, tr_tensor_string(input, row));
    while (next_token(&splitter, &token)) total++;
    most = TR_MAX(most, splitter.taken);
  }
  TR_TRY(tr_call_output(call, 0, TR_INT64, TR_SHAPE(total, 2)));
  TR_TRY(tr_call_output(call, 1, TR_STRING, TR_SHAPE(total)));
  TR_TRY(tr_call_output(call, 2, TR_INT64, TR_SHAPE(2)));
  memcpy(tr_tensor_data(&call->outputs[2]), (int64_t[]){input->count, most}, 2 * sizeof(int64_t));
  int64_t *indices = tr_tensor_data(&call->outputs[0]);
  for (int64_t row = 0, i = 0; row < input->count; row++) {
    for (start_splitting(&splitter, tr_tensor_string(input, row)); next_token(&splitter, &token); i++) {
      indices[2 * i] = row;
      indices[2 * i + 1] = splitter.taken - 1;
      TR_TRY(tr_string_store(tr_call_memory(call), &call->outputs[1], i, token));
    }
  }
  return TR_OK;
}

#define UNIT "unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE'"
#define TOKENS "(indices: int64, values: string, shape: int64)"

const tr_kernel_def_t tr_cut_kernels[] = {
    {"StringLength(input: string) -> (output: int32); " UNIT, .state_size = sizeof(bool), .create = create_unit,
     .compute = string_length, .work = tr_string_work},
    {"Substr(input: string, pos: T, len: T) -> (output: string); T: {int32, int64}; " UNIT, .state_size = sizeof(bool),
     .create = create_unit, .compute = substring, .work = substring_work},
    {"StringStrip(input: string) -> (output: string)", &(const tr_rewriter_t){strip}, .compute = tr_rewriter_compute,
     .work = tr_string_work},
    {"StringSplit(input: string, delimiter: string) -> " TOKENS "; skip_empty: bool = true",
     .state_size = sizeof(split_t), .create = create_split, .compute = string_split, .work = tr_string_work},
    {"StringSplitV2(input: string, sep: string) -> " TOKENS "; maxsplit: int = -1", .state_size = sizeof(split_t),
     .create = create_split, .compute = string_split, .work = tr_string_work},
    {0},
};
