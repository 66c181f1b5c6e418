#include "rpc/grpc/call_ops.h"

void tr_call_ops_deinit(tr_call_ops_t *ops) {
  grpc_byte_buffer_destroy(ops->request);
  grpc_byte_buffer_destroy(ops->response);
  grpc_slice_unref(ops->details);
  grpc_metadata_array_destroy(&ops->headers);
  grpc_metadata_array_destroy(&ops->trailers);
}

void tr_call_ops_start(tr_call_ops_t *ops, grpc_call *call, tr_call_op_t first, tr_call_op_t last, void *tag) {
  const grpc_op batch[] = {
      {.op = GRPC_OP_SEND_INITIAL_METADATA},
      {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = ops->request},
      {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
      {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata.recv_initial_metadata = &ops->headers},
      {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &ops->response},
      {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
       .data.recv_status_on_client = {&ops->trailers, &ops->code, &ops->details, NULL}},
  };
  tr_grpc_start_batch(call, batch + first, (size_t)last - (size_t)first + 1, tag);
}
