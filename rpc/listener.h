// A gRPC server on one port.
#pragma once

#include "rpc/loop.h"
#include "rpc/request.h"

typedef struct tr_listener tr_listener_t;

// Zero means no limit.
typedef struct {
  int64_t silence_timeout;  // A connection that has calls is closed if its other end says nothing for this long.
  size_t buffer_size;       // For what has arrived of all requests together. Past it, gRPC cancels calls.
} tr_listener_limits_t;

// Binds the address. Port 0 picks a free one. Unless `tls` is NULL, every caller needs a certificate from its CA.
tr_status_t tr_listener_create_with_limits(tr_loop_t *loop, const char *address, const tr_tls_t *tls,
                                           tr_listener_limits_t limits, tr_listener_t **out_listener);
static inline tr_status_t tr_listener_create(tr_loop_t *loop, const char *address, const tr_tls_t *tls,
                                             tr_listener_t **out_listener) {
  return tr_listener_create_with_limits(loop, address, tls, (tr_listener_limits_t){0}, out_listener);
}

int tr_listener_port(const tr_listener_t *listener);

// Runs on the network thread, so it must not take long.
typedef void tr_handler_fn(tr_request_t *request);

// Before the start only. The listener borrows `path`, such as "/tensorflow.MasterService/RunStep".
tr_status_t tr_listener_add_method(tr_listener_t *listener, const char *path, tr_handler_fn *handler,
                                   const void *method, void *service);

// Whether it has a method of the service with this full name. Not while methods are being added.
bool tr_listener_has_service(const tr_listener_t *listener, const char *name);

void tr_listener_start(tr_listener_t *listener);

// Gives the calls in progress a moment to send their answers, and then closes the port and its connections.
void tr_listener_stop(tr_listener_t *listener);

// The listener must be stopped, and its loop drained.
void tr_listener_destroy(tr_listener_t *listener);
