#include "rpc/grpc/call_ops.h"

void tr_exchange_deinit(tr_exchange_t *exchange) {
  grpc_byte_buffer_destroy(exchange->request);
  grpc_byte_buffer_destroy(exchange->response);
  grpc_slice_unref(exchange->details);
  grpc_metadata_array_destroy(&exchange->headers);
  grpc_metadata_array_destroy(&exchange->trailers);
}

void tr_exchange_start(tr_exchange_t *exchange, grpc_call *call, tr_exchange_op_t first, tr_exchange_op_t last,
                       void *tag) {
  const grpc_op ops[] = {
      {.op = GRPC_OP_SEND_INITIAL_METADATA},
      {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = exchange->request},
      {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
      {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata.recv_initial_metadata = &exchange->headers},
      {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &exchange->response},
      {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
       .data.recv_status_on_client = {&exchange->trailers, &exchange->code, &exchange->details, NULL}},
  };
  tr_grpc_start_batch(call, ops + first, (size_t)last - (size_t)first + 1, tag);
}
