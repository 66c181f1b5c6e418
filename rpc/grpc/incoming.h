// How the listener hands new calls on.
#pragma once

#include "rpc/grpc/accepted.h"
#include "rpc/grpc/grpc.h"
#include "rpc/grpc/server_stream.h"

typedef struct {
  tr_event_loop_t *loop;
  tr_accepted_t *accepted;
  grpc_call *call;            // These two become the callee's.
  grpc_byte_buffer *payload;  // Only of a unary call.
  const grpc_metadata_array *headers;
  gpr_timespec deadline;
} tr_incoming_t;

typedef void tr_stream_handler_fn(void *service, const tr_incoming_t *incoming);

tr_status_t tr_listener_add_stream(tr_listener_t *listener, const char *path, tr_stream_handler_fn *handler,
                                   void *service);

grpc_server *tr_listener_server(const tr_listener_t *listener);

// These give NULL if there is no memory, and the call is then refused.
tr_request_t *tr_request_accept(const tr_incoming_t *incoming);
tr_server_stream_t *tr_server_stream_accept(const tr_incoming_t *incoming);

// The status's message as a client can take it: UTF-8, and not too long.
grpc_slice tr_grpc_status_details(tr_status_t status);

// Consumes `status`.
void tr_incoming_refuse(const tr_incoming_t *incoming, tr_status_t status);
