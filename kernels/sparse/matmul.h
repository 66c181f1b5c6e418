// The inner loops of the product of a sparse matrix and a dense one.
#pragma once

#include "kernels/common/per_isa.h"
#include "tensor/dtype.h"

typedef struct {
  const int64_t *rows;  // These two are the columns of the index matrix, so their stride is 2.
  const int64_t *columns;
  const int64_t *order;  // The entries, in the order to take them. NULL for the order that they have.
  int64_t count;
  const void *values;
  const void *dense;
  void *product;
  int64_t width;  // Of `dense` and of `product`.
} tr_sparse_product_t;

typedef struct {
  // Adds the contributions of the entries from `begin` to `end` of the order.
  void (*accumulate[TR_DTYPE_COUNT])(const tr_sparse_product_t *job, int64_t begin, int64_t end);
} tr_sparse_loops_t;

TR_DECLARE_PER_ISA(tr_sparse_loops_t, tr_sparse_loops);
