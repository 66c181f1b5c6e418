// Broadcasting as NumPy does it: shapes are aligned at their last dimensions, and a dimension of 1 stretches.
#pragma once

#include "tensor/shape.h"

// The shape that both broadcast to, or INVALID_ARGUMENT. It borrows `dims`, which neither `a` nor `b` may use.
tr_status_t tr_broadcast_shapes(tr_shape_t a, tr_shape_t b, int64_t dims[TR_MAX_RANK], tr_shape_t *out_shape);

// Whether `from` can be stretched to exactly `to`.
bool tr_broadcasts_to(tr_shape_t from, tr_shape_t to);

// Dimensions of 1 are dropped, and fewer than 64 others can multiply to an int64_t.
enum { TR_BROADCAST_OPERANDS = 3, TR_BROADCAST_RANK = 64 };

// Maps positions in a result to offsets in its operands. Both count elements. Neighbouring dimensions that every
// operand treats alike are merged; the innermost comes first, and its strides are 0 or 1.
typedef struct {
  int rank;  // At least 1.
  struct {
    int64_t size;
    int64_t strides[TR_BROADCAST_OPERANDS];
  } dims[TR_BROADCAST_RANK];
} tr_broadcast_t;

// Every operand must broadcast to `result`, which is the shape of a tensor with at least one element.
void tr_broadcast_init(tr_broadcast_t *broadcast, tr_shape_t result, const tr_shape_t *operands, int operand_count);

int64_t tr_broadcast_offset(const tr_broadcast_t *broadcast, int operand, int64_t position);

// Is given `count` positions from `position` on, over which each operand either advances or repeats one element.
typedef void tr_broadcast_fn(void *context, int64_t position, const int64_t offsets[TR_BROADCAST_OPERANDS],
                             int64_t count);

// Covers positions [begin, end) in order.
void tr_broadcast_walk(const tr_broadcast_t *broadcast, int64_t begin, int64_t end, tr_broadcast_fn *visit,
                       void *context);
