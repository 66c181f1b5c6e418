#include <tgmath.h>

#include "kernels/quantization/mapping.h"

#define TR_TEMPLATE "kernels/quantization/mapping.inc"
#define TR_EACH TR_EACH_NATIVE_FLOATS
#include "kernels/common/each_dtype.h"

const tr_mapping_loops_t TR_PER_ISA(tr_mapping_loops) = {{TR_ROW_NATIVE_FLOATS(map)}};
