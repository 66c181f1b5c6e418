// A read-only HTTP server. Each connection has a thread, so a slow answer holds up no other.
#pragma once

#include "base/buf.h"
#include "rpc/grpc/tls.h"
#include "rpc/grpc/users.h"

typedef struct tr_http tr_http_t;

typedef enum {
  TR_HTTP_ALLOWED_USERS,  // The options' `users`.
  TR_HTTP_ANY_USER,       // Any user.
  TR_HTTP_PUBLIC,         // Any user, even without a certificate or a local name.
} tr_http_access_t;

typedef struct {
  const char *path;
  const char *content_type;
  // May block. UNAVAILABLE and RESOURCE_EXHAUSTED become status 503, and other failures 500.
  tr_status_t (*get)(void *context, const char *path, tr_buf_t *out_body);
  tr_http_access_t access;
} tr_http_route_t;

// All that this points to outlives the server.
typedef struct {
  const char *address;
  const tr_tls_t *tls;            // Unless it is NULL, this is HTTPS, and a client needs a certificate from its CA.
  const tr_http_route_t *routes;  // Up to a zeroed row.
  void *context;
  tr_users_t *users;  // NULL for everybody.
} tr_http_options_t;

// On loopback it refuses requests for any other host, so that no web site can read it by pointing a name there.
tr_status_t tr_http_start(const tr_http_options_t *options, tr_http_t **out_http);

int tr_http_port(const tr_http_t *http);

// Waits for the handlers that are running.
void tr_http_destroy(tr_http_t *http);
