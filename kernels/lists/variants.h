// What the kernels of lists, maps and optionals share.
#pragma once

#include "executor/kernel.h"

// Element `index` of a variant tensor, which must be of the named type.
tr_status_t tr_variant_at(const tr_tensor_t *tensor, int64_t index, const char *type_name,
                          const tr_variant_t **out_variant);

// As tr_variant_at, for a first input that must be a scalar.
tr_status_t tr_call_variant(const tr_call_t *call, const char *type_name, const tr_variant_t **out_variant);

// Moves the first input to the first output, as a tensor that may be overwritten.
tr_status_t tr_call_pass_variants(tr_call_t *call);

// Passes on a first input that tr_call_variant has accepted, and gives its variant to be changed. That is copied
// only if somebody else can see it, so pointers from tr_call_variant are no longer valid.
tr_status_t tr_call_change_variant(tr_call_t *call, tr_variant_t **out_variant);

// Makes a scalar first output. Consumes `variant`, which is NULL if there was no memory to make it.
static inline tr_status_t tr_call_output_variant(tr_call_t *call, tr_variant_t *variant) {
  return tr_tensor_of_object(TR_VARIANT, (tr_object_t *)variant, &call->outputs[0]);
}

// A `create` whose state is a tr_dtype_t: that of the node's last output.
tr_status_t tr_create_with_output_dtype(const tr_setup_t *setup, void *state);
#define TR_WITH_OUTPUT_DTYPE .state_size = sizeof(tr_dtype_t), .create = tr_create_with_output_dtype
