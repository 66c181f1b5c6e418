#include "kernels/common/broadcast.h"

#include <string.h>

// Dimension 0 is the last one.
static int64_t dim_from_end(tr_shape_t shape, int index) {
  return index < shape.rank ? shape.dims[shape.rank - 1 - index] : 1;
}

tr_status_t tr_broadcast_shapes(tr_shape_t a, tr_shape_t b, int64_t dims[TR_MAX_RANK], tr_shape_t *out_shape) {
  int rank = TR_MAX(a.rank, b.rank);
  for (int i = 0; i < rank; i++) {
    int64_t of_a = dim_from_end(a, i);
    int64_t of_b = dim_from_end(b, i);
    TR_REQUIRE(of_a == of_b || of_a == 1 || of_b == 1, "Incompatible shapes: %s vs. %s", TR_SHAPE_TEXT(a),
               TR_SHAPE_TEXT(b));
    dims[rank - 1 - i] = of_a == 1 ? of_b : of_a;
  }
  *out_shape = (tr_shape_t){rank, dims};
  return TR_OK;
}

bool tr_broadcasts_to(tr_shape_t from, tr_shape_t to) {
  if (from.rank > to.rank) return false;
  for (int i = 0; i < from.rank; i++) {
    if (dim_from_end(from, i) != 1 && dim_from_end(from, i) != dim_from_end(to, i)) return false;
  }
  return true;
}

void tr_broadcast_init(tr_broadcast_t *broadcast, tr_shape_t result, const tr_shape_t *operands, int operand_count) {
  int64_t covered[TR_BROADCAST_OPERANDS] = {1, 1, 1};
  int rank = 0;
  for (int i = 0; i < result.rank; i++) {
    int64_t size = dim_from_end(result, i);
    if (size == 1) continue;
    int64_t strides[TR_BROADCAST_OPERANDS] = {0};
    bool merges = rank > 0;
    for (int k = 0; k < operand_count; k++) {
      if (dim_from_end(operands[k], i) != 1) {
        strides[k] = covered[k];
        covered[k] *= size;
      }
      merges = merges && !strides[k] == !broadcast->dims[rank - 1].strides[k];
    }
    if (merges) {
      broadcast->dims[rank - 1].size *= size;
    } else {
      broadcast->dims[rank].size = size;
      memcpy(broadcast->dims[rank++].strides, strides, sizeof strides);
    }
  }
  if (rank == 0) {
    broadcast->dims[0].size = 1;
    memset(broadcast->dims[rank++].strides, 0, sizeof broadcast->dims[0].strides);
  }
  broadcast->rank = rank;
}

int64_t tr_broadcast_offset(const tr_broadcast_t *broadcast, int operand, int64_t position) {
  int64_t offset = 0;
  for (int i = 0; i < broadcast->rank; i++) {
    offset += position % broadcast->dims[i].size * broadcast->dims[i].strides[operand];
    position /= broadcast->dims[i].size;
  }
  return offset;
}

static void move(const tr_broadcast_t *broadcast, int dim, int64_t steps, int64_t *indices, int64_t *offsets) {
  indices[dim] += steps;
  for (int k = 0; k < TR_BROADCAST_OPERANDS; k++) offsets[k] += steps * broadcast->dims[dim].strides[k];
}

void tr_broadcast_walk(const tr_broadcast_t *broadcast, int64_t begin, int64_t end, tr_broadcast_fn *visit,
                       void *context) {
  int64_t indices[TR_BROADCAST_RANK];
  int64_t offsets[TR_BROADCAST_OPERANDS] = {0};
  int64_t rest = begin;
  indices[0] = 0;
  for (int i = 0; i < broadcast->rank; i++) {
    indices[i] = 0;
    if (rest == 0) continue;
    move(broadcast, i, rest % broadcast->dims[i].size, indices, offsets);
    rest /= broadcast->dims[i].size;
  }
  for (int64_t position = begin; position < end;) {
    int64_t count = TR_MIN(broadcast->dims[0].size - indices[0], end - position);
    visit(context, position, offsets, count);
    position += count;
    if (indices[0]) move(broadcast, 0, -indices[0], indices, offsets);
    for (int i = 1; i < broadcast->rank; i++) {
      bool wraps = indices[i] + 1 == broadcast->dims[i].size;
      move(broadcast, i, wraps ? -indices[i] : 1, indices, offsets);
      if (!wraps) break;
    }
  }
}
