#include "kernels/lists/variants.h"

#include "kernels/common/arguments.h"

tr_status_t tr_variant_at(const tr_tensor_t *tensor, int64_t index, const char *type_name,
                          const tr_variant_t **out_variant) {
  const tr_variant_t *variant = *out_variant = (const tr_variant_t *)tr_tensor_object(tensor, index);
  TR_REQUIRE(variant, "expected a %s, but the variant is empty", type_name);
  TR_REQUIRE(strcmp(variant->type_name, type_name) == 0, "expected a %s, not a %s", type_name, variant->type_name);
  return TR_OK;
}

tr_status_t tr_call_variant(const tr_call_t *call, const char *type_name, const tr_variant_t **out_variant) {
  TR_TRY(tr_check_rank(&call->inputs[0], type_name, 0));
  return tr_variant_at(&call->inputs[0], 0, type_name, out_variant);
}

tr_status_t tr_call_pass_variants(tr_call_t *call) {
  tr_tensor_move(&call->inputs[0], &call->outputs[0]);
  return tr_tensor_make_writable(tr_call_memory(call), &call->outputs[0]);
}

tr_status_t tr_call_change_variant(tr_call_t *call, tr_variant_t **out_variant) {
  TR_TRY(tr_call_pass_variants(call));
  return tr_tensor_own_variant(tr_call_memory(call), &call->outputs[0], 0, out_variant);
}

tr_status_t tr_create_with_output_dtype(const tr_setup_t *setup, void *state) {
  *(tr_dtype_t *)state = tr_type_dtype(setup->node->output_types[setup->node->output_count - 1]);
  return TR_OK;
}
