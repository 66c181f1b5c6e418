#include "io/checkpoint/slice.h"

#include "proto/message.h"
#include "tensor/elements.h"

void tr_slice_all(tr_shape_t whole, tr_slice_t *out_slice) {
  out_slice->rank = whole.rank;
  for (int i = 0; i < whole.rank; i++) {
    out_slice->whole[i] = out_slice->size[i] = whole.dims[i];
    out_slice->start[i] = 0;
    out_slice->is_open[i] = true;
  }
}

static bool narrow(tr_slice_t *slice, int axis, int64_t start, int64_t size) {
  slice->start[axis] = start;
  slice->size[axis] = size;
  slice->is_open[axis] = false;
  return start >= 0 && size >= 0 && size <= slice->whole[axis] - start;
}

static bool parse_number(tr_str_t text, int64_t *out_value) {
  *out_value = 0;
  if (text.size == 0 || text.size > 18) return false;
  for (size_t i = 0; i < text.size; i++) {
    if (text.data[i] < '0' || text.data[i] > '9') return false;
    *out_value = *out_value * 10 + (text.data[i] - '0');
  }
  return true;
}

static bool parse_extent(tr_str_t text, int axis, tr_slice_t *slice) {
  if (tr_str_is(text, "-")) return true;
  int64_t start;
  int64_t size;
  return parse_number(tr_str_split(&text, ','), &start) && parse_number(text, &size) &&
         narrow(slice, axis, start, size);
}

tr_status_t tr_slice_parse(tr_str_t text, tr_slice_t *out_slice) {
  int64_t dims[TR_MAX_RANK];
  tr_shape_t whole = {0, dims};
  tr_str_t rest = text;
  bool is_valid = true;
  while (is_valid && memchr(rest.data, ' ', rest.size)) {
    is_valid = whole.rank < TR_MAX_RANK && parse_number(tr_str_split(&rest, ' '), &dims[whole.rank++]);
  }
  if (is_valid) tr_slice_all(whole, out_slice);
  for (int i = 0; is_valid && i < whole.rank; i++) is_valid = parse_extent(tr_str_split(&rest, ':'), i, out_slice);
  TR_REQUIRE(is_valid && rest.size == 0, "'%.*s' is not a shape and a slice within it, such as '11 4 6,5:-'",
             TR_STR_ARGS(text));
  int64_t count;
  return tr_shape_count(whole, &count);
}

bool tr_slice_from_proto(const Tensorflow__TensorSliceProto *proto, tr_shape_t whole, tr_slice_t *out_slice) {
  if (proto->n_extent != (size_t)whole.rank) return false;
  tr_slice_all(whole, out_slice);
  for (int i = 0; i < whole.rank; i++) {
    const Tensorflow__TensorSliceProto__Extent *extent = proto->extent[i];
    if (extent->has_length_case && !narrow(out_slice, i, extent->start, extent->length)) return false;
  }
  return true;
}

Tensorflow__TensorSliceProto *tr_slice_to_proto(const tr_slice_t *slice, tr_arena_t *arena) {
  Tensorflow__TensorSliceProto *proto = tr_message_new(&tensorflow__tensor_slice_proto__descriptor, arena);
  proto->n_extent = (size_t)slice->rank;
  proto->extent = TR_ARENA_NEW(arena, Tensorflow__TensorSliceProto__Extent *, slice->rank);
  for (int i = 0; i < slice->rank; i++) {
    proto->extent[i] = tr_message_new(&tensorflow__tensor_slice_proto__extent__descriptor, arena);
    if (slice->is_open[i]) continue;
    proto->extent[i]->start = slice->start[i];
    proto->extent[i]->length = slice->size[i];
    proto->extent[i]->has_length_case = TENSORFLOW__TENSOR_SLICE_PROTO__EXTENT__HAS_LENGTH_LENGTH;
  }
  return proto;
}

static void append_byte(tr_buf_t *key, uint8_t byte) { tr_buf_append(key, &byte, 1); }

// A number of n bytes, big-endian, starts with n ones and a zero, so that keys sort as their numbers do.
static void append_ordered_number(tr_buf_t *key, int64_t value) {
  int size = 1;
  while (size < 10 && value >> (7 * size - 1)) size++;
  unsigned __int128 bits = (((unsigned __int128)1 << size) - 1) << (7 * size) | (uint64_t)value;
  for (int i = size - 1; i >= 0; i--) append_byte(key, (uint8_t)(bits >> (8 * i)));
}

void tr_slice_append_key(const tr_slice_t *slice, tr_str_t name, tr_buf_t *key) {
  enum { MINUS_ONE = 0x7f };
  append_byte(key, 0);
  for (size_t i = 0; i < name.size; i++) {
    uint8_t byte = (uint8_t)name.data[i];
    append_byte(key, byte);
    if (byte == 0 || byte == 0xff) append_byte(key, (uint8_t)~byte);
  }
  tr_buf_append(key, "\0\1", 2);
  if (slice->rank) append_byte(key, 1);  // The number of bytes in the rank.
  append_byte(key, (uint8_t)slice->rank);
  for (int i = 0; i < slice->rank; i++) {
    append_ordered_number(key, slice->start[i]);
    if (slice->is_open[i]) {
      append_byte(key, MINUS_ONE);
    } else {
      append_ordered_number(key, slice->size[i]);
    }
  }
}

int64_t tr_slice_intersect(const tr_slice_t *a, const tr_slice_t *b, tr_slice_t *out_shared) {
  tr_slice_all(tr_slice_whole(a), out_shared);
  for (int i = 0; i < a->rank; i++) {
    int64_t start = TR_MAX(a->start[i], b->start[i]);
    int64_t end = TR_MIN(a->start[i] + a->size[i], b->start[i] + b->size[i]);
    narrow(out_shared, i, start, TR_MAX(end - start, 0));
  }
  return tr_shape_product(tr_slice_shape(out_shared), 0, a->rank);
}

// The address, in a tensor that holds `slice`, of element `number` of `box`.
static char *locate(const tr_slice_t *box, int64_t number, const tr_slice_t *slice, const tr_tensor_t *tensor) {
  int64_t offset = 0;
  int64_t stride = 1;
  for (int i = box->rank - 1; i >= 0; i--) {
    offset += (box->start[i] - slice->start[i] + number % box->size[i]) * stride;
    number /= box->size[i];
    stride *= slice->size[i];
  }
  return (char *)tr_tensor_data(tensor) + (size_t)offset * tr_dtype_size(tensor->dtype);
}

int64_t tr_slice_run(const tr_slice_t *box, const tr_slice_t *from, const tr_slice_t *to) {
  int64_t run = 1;
  for (int i = box->rank - 1; i >= 0; i--) {
    run *= box->size[i];
    if (box->size[i] != from->size[i] || box->size[i] != to->size[i]) break;
  }
  return run;
}

void tr_slice_copy(const tr_slice_t *box, const tr_slice_t *from, const tr_tensor_t *source, const tr_slice_t *to,
                   tr_tensor_t *target) {
  int64_t run = tr_slice_run(box, from, to);
  int64_t count = tr_shape_product(tr_slice_shape(box), 0, box->rank);
  for (int64_t i = 0; i < count; i += run) {
    tr_elements_copy(source->dtype, locate(box, i, to, target), locate(box, i, from, source), run);
  }
}
