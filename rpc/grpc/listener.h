// A gRPC server, which listens on one port or serves only this process.
#pragma once

#include "rpc/grpc/event_loop.h"
#include "rpc/grpc/request.h"

typedef struct tr_listener tr_listener_t;

// The callbacks run on the thread that accepts connections, and borrow the status.
typedef struct {
  void *context;
  // Called with the cause when connections can no longer be accepted, and with OK when they can again.
  void (*accept_blocked)(void *context, tr_status_t error);
  void (*refused)(void *context, tr_status_t reason);  // Called for at most one refused connection a second.
} tr_listener_observer_t;

// The listener borrows what the options point to. A zero turns an option off.
typedef struct {
  // Port 0 picks a free port. Without an address, the listener can serve only as a tr_local_server_t.
  const char *address;
  const tr_tls_t *tls;      // Every client then needs a certificate from its CA.
  tr_users_t *users;        // The calls of all other users then get PERMISSION_DENIED.
  int64_t silence_timeout;  // A connection that has calls is closed if its other end shows no life for this long.
  // Limits the bytes that have arrived of all requests together. Past it, gRPC cancels calls.
  size_t buffer_size;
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

// Adds a unary method to a listener that has not started. The listener borrows `path`, such as
// "/tensorflow.MasterService/RunStep". Each request carries `method` and `service` to the handler.
tr_status_t tr_listener_add_method(tr_listener_t *listener, const char *path, tr_handler_fn *handler,
                                   const void *method, void *service);

// Whether the listener has a method of the service with this full name. Do not call this while methods are being added.
bool tr_listener_has_service(const tr_listener_t *listener, const char *name);

void tr_listener_start(tr_listener_t *listener);

// Gives the calls in progress a moment to send their answers, and then closes the port and its connections.
void tr_listener_stop(tr_listener_t *listener);

// The listener must be stopped, and its loop drained.
void tr_listener_destroy(tr_listener_t *listener);
