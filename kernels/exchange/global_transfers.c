// What Send and Recv are in the global rendezvous. See graph/exchanges.h.
#include "base/alloc.h"
#include "kernels/exchange/family.h"

enum { DEVICE_COUNT = 2 };

typedef struct {
  tr_buf_t name;
  tr_dtype_t dtype;
  char *devices[DEVICE_COUNT];  // The sender's, then the receiver's.
  tr_device_spec_t specs[DEVICE_COUNT];
} transfer_t;

static tr_status_t create(const tr_setup_t *setup, void *state) {
  static const char *const attr_names[DEVICE_COUNT] = {"send_device", "recv_device"};
  transfer_t *transfer = state;
  const tr_node_t *node = setup->node;
  transfer->dtype = tr_attr_dtype(node, node->output_count ? "tensor_type" : "T");
  for (int i = 0; i < DEVICE_COUNT; i++) {
    tr_str_t device = tr_attr_string(node, attr_names[i]);
    if (!(transfer->devices[i] = tr_strndup(device.size ? device.data : "", device.size))) return tr_out_of_memory();
    tr_status_t not_a_device = tr_device_spec_parse(transfer->devices[i], &transfer->specs[i]);
    if (not_a_device) transfer->specs[i] = TR_ANY_DEVICE;  // It may name a client, in any way.
    tr_status_free(not_a_device);
  }
  tr_str_t name = tr_attr_string(node, "tensor_name");
  tr_buf_append(&transfer->name, name.data, name.size);
  return tr_buf_status(&transfer->name);
}

static void destroy(void *state) {
  transfer_t *transfer = state;
  tr_buf_deinit(&transfer->name);
  for (int i = 0; i < DEVICE_COUNT; i++) tr_free(transfer->devices[i]);
}

// The first task that either device names, or else this one.
static const tr_task_t *find_home(const transfer_t *transfer, const tr_services_t *services) {
  for (const tr_device_spec_t *spec = transfer->specs; spec < transfer->specs + DEVICE_COUNT; spec++) {
    for (int32_t i = 0; spec->job.size && i < services->cluster->tasks.count; i++) {
      const tr_task_t *task = &services->cluster->tasks.items[i];
      if (tr_device_spec_matches_task(spec, task)) return task;
    }
  }
  return tr_services_own_task(services);
}

static void start(tr_call_t *call) {
  tr_status_t status = tr_call_check_services(call);
  if (status) {
    call->done(call, status);
    return;
  }
  const transfer_t *transfer = call->state;
  tr_global_rendezvous_t *rendezvous = call->context->services->global_rendezvous;
  const tr_task_t *home = find_home(transfer, call->context->services);
  rendezvous->transfer(rendezvous, call, home, tr_buf_str(&transfer->name), transfer->dtype);
}

#define KERNEL(text)                                                                                             \
  {                                                                                                              \
    .signature = "stateful " text                                                                                \
                 "; tensor_name: string; send_device: string; send_device_incarnation: int; recv_device: string" \
                 "; client_terminated: bool = false",                                                            \
    .state_size = sizeof(transfer_t), .create = create, .destroy = destroy, .start = start                       \
  }

const tr_kernel_def_t tr_global_transfer_kernels[] = {
    KERNEL("_GlobalSend(tensor: T) -> (); T: type"),
    KERNEL("_GlobalRecv() -> (tensor: tensor_type); tensor_type: type"),
    {0},
};
