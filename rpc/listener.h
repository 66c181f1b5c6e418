// A gRPC server on one port.
#pragma once

#include "rpc/loop.h"
#include "rpc/request.h"

typedef struct tr_listener tr_listener_t;

// Binds the address. Port 0 picks a free one. Unless `tls` is NULL, every caller needs a certificate from its CA.
tr_status_t tr_listener_create(tr_loop_t *loop, const char *address, const tr_tls_t *tls, tr_listener_t **out_listener);

int tr_listener_port(const tr_listener_t *listener);

// Runs on the network thread, so it must not take long.
typedef void tr_handler_fn(tr_request_t *request);

// Before the start only. The listener borrows `path`, such as "/tensorflow.MasterService/RunStep".
tr_status_t tr_listener_add_method(tr_listener_t *listener, const char *path, tr_handler_fn *handler,
                                   const void *method, void *service);

void tr_listener_start(tr_listener_t *listener);

// Takes no more calls, and gives those in progress a moment to send their answers before it cancels them.
void tr_listener_stop(tr_listener_t *listener);

// The listener must be stopped, and its loop drained.
void tr_listener_destroy(tr_listener_t *listener);
