#include "kernels/exchange/family.h"

const tr_kernel_def_t *const tr_exchange_family[] = {tr_collective_kernels, tr_global_transfer_kernels, NULL};

tr_status_t tr_call_check_services(const tr_call_t *call) {
  return call->context->services ? TR_OK : tr_error(TR_UNIMPLEMENTED, "it cannot run inside an input pipeline");
}
