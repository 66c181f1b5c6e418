// The kernels that Send and Recv nodes become when they use the global rendezvous (see graph/communication.h), and the
// kernels with which a job opens and commits its transaction at a home.
#include "kernels/exchange/family.h"
#include "rendezvous/global/global_rendezvous.h"
#include "rendezvous/global/transfer_ends.h"

typedef struct {
  tr_buf_t name;
  tr_dtype_t dtype;
  tr_transfer_ends_t ends;
} kernel_t;

static tr_status_t create(const tr_setup_t *setup, void *state) {
  kernel_t *kernel = state;
  const tr_node_t *node = setup->node;
  kernel->dtype = tr_attr_dtype(node, node->output_count ? "tensor_type" : "T");
  TR_TRY(tr_transfer_ends_init(&kernel->ends, node));
  tr_str_t name = tr_attr_string(node, "tensor_name");
  tr_buf_append(&kernel->name, name.data, name.size);
  return tr_buf_status(&kernel->name);
}

static void destroy(void *state) {
  kernel_t *kernel = state;
  tr_buf_deinit(&kernel->name);
  tr_transfer_ends_deinit(&kernel->ends);
}

static void finish(tr_global_transfer_t *transfer, tr_status_t status) {
  tr_call_t *call = transfer->context;
  if (!status && call->output_count) tr_tensor_move(&transfer->value, call->outputs);
  call->done(call, status);
}

static void start(tr_call_t *call) {
  tr_status_t status = tr_call_check_services(call);
  if (status) {
    call->done(call, status);
    return;
  }
  const kernel_t *kernel = call->state;
  const tr_services_t *services = call->context->services;
  int32_t home = tr_transfer_find_home(&kernel->ends, services->cluster, services->task);
  tr_global_transfer_t transfer = {.name = tr_buf_str(&kernel->name),
                                   .dtype = kernel->dtype,
                                   .cancel = call->context->cancel,
                                   .owner = &services->owner,
                                   .context = call,
                                   .done = finish};
  if (call->input_count) tr_tensor_move(call->inputs, &transfer.value);
  tr_global_rendezvous_transfer(services->global_rendezvous,
                                home == services->task ? NULL : &services->cluster->tasks.items[home], &transfer);
}

static tr_status_t create_open(const tr_setup_t *setup, void *was_open) {
  *(bool *)was_open = tr_attr_bool(setup->node, "was_open");
  return TR_OK;
}

static tr_status_t open_transaction(tr_call_t *call) {
  TR_TRY(tr_call_check_services(call));
  const tr_services_t *services = call->context->services;
  return tr_global_rendezvous_open_job(services->global_rendezvous, &services->owner,
                                       tr_services_own_task(services)->name, *(const bool *)call->state);
}

static tr_status_t commit_transaction(tr_call_t *call) {
  TR_TRY(tr_call_check_services(call));
  const tr_services_t *services = call->context->services;
  return tr_global_rendezvous_commit_job(services->global_rendezvous, &services->owner,
                                         tr_services_own_task(services)->name);
}

#define KERNEL(text)                                                                                             \
  {                                                                                                              \
    .signature = "stateful " text                                                                                \
                 "; tensor_name: string; send_device: string; send_device_incarnation: int; recv_device: string" \
                 "; client_terminated: bool = false",                                                            \
    .state_size = sizeof(kernel_t), .create = create, .destroy = destroy, .start = start                         \
  }

const tr_kernel_def_t tr_global_transfer_kernels[] = {
    KERNEL("_GlobalSend(tensor: T) -> (); T: type"),
    KERNEL("_GlobalRecv() -> (tensor: tensor_type); tensor_type: type"),
    {"stateful _GlobalOpen() -> (); was_open: bool = false", .state_size = sizeof(bool), .create = create_open,
     .compute = open_transaction},
    {"stateful _GlobalCommit() -> ()", .compute = commit_transaction},
    {0},
};
