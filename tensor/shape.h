// The shapes of tensors.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

enum { TR_MAX_RANK = 254 };

// A shape borrows its dimensions. In a partial shape, the rank or any dimension may be -1, which means unknown. The
// shape of a tensor is never partial.
typedef struct {
  int rank;
  const int64_t *dims;
} tr_shape_t;

#define TR_SCALAR ((tr_shape_t){0, NULL})
#define TR_UNKNOWN_SHAPE ((tr_shape_t){-1, NULL})
#define TR_SHAPE(...) \
  ((tr_shape_t){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (const int64_t[]){__VA_ARGS__}})

// Checks a shape and gives its number of elements. Fails if the rank is above TR_MAX_RANK, if a dimension is negative,
// or if the product of the nonzero dimensions does not fit an int64_t. Every tensor's shape has passed this check, so
// no product of its dimensions can overflow.
tr_status_t tr_shape_count(tr_shape_t shape, int64_t *out_count);

// Returns the product of the dimensions from `begin` up to, but not including, `end`.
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

// Formats a shape as a C string such as "[2,?,3]", cut short if it is long. The string is valid until the end of the
// statement.
#define TR_SHAPE_TEXT(shape) (tr_shape_format(shape).text)
