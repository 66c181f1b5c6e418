// A read-only HTTP server. Each connection has a thread, so a slow answer holds up no other.
#pragma once

#include "base/buf.h"
#include "rpc/grpc/tls.h"
#include "rpc/grpc/users.h"

typedef struct tr_http tr_http_t;

// Who may read a route.
typedef enum {
  TR_HTTP_ALLOWED_USERS,  // Only the `users` of tr_http_options_t.
  TR_HTTP_ANY_USER,       // Any user of the machine, such as a metrics scraper.
  TR_HTTP_PUBLIC,         // Anyone, even without a client certificate or a loopback Host header, such as a probe.
} tr_http_access_t;

typedef struct {
  const char *path;
  const char *content_type;

  // Writes the response's body, and may block. UNAVAILABLE and RESOURCE_EXHAUSTED become HTTP status 503, and other
  // failures become 500.
  tr_status_t (*get)(void *context, const char *path, tr_buf_t *out_body);
  tr_http_access_t access;
} tr_http_route_t;

// Everything that the options point to must outlive the server.
typedef struct {
  const char *address;
  const tr_tls_t *tls;            // If set, the server speaks HTTPS, and a client needs a certificate from the CA.
  const tr_http_route_t *routes;  // Ends with a zeroed row.
  void *context;                  // Passed to each route's `get`.
  tr_users_t *users;              // NULL allows every user.
} tr_http_options_t;

// Loads libmicrohttpd and starts serving. On a loopback address, the server refuses requests whose Host header names
// any other host, so that a web site cannot read the pages by pointing its own name at loopback. Call tr_http_destroy
// even if this fails.
tr_status_t tr_http_start(const tr_http_options_t *options, tr_http_t **out_http);

int tr_http_port(const tr_http_t *http);

// Stops serving, and waits for the handlers that are running.
void tr_http_destroy(tr_http_t *http);
