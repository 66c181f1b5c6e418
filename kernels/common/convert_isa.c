#include "kernels/common/convert_loops.h"

#define HUB_T float
#define TO_HUB to_float
#define FROM_HUB from_float
#define TR_TEMPLATE "kernels/common/convert_hub.inc"
#define TR_EACH (TR_EACH_NUMBERS | TR_EACH_BOOL)
#include "kernels/common/each_dtype.h"

const tr_convert_hub_t TR_PER_ISA(tr_float_hub) = {
    .to_hub = {TR_ROW_NUMBERS(to_float), TR_ROW_BOOL(to_float)},
    .from_hub = {TR_ROW_NUMBERS(from_float), TR_ROW_BOOL(from_float)},
};
