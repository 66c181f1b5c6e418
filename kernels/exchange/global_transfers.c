// What Send and Recv are in the global rendezvous. See graph/exchanges.h.
#include "kernels/exchange/family.h"
#include "kernels/exchange/home.h"

typedef struct {
  tr_buf_t name;
  tr_dtype_t dtype;
  tr_transfer_ends_t ends;
} transfer_t;

static tr_status_t create(const tr_setup_t *setup, void *state) {
  transfer_t *transfer = state;
  const tr_node_t *node = setup->node;
  transfer->dtype = tr_attr_dtype(node, node->output_count ? "tensor_type" : "T");
  TR_TRY(tr_transfer_ends_init(&transfer->ends, node));
  tr_str_t name = tr_attr_string(node, "tensor_name");
  tr_buf_append(&transfer->name, name.data, name.size);
  return tr_buf_status(&transfer->name);
}

static void destroy(void *state) {
  transfer_t *transfer = state;
  tr_buf_deinit(&transfer->name);
  tr_transfer_ends_deinit(&transfer->ends);
}

static void start(tr_call_t *call) {
  tr_status_t status = tr_call_check_services(call);
  if (status) {
    call->done(call, status);
    return;
  }
  const transfer_t *transfer = call->state;
  const tr_services_t *services = call->context->services;
  int32_t home = tr_transfer_find_home(&transfer->ends, services->cluster, services->task);
  services->global_rendezvous->transfer(services->global_rendezvous, call, &services->cluster->tasks.items[home],
                                        tr_buf_str(&transfer->name), transfer->dtype);
}

static tr_status_t create_opener(const tr_setup_t *setup, void *was_open) {
  *(bool *)was_open = tr_attr_bool(setup->node, "was_open");
  return TR_OK;
}

static tr_status_t open_account(tr_call_t *call) {
  TR_TRY(tr_call_check_services(call));
  const tr_services_t *services = call->context->services;
  return services->global_rendezvous->open(services->global_rendezvous, services, *(const bool *)call->state);
}

static tr_status_t commit_account(tr_call_t *call) {
  TR_TRY(tr_call_check_services(call));
  const tr_services_t *services = call->context->services;
  return services->global_rendezvous->commit(services->global_rendezvous, services);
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
    {"stateful _GlobalOpen() -> (); was_open: bool = false", .state_size = sizeof(bool), .create = create_opener,
     .compute = open_account},
    {"stateful _GlobalCommit() -> ()", .compute = commit_account},
    {0},
};
