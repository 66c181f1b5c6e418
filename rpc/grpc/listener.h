// A gRPC server, on one port or for this process alone.
#pragma once

#include "rpc/grpc/event_loop.h"
#include "rpc/grpc/request.h"

typedef struct tr_listener tr_listener_t;

// These run on the thread that accepts connections, and borrow the status.
typedef struct {
  void *context;
  void (*accept_blocked)(void *context,
                         tr_status_t error);           // Connections have begun to wait; or with OK, no longer do.
  void (*refused)(void *context, tr_status_t reason);  // For at most one connection a second.
} tr_listener_observer_t;

// What it points to is borrowed. Zeros mean none.
typedef struct {
  const char *address;      // Port 0 picks a free one. Without an address it can serve only as a tr_local_server_t.
  const tr_tls_t *tls;      // Every caller then needs a certificate from its CA.
  tr_users_t *users;        // The calls of all other users then get PERMISSION_DENIED.
  int64_t silence_timeout;  // A connection that has calls is closed if its other end shows no life for this long.
  size_t buffer_size;       // For what has arrived of all requests together. Past it, gRPC cancels calls.
  tr_listener_observer_t observer;
} tr_listener_options_t;

// Binds the address.
tr_status_t tr_listener_create_with_options(tr_event_loop_t *loop, tr_listener_options_t options,
                                            tr_listener_t **out_listener);
static inline tr_status_t tr_listener_create(tr_event_loop_t *loop, const char *address, const tr_tls_t *tls,
                                             tr_listener_t **out_listener) {
  return tr_listener_create_with_options(loop, (tr_listener_options_t){.address = address, .tls = tls}, out_listener);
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
