#include "kernels/sparse/matmul.h"

#define TR_TEMPLATE "kernels/sparse/matmul.inc"
#define TR_EACH (TR_EACH_NATIVE_FLOATS | TR_EACH_COMPLEXES | TR_EACH_INT32)
#include "kernels/common/each_dtype.h"

const tr_sparse_loops_t TR_PER_ISA(tr_sparse_loops) = {
    {TR_ROW_NATIVE_FLOATS(accumulate), TR_ROW_COMPLEXES(accumulate), [TR_INT32] = accumulate_i32},
};
