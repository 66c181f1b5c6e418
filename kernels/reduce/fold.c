#include "kernels/reduce/fold.h"

#include "base/macros.h"
#include "kernels/math/extremes.h"

#define LANE_BYTES 16
#define TR_TEMPLATE "kernels/reduce/fold.inc"
#define TR_EACH (TR_EACH_INT8 | TR_EACH_INT16 | TR_EACH_INT64 | TR_EACH_UNSIGNED | TR_EACH_COMPLEXES)
#include "kernels/common/each_dtype.h"

const tr_fold_t *tr_fold_find(tr_isa_t isa, tr_fold_kind_t kind, tr_dtype_t dtype) {
  static const tr_fold_t *const uncommon[TR_DTYPE_COUNT] = {[TR_INT8] = folds_i8,
                                                            [TR_INT16] = folds_i16,
                                                            [TR_INT64] = folds_i64,
                                                            TR_ROW_UNSIGNED(folds),
                                                            TR_ROW_COMPLEXES(folds)};
  return &(uncommon[dtype] ? uncommon[dtype] : TR_FOR_ISA(tr_common_folds, isa)->by_dtype[dtype])[kind];
}
