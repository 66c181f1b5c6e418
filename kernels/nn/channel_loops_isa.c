#include "base/macros.h"
#include "kernels/nn/channel_loops.h"

enum { BLOCK_ROWS = 64, BLOCK_COLUMNS = 512 };

#define TR_TEMPLATE "kernels/nn/channel_loops.inc"
#define TR_EACH TR_EACH_NATIVE_FLOATS
#include "kernels/common/each_dtype.h"

const tr_channel_loops_t TR_PER_ISA(tr_channel_loops) = {
    .transform = {TR_ROW_NATIVE_FLOATS(transform)},
    .add_moments = {TR_ROW_NATIVE_FLOATS(add_moments)},
};
