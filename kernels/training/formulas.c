#include "kernels/training/formulas.h"

#define TR_TEMPLATE "kernels/training/formulas.inc"
#define TR_EACH (TR_EACH_DOUBLE | TR_EACH_COMPLEX128)
#include "kernels/common/each_dtype.h"

const tr_formulas_t tr_double_formulas = {{TR_FORMULAS(_f64)}};
const tr_formulas_t tr_complex128_formulas = {{TR_COMPLEX_FORMULAS(_c128)}};
