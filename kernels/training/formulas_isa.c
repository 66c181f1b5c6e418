#include "kernels/training/formulas.h"

#define TR_TEMPLATE "kernels/training/formulas.inc"
#define TR_EACH TR_EACH_FLOAT
#include "kernels/common/each_dtype.h"

const tr_formulas_t TR_PER_ISA(tr_float_formulas) = {{TR_FORMULAS(_f32)}};
