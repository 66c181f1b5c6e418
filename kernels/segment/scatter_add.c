#include "kernels/segment/scatter_add.h"

#define TR_TEMPLATE "kernels/segment/scatter_add.inc"
#define TR_EACH (TR_EACH_NATIVE_FLOATS | TR_EACH_INDICES)
#include "kernels/common/each_dtype.h"

tr_scatter_add_fn *tr_scatter_add_for(tr_dtype_t dtype) {
  static tr_scatter_add_fn *const by_dtype[TR_DTYPE_COUNT] = {TR_ROW_NATIVE_FLOATS(scatter_add),
                                                              TR_ROW_INDICES(scatter_add)};
  return by_dtype[dtype];
}
