#include "server/http.h"

#include <gnutls/gnutls.h>
#include <microhttpd.h>

#include "base/alloc.h"
#include "base/on_demand.h"
#include "rpc/grpc/port.h"
#include "server/address.h"

#define LIBRARY "libmicrohttpd.so.12"

enum { MAX_CONNECTIONS = 256, IDLE_SECONDS = 10 };

// libmicrohttpd is loaded only when a server has --http. It pulls in GnuTLS and eight more libraries, and its
// constructor initializes GnuTLS whatever the program says. Linking it would cost every task a fifth more CPU time to
// start and 2.6 MiB more memory; docs/deploying.md has the measurements. dpkg-shlibdeps cannot see this dependency, so
// deploy/debian/control names the package.
#define EACH_FUNCTION(X)             \
  X(MHD_add_response_header)         \
  X(MHD_create_response_from_buffer) \
  X(MHD_destroy_response)            \
  X(MHD_get_connection_info)         \
  X(MHD_lookup_connection_value)     \
  X(MHD_queue_response)              \
  X(MHD_start_daemon)                \
  X(MHD_stop_daemon)                 \
  X(gnutls_certificate_verify_peers2)

struct tr_http {
  tr_http_options_t options;
  struct MHD_Daemon *daemon;
  int port;
  bool is_on_loopback;
#define DECLARE(name) __typeof__(name) *(name);
  EACH_FUNCTION(DECLARE)
};

static tr_status_t load_library(tr_http_t *http) {
  void *library = TR_OPEN_ON_DEMAND(LIBRARY, RTLD_NOW);
  bool is_whole = library != NULL;
#define FIND(name) is_whole = is_whole && (http->name = TR_FIND_ON_DEMAND(library, #name));
  EACH_FUNCTION(FIND)
  return is_whole ? TR_OK : tr_error(TR_FAILED_PRECONDITION, "serving HTTP needs " LIBRARY ": %s", dlerror());
}

static enum MHD_Result respond(const tr_http_t *http, struct MHD_Connection *connection, unsigned code,
                               const char *content_type, tr_str_t body) {
  const char *const headers[][2] = {
      {"Content-Type", content_type},
      {"Allow", "GET, HEAD"},
      {"Cache-Control", "no-store"},
      {"Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'"},
      {"X-Content-Type-Options", "nosniff"},
  };
  struct MHD_Response *response =
      http->MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_MUST_COPY);
  if (!response) return MHD_NO;
  bool is_whole = true;
  for (size_t i = 0; i < TR_COUNT_OF(headers); i++)
    is_whole &= http->MHD_add_response_header(response, headers[i][0], headers[i][1]) == MHD_YES;
  enum MHD_Result result = is_whole ? http->MHD_queue_response(connection, code, response) : MHD_NO;
  http->MHD_destroy_response(response);
  return result;
}

static enum MHD_Result refuse(const tr_http_t *http, struct MHD_Connection *connection, unsigned code,
                              const char *why) {
  TR_AUTO_BUF body = {0};
  tr_buf_printf(&body, "%s\n", why);
  return respond(http, connection, code, "text/plain; charset=utf-8", tr_buf_str(&body));
}

static bool has_good_certificate(const tr_http_t *http, struct MHD_Connection *connection) {
  const union MHD_ConnectionInfo *info = http->MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
  unsigned faults;
  return info && http->gnutls_certificate_verify_peers2(info->tls_session, &faults) == GNUTLS_E_SUCCESS && !faults;
}

static bool asks_for_loopback(const tr_http_t *http, struct MHD_Connection *connection) {
  const char *host = http->MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST);
  return !host || tr_address_is_loopback(host);
}

static bool is_from_allowed_user(const tr_http_t *http, struct MHD_Connection *connection) {
  const union MHD_ConnectionInfo *info = http->MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
  if (!info) return false;
  tr_status_t status = tr_users_check(http->options.users, tr_socket_of(info->connect_fd));
  bool is_allowed = !status;
  tr_status_free(status);
  return is_allowed;
}

