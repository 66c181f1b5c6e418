#include "kernels/nn/strips.h"

#define TR_TEMPLATE "kernels/nn/strips.inc"
#define TR_EACH TR_EACH_FLOAT
#include "kernels/common/each_dtype.h"
