#include "executor/kernel.h"

tr_status_t tr_context_step_resources(tr_context_t *context, tr_resources_t **out_resources) {
  if (context->step) context = context->step;
  *out_resources = atomic_load(&context->step_resources);
  if (*out_resources) return TR_OK;
  tr_resources_t *fresh;
  TR_TRY(tr_resources_create(context->device_name, "_step", &fresh));
  if (atomic_compare_exchange_strong(&context->step_resources, out_resources, fresh)) {
    *out_resources = fresh;
  } else {
    tr_resources_destroy(fresh);
  }
  return TR_OK;
}

void tr_context_hold(tr_context_t *context) { atomic_fetch_add(&context->holds, 1); }

void tr_context_release(tr_context_t *context, tr_status_t status) {
  if (status) context->fail(context, status);
  if (atomic_fetch_sub(&context->holds, 1) != 1) return;
  tr_resources_destroy(atomic_exchange(&context->step_resources, NULL));
  context->finish(context);
}

tr_status_t tr_ops_add_kernels(tr_ops_t *ops, const tr_kernel_def_t *table) {
  for (const tr_kernel_def_t *def = table; def->signature; def++) TR_TRY(tr_ops_add(ops, def->signature, def));
  return TR_OK;
}