static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path, const char *method,
                             TR_UNUSED const char *version, TR_UNUSED const char *upload, size_t *upload_size,
                             void **request_state) {
  const tr_http_t *http = context;
  if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
    return refuse(http, connection, MHD_HTTP_METHOD_NOT_ALLOWED, "this server is read-only");
  if (!*request_state || *upload_size) {  // An answer before the request's end would close the connection.
    *request_state = context;
    *upload_size = 0;
    return MHD_YES;
  }
  const tr_http_route_t *route = http->options.routes;
  while (route->path && strcmp(route->path, path) != 0) route++;
  if (route->access != TR_HTTP_PUBLIC && http->options.tls && !has_good_certificate(http, connection))
    return refuse(http, connection, MHD_HTTP_FORBIDDEN, "this needs a client certificate from the cluster's CA");
  if (route->access != TR_HTTP_PUBLIC && http->is_on_loopback && !asks_for_loopback(http, connection))
    return refuse(http, connection, MHD_HTTP_FORBIDDEN, "the Host header must be localhost or a loopback address");
  if (route->access == TR_HTTP_ALLOWED_USERS && http->options.users && !is_from_allowed_user(http, connection)) {
    return refuse(http, connection, MHD_HTTP_FORBIDDEN,
                  "this page is only for the server's own user, root, and those named by --allow-user");
  }
  if (!route->path) return refuse(http, connection, MHD_HTTP_NOT_FOUND, "there is no such page");

  TR_AUTO_BUF body = {0};
  tr_status_t status = route->get(http->options.context, path, &body);
  if (!status) status = tr_buf_status(&body);
  if (!status) return respond(http, connection, MHD_HTTP_OK, route->content_type, tr_buf_str(&body));
  bool is_temporary = tr_status_code(status) == TR_UNAVAILABLE || tr_status_code(status) == TR_RESOURCE_EXHAUSTED;
  enum MHD_Result result =
      refuse(http, connection, is_temporary ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_INTERNAL_SERVER_ERROR,
             tr_status_message(status));
  tr_status_free(status);
  return result;
}

// libmicrohttpd takes one socket. If the name has several addresses, this keeps the first, which is an IPv4 address if
// there is one.
static tr_status_t open_port(const char *address, int *out_socket, int *out_port) {
  tr_port_t port;
  TR_TRY(tr_status_annotate(tr_port_open(address, TR_ZEROS_ARE_IPV4, &port), "cannot listen"));
  *out_socket = port.sockets[0];
  *out_port = port.number;
  port.sockets[0] = port.sockets[--port.count];
  tr_port_close(&port);
  return TR_OK;
}

static tr_status_t start(tr_http_t *http) {
  TR_TRY(load_library(http));
  int listener;
  TR_TRY(open_port(http->options.address, &listener, &http->port));
  const tr_tls_t *tls = http->options.tls;
  tr_tls_files_t texts = tls ? tr_tls_texts(tls) : (tr_tls_files_t){0};
  struct MHD_OptionItem settings[] = {
      {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
      {MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, NULL},
      {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, NULL},
      {tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, (void *)texts.certificate},
      {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)texts.key},
      {MHD_OPTION_HTTPS_MEM_TRUST, 0, (void *)texts.authority},
      {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
      {MHD_OPTION_END, 0, NULL},
  };
  unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC | (tls ? MHD_USE_TLS : 0);
  http->daemon = http->MHD_start_daemon(flags, 0, NULL, NULL, serve, http, MHD_OPTION_ARRAY, settings, MHD_OPTION_END);
  return http->daemon ? TR_OK : tr_error(TR_UNAVAILABLE, "libmicrohttpd did not start");
}

tr_status_t tr_http_start(const tr_http_options_t *options, tr_http_t **out_http) {
  tr_http_t *http = *out_http = TR_NEW(tr_http_t);
  if (!http) return tr_out_of_memory();
  http->options = *options;
  http->is_on_loopback = tr_address_is_loopback(options->address);
  return tr_status_annotate(start(http), "--http %s", options->address);
}

int tr_http_port(const tr_http_t *http) { return http->port; }

void tr_http_destroy(tr_http_t *http) {
  if (http && http->daemon) http->MHD_stop_daemon(http->daemon);
  tr_free(http);
}
