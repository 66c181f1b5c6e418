#include "tensor/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

tr_status_t tr_shape_count(tr_shape_t shape, int64_t *out_count) {
  TR_REQUIRE(shape.rank >= 0, "a shape of unknown rank has no size");
  TR_REQUIRE(shape.rank <= TR_MAX_RANK, "a rank of %d is over the limit of %d", shape.rank, TR_MAX_RANK);
  int64_t product = 1;
  bool is_empty = false;
  for (int i = 0; i < shape.rank; i++) {
    TR_REQUIRE(shape.dims[i] >= 0, "dimension %d of shape %s is negative", i, TR_SHAPE_TEXT(shape));
    is_empty |= shape.dims[i] == 0;
    TR_REQUIRE(!__builtin_mul_overflow(product, TR_MAX(shape.dims[i], 1), &product), "shape %s has too many elements",
               TR_SHAPE_TEXT(shape));
  }
  *out_count = is_empty ? 0 : product;
  return TR_OK;
}

bool tr_shape_compatible(tr_shape_t a, tr_shape_t b) {
  if (a.rank < 0 || b.rank < 0) return true;
  if (a.rank != b.rank) return false;
  for (int i = 0; i < a.rank; i++) {
    if (a.dims[i] >= 0 && b.dims[i] >= 0 && a.dims[i] != b.dims[i]) return false;
  }
  return true;
}

tr_shape_text_t tr_shape_format(tr_shape_t shape) {
  enum { ROOM_FOR_ONE_MORE = 32 };
  if (shape.rank < 0) return (tr_shape_text_t){"<unknown>"};
  tr_shape_text_t out = {"["};
  size_t size = 1;
  int i = 0;
  for (; i < shape.rank && size + ROOM_FOR_ONE_MORE < sizeof out.text; i++) {
    if (i) out.text[size++] = ',';
    if (shape.dims[i] == -1) {
      out.text[size++] = '?';
    } else {
      size += (size_t)snprintf(out.text + size, sizeof out.text - size, "%" PRId64, shape.dims[i]);
    }
  }
  snprintf(out.text + size, sizeof out.text - size, i < shape.rank ? ",...]" : "]");
  return out;
}
