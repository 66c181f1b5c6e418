#include "kernels/math/extremes.h"
#include "kernels/math/formula.h"
#include "tensor/elements.h"

#define LOOP_NANOS (TR_IS(TR_EACH_COMPLEXES) ? 4 : 1)
#define LOOP_VECTORIZES false
#define TR_TEMPLATE "kernels/math/common.inc"
#define TR_EACH (TR_EACH_INT8 | TR_EACH_INT16 | TR_EACH_UNSIGNED | TR_EACH_COMPLEXES)
#include "kernels/common/each_dtype.h"

static tr_str_t string_operand(const tr_stretch_t *run, int operand, int64_t index) {
  const tr_string_t *string = ((const tr_string_t *const *)run->in[operand])[run->repeats >> operand & 1 ? 0 : index];
  return string ? (tr_str_t){string->data, string->size} : tr_str("");
}

static void compare_strings(const tr_stretch_t *run, bool if_equal) {
  for (int64_t i = 0; i < run->count; i++) {
    ((uint8_t *)run->out)[i] = tr_str_equal(string_operand(run, 0, i), string_operand(run, 1, i)) == if_equal;
  }
}

static void equal_strings(const tr_stretch_t *run) { compare_strings(run, true); }
static void unequal_strings(const tr_stretch_t *run) { compare_strings(run, false); }

static const tr_named_loop_t string_loops[] = {
    {"Equal", &(const tr_elementwise_loop_t){equal_strings, 2, TR_BOOL, TR_ANY_OPERANDS, 8}},
    {"NotEqual", &(const tr_elementwise_loop_t){unequal_strings, 2, TR_BOOL, TR_ANY_OPERANDS, 8}},
    {0},
};

const tr_loops_t tr_uncommon_loops = {{
    [TR_INT8] = common_i8,
    [TR_INT16] = common_i16,
    [TR_STRING] = string_loops,
    TR_ROW_UNSIGNED(common),
    TR_ROW_COMPLEXES(common),
}};
