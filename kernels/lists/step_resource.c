#include "kernels/lists/step_resource.h"

#include <inttypes.h>
#include <stdio.h>

// The resource is named and not anonymous, since its only handle may be away on another task for a while.
tr_status_t tr_step_resource_add(const tr_call_t *call, tr_object_t *resource, tr_tensor_t *out_handle) {
  TR_AUTO_RESOURCE tr_object_t *fresh = resource;
  tr_resources_t *resources;
  TR_TRY(tr_context_step_resources(call->context, &resources));
  char name[48];
  snprintf(name, sizeof name, "%.20s_%" PRIu64, fresh->type->name, tr_resources_next_number(resources));
  TR_TRY(tr_resources_make_handle(resources, tr_str(""), tr_str(name), fresh->type, out_handle));
  TR_AUTO_RESOURCE tr_object_t *installed = NULL;
  return tr_resources_install(resources, out_handle, tr_retain(fresh), &installed);
}
