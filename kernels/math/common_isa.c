#include "kernels/math/extremes.h"
#include "kernels/math/formula.h"

#define LOOP_NANOS 0.25F
#define LOOP_VECTORIZES true
#define TR_TEMPLATE "kernels/math/common.inc"
#define TR_EACH (TR_EACH_NATIVE_FLOATS | TR_EACH_INDICES | TR_EACH_BOOL)
#include "kernels/common/each_dtype.h"

const tr_loops_t TR_PER_ISA(tr_common_loops) = {
    {TR_ROW_NATIVE_FLOATS(common), TR_ROW_INDICES(common), TR_ROW_BOOL(common)}};
