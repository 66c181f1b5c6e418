// Stacks and TensorArrays: each run of the node that makes one gives a new resource, which ends with the step.
#pragma once

#include "kernels/common/named_resource.h"

// Consumes `resource`, and gives its handle.
tr_status_t tr_step_resource_add(const tr_call_t *call, tr_object_t *resource, tr_tensor_t *out_handle);
