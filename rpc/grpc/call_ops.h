// The gRPC operations of one outgoing call, and the buffers that they use. Blocking and asynchronous calls share this.
#pragma once

#include "rpc/grpc/grpc.h"

// Start from a zeroed one.
typedef struct {
  grpc_byte_buffer *request;
  grpc_byte_buffer *response;
  grpc_metadata_array headers;
  grpc_metadata_array trailers;
  grpc_status_code code;
  grpc_slice details;
} tr_call_ops_t;

void tr_call_ops_deinit(tr_call_ops_t *ops);

// A call consists of these operations, in this order.
typedef enum {
  TR_SEND_HEADERS,
  TR_SEND_REQUEST,
  TR_SEND_CLOSE,
  TR_RECEIVE_HEADERS,
  TR_RECEIVE_RESPONSE,
  TR_RECEIVE_STATUS,
} tr_call_op_t;

// Starts the operations from `first` to `last` as one batch.
void tr_call_ops_start(tr_call_ops_t *ops, grpc_call *call, tr_call_op_t first, tr_call_op_t last, void *tag);
