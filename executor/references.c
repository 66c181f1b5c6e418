#include "executor/references.h"

#include "device/variable.h"

static tr_status_t check_initialized(tr_variable_t *variable) {
  tr_lock(&variable->mutex);
  bool is_initialized = tr_tensor_is_set(&variable->value);
  tr_unlock(&variable->mutex);
  return is_initialized ? TR_OK : tr_variable_uninitialized(variable);
}

static tr_status_t read_in_place(tr_tensor_t *reference) {
  tr_variable_t *variable = tr_referenced_variable(reference);
  TR_AUTO_TENSOR value = {0};
  TR_TRY(tr_variable_read(variable, &value));
  TR_REQUIRE(value.dtype == reference->dtype, "variable '%s' holds %s, not %s", variable->name,
             tr_dtype_name(value.dtype), tr_dtype_name(reference->dtype));
  tr_tensor_release(reference);
  tr_tensor_move(&value, reference);
  return TR_OK;
}

tr_status_t tr_resolve_references(const tr_plan_node_t *node, tr_tensor_t *inputs) {
  bool allows_uninitialized = !node->def || node->def->flags & TR_KERNEL_ALLOWS_UNINITIALIZED;
  for (int32_t i = 0; i < node->input_count; i++) {
    tr_tensor_t *input = &inputs[i];
    if (!tr_tensor_is_set(input)) continue;  // Only one input of a Merge is set.
    bool is_reference = input->flags & TR_TENSOR_REFERENCE;
    if (tr_type_is_ref(node->details->input_types[i])) {
      TR_REQUIRE(is_reference, "input %d must be a reference, but is a value", i);
      if (!allows_uninitialized) TR_TRY(check_initialized(tr_referenced_variable(input)));
    } else if (is_reference) {
      TR_TRY(node->details->passes_references ? check_initialized(tr_referenced_variable(input))
                                              : read_in_place(input));
    }
  }
  return TR_OK;
}
