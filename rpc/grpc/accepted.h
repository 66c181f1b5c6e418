// Tracks the connections that a server has accepted, and closes those whose client has fallen silent. Thread-safe.
//
// gRPC pings a client that has a call open, but it would also give up on a client whose answer is stuck behind a long
// message. So this module decides instead, from the traffic that the kernel has counted.
#pragma once

#include "base/buf.h"
#include "base/list.h"
#include "rpc/grpc/grpc.h"
#include "rpc/grpc/socket.h"

enum { TR_CHECKS_PER_CLIENT_TIMEOUT = 21 };

typedef struct {
  tr_mutex_t mutex;  // Guards `connections`.
  tr_buf_t connections;
  tr_mutex_t calls_mutex;  // Guards `calls`. Every call takes it, so it is not held while the kernel is asked.
  tr_list_t calls;
} tr_accepted_t;

void tr_accepted_init(tr_accepted_t *accepted);
void tr_accepted_deinit(tr_accepted_t *accepted);

// Returns false if there is no memory, or if the connection has already ended.
bool tr_accepted_add(tr_accepted_t *accepted, tr_socket_t socket);

// Returns the socket that a call has arrived on, or a zeroed one.
tr_socket_t tr_accepted_find(tr_accepted_t *accepted, grpc_call *call);

// Marks a call as open, so that its client must keep showing life. Call tr_open_call_end before releasing gRPC's call.
typedef struct {
  tr_list_t link;
  tr_accepted_t *accepted;
  grpc_call *call;
} tr_open_call_t;

void tr_open_call_begin(tr_open_call_t *open, tr_accepted_t *accepted, grpc_call *call);
void tr_open_call_end(tr_open_call_t *open);

// Checks each connection once, forgets those that have ended, and returns whether any remain. A connection that has
// shown no life in TR_CHECKS_PER_CLIENT_TIMEOUT checks in a row is closed, unless it is idle.
bool tr_accepted_check(tr_accepted_t *accepted);
