#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

enum { TR_MAX_RANK = 254 };

// Borrows its dimensions. Only a partial shape may have a rank or a dimension of -1, for unknown.
typedef struct {
  int rank;
  const int64_t *dims;
} tr_shape_t;

#define TR_SCALAR ((tr_shape_t){0, NULL})
#define TR_UNKNOWN_SHAPE ((tr_shape_t){-1, NULL})
#define TR_SHAPE(...) \
  ((tr_shape_t){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (const int64_t[]){__VA_ARGS__}})

// Fails for a rank past the limit, a negative dimension, or if the non-zero dimensions multiply past 2^63. So no
// product of a tensor's dimensions overflows.
tr_status_t tr_shape_count(tr_shape_t shape, int64_t *out_count);

// The product of dimensions [begin, end).
static inline int64_t tr_shape_product(tr_shape_t shape, int begin, int end) {
  int64_t product = 1;
  for (int i = begin; i < end; i++) product *= shape.dims[i];
  return product;
}

static inline bool tr_shape_equal(tr_shape_t a, tr_shape_t b) {
  if (a.rank != b.rank) return false;
  for (int i = 0; i < a.rank; i++) {
    if (a.dims[i] != b.dims[i]) return false;
  }
  return true;
}

// Whether two partial shapes could be the same shape.
bool tr_shape_compatible(tr_shape_t a, tr_shape_t b);

typedef struct {
  char text[128];
} tr_shape_text_t;

tr_shape_text_t tr_shape_format(tr_shape_t shape);

// Such as "[2,?,3]", cut short if it is long. Valid until the end of the statement.
#define TR_SHAPE_TEXT(shape) (tr_shape_format(shape).text)
