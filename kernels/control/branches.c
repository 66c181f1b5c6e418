// Small ops that clients put around If and Case.
#include "kernels/common/arguments.h"
#include "kernels/control/family.h"

static tr_status_t create_device_index(const tr_setup_t *setup, void *state) {
  const tr_attr_list_t *names = tr_attr_list(setup->node, "device_names");
  int32_t *index = state;
  while ((size_t)*index < names->n_s && !tr_str_is(tr_str_of_bytes(names->s[*index]), "CPU")) ++*index;
  return TR_OK;
}

static tr_status_t device_index(tr_call_t *call) {
  call->outputs[0] = tr_tensor_scalar(TR_INT32, call->state);
  return TR_OK;
}

typedef struct {
  tr_dtype_t dtype;
  tr_dims_t dims;
} fake_t;

static tr_status_t create_fake_param(const tr_setup_t *setup, void *state) {
  fake_t *fake = state;
  fake->dtype = tr_attr_dtype(setup->node, "dtype");
  TR_TRY(tr_read_shape_attr(setup->node, "shape", &fake->dims));
  fake->dims.rank = TR_MAX(fake->dims.rank, 0);
  for (int i = 0; i < fake->dims.rank; i++) fake->dims.dims[i] = TR_MAX(fake->dims.dims[i], 0);
  return TR_OK;
}

// Stands for a value that only the other branch computes, and that nobody reads.
static tr_status_t fake_param(tr_call_t *call) {
  const fake_t *fake = call->state;
  return tr_tensor_create_zeros(tr_call_memory(call), fake->dtype, tr_dims_shape(&fake->dims), &call->outputs[0]);
}

const tr_kernel_def_t tr_branch_kernels[] = {
    {"stateful DeviceIndex() -> (index: int32); device_names: list(string)", .flags = TR_KERNEL_CONSTANT,
     .state_size = sizeof(int32_t), .create = create_device_index, .compute = device_index},
    {"FakeParam() -> (output: dtype); dtype: type; shape: shape", .flags = TR_KERNEL_CONSTANT,
     .state_size = sizeof(fake_t), .create = create_fake_param, .compute = fake_param},
    {0},
};
