#include <math.h>

#include "base/alloc.h"
#include "kernels/math/elementwise.h"
#include "kernels/math/family.h"

typedef struct {
  tr_elementwise_t is_finite;
  char *message;
  bool tells_signs;
} check_t;

static tr_status_t create_check(const tr_setup_t *setup, void *state) {
  check_t *check = state;
  tr_str_t message = tr_attr_string(setup->node, "message");
  check->message = tr_strndup(message.size ? message.data : "", message.size);
  if (!check->message) return tr_out_of_memory();
  check->tells_signs = tr_node_is(setup->node, "CheckNumericsV2");
  return tr_elementwise_init(&check->is_finite, setup->device->isa, "IsFinite", tr_attr_dtype(setup->node, "T"));
}

static void destroy_check(void *state) { tr_free(((check_t *)state)->message); }

static tr_status_t report(const check_t *check, const tr_tensor_t *tensor) {
  enum { BELOW = 1, ABOVE = 2, NOT_A_NUMBER = 4 };
  static const char *const signed_kinds[] = {"",    "-Inf",         "+Inf",         "-Inf and +Inf",
                                             "NaN", "-Inf and NaN", "+Inf and NaN", "-Inf, +Inf, and NaN"};
  static const char *const kinds[] = {"", "Inf", "Inf", "Inf", "NaN", "Inf and NaN", "Inf and NaN", "Inf and NaN"};
  int found = 0;
  for (int64_t i = 0; i < tensor->count; i++) {
    double value = tr_tensor_real(tensor, i);
    if (isnan(value)) found |= NOT_A_NUMBER;
    if (isinf(value)) found |= value < 0 ? BELOW : ABOVE;
  }
  return tr_invalid("%s : Tensor had %s values", check->message, (check->tells_signs ? signed_kinds : kinds)[found]);
}

static tr_status_t compute_check(tr_call_t *call) {
  enum { TILE = 4096 };
  const check_t *check = call->state;
  const char *elements = tr_tensor_data(call->inputs);
  uint8_t is_finite[TILE];
  for (int64_t done = 0; done < call->inputs->count; done += TILE) {
    int64_t count = TR_MIN(TILE, call->inputs->count - done);
    tr_elementwise_apply(&check->is_finite, is_finite, elements + done * tr_dtype_size(call->inputs->dtype), NULL,
                         count);
    if (memchr(is_finite, 0, count)) return report(check, call->inputs);
  }
  tr_tensor_move(call->inputs, call->outputs);
  return TR_OK;
}

#define CHECK_KERNEL(name)                                                                                    \
  {                                                                                                           \
    .signature = "stateful " name "(tensor: T) -> (output: T); T: {floats}; message: string",                 \
    .state_size = sizeof(check_t), .create = create_check, .destroy = destroy_check, .compute = compute_check \
  }

const tr_kernel_def_t tr_check_numerics_kernels[] = {
    CHECK_KERNEL("CheckNumerics"),
    CHECK_KERNEL("CheckNumericsV2"),
    {0},
};
