#include "rpc/grpc/accepted.h"

#include <arpa/inet.h>
#include <grpc/support/alloc.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
  tr_socket_t socket;
  tr_socket_end_t client;
  tr_traffic_t traffic;
  int silent_checks;
} connection_t;

void tr_accepted_init(tr_accepted_t *accepted) {
  *accepted = (tr_accepted_t){0};
  tr_list_init(&accepted->calls);
}

void tr_accepted_deinit(tr_accepted_t *accepted) { tr_buf_deinit(&accepted->connections); }

static connection_t *first_of(const tr_accepted_t *accepted) { return (connection_t *)accepted->connections.data; }
static size_t count_of(const tr_accepted_t *accepted) { return accepted->connections.size / sizeof(connection_t); }

bool tr_accepted_add(tr_accepted_t *accepted, tr_socket_t socket) {
  connection_t connection = {.socket = socket};
  if (!tr_socket_other_end(socket, &connection.client)) return !socket.cookie;
  tr_lock(&accepted->mutex);
  tr_buf_append(&accepted->connections, &connection, sizeof connection);
  bool is_added = !accepted->connections.failed;
  accepted->connections.failed = false;
  tr_unlock(&accepted->mutex);
  return is_added;
}

// gRPC names a call's client as "ipv4:127.0.0.1:5000" or "ipv6:%5B::1%5D:5000". A zone would start with "%25". Any
// other name gives port zero, which no connection has.
static tr_socket_end_t client_of(grpc_call *call) {
  char *name = grpc_call_get_peer(call);
  tr_str_t rest = tr_str(name);
  bool is_ipv4 = tr_str_consume(&rest, "ipv4:");
  tr_socket_end_t client = {0};
  if (is_ipv4 || tr_str_consume(&rest, "ipv6:%5B")) {
    char host[INET6_ADDRSTRLEN];
    snprintf(host, sizeof host, "%s%.*s", is_ipv4 ? "::ffff:" : "", (int)strcspn(rest.data, is_ipv4 ? ":" : "%"),
             rest.data);
    if (inet_pton(AF_INET6, host, &client.host) == 1) client.port = (uint16_t)strtol(strrchr(name, ':') + 1, NULL, 10);
  }
  gpr_free(name);
  return client;
}

static int compare_ends(const void *first, const void *second) {
  const tr_socket_end_t *a = first;
  const tr_socket_end_t *b = second;
  return a->port != b->port ? a->port - b->port : memcmp(&a->host, &b->host, sizeof a->host);
}

tr_socket_t tr_accepted_find(tr_accepted_t *accepted, grpc_call *call) {
  tr_socket_end_t client = client_of(call);
  tr_socket_t found = {0};
  tr_lock(&accepted->mutex);
  for (size_t i = count_of(accepted); !found.cookie && i--;) {
    if (compare_ends(&first_of(accepted)[i].client, &client) == 0) found = first_of(accepted)[i].socket;
  }
  tr_unlock(&accepted->mutex);
  return found;
}

void tr_open_call_begin(tr_open_call_t *open, tr_accepted_t *accepted, grpc_call *call) {
  *open = (tr_open_call_t){.accepted = accepted, .call = call};
  tr_lock(&accepted->calls_mutex);
  tr_list_append(&accepted->calls, &open->link);
  tr_unlock(&accepted->calls_mutex);
}

void tr_open_call_end(tr_open_call_t *open) {
  tr_lock(&open->accepted->calls_mutex);
  tr_list_unlink(&open->link);
  tr_unlock(&open->accepted->calls_mutex);
}

// Lists the clients' ends of the connections that have open calls, sorted.
static void list_clients_with_calls(tr_accepted_t *accepted, tr_buf_t *out_ends) {
  tr_lock(&accepted->calls_mutex);
  TR_LIST_FOR_EACH (link, &accepted->calls) {
    tr_socket_end_t client = client_of(TR_CONTAINER_OF(link, tr_open_call_t, link)->call);
    tr_buf_append(out_ends, &client, sizeof client);
  }
  tr_unlock(&accepted->calls_mutex);
  if (out_ends->size)
    qsort(out_ends->data, out_ends->size / sizeof(tr_socket_end_t), sizeof(tr_socket_end_t), compare_ends);
}

static bool is_among(const tr_socket_end_t *client, const tr_buf_t *ends) {
  return ends->size && bsearch(client, ends->data, ends->size / sizeof *client, sizeof *client, compare_ends);
}

// A connection that is idle when its time is up is not judged again until it has had traffic, which any new call
// brings. The network thread may need the lock, so it is taken for one connection at a time. Only this function removes
// connections.
bool tr_accepted_check(tr_accepted_t *accepted) {
  TR_AUTO_BUF clients = {0};
  for (size_t i = 0;;) {
    tr_lock(&accepted->mutex);
    connection_t *connection = i < count_of(accepted) ? &first_of(accepted)[i] : NULL;
    if (connection && tr_socket_exists(connection->socket)) {
      // List the calls before reading the traffic. Otherwise a call that arrived in between would seem to be a silent
      // client's.
      if (connection->silent_checks == TR_CHECKS_PER_CLIENT_TIMEOUT - 1 && !clients.size)
        list_clients_with_calls(accepted, &clients);
      tr_traffic_update(&connection->traffic, connection->socket);
      if (tr_traffic_shows_life(&connection->traffic)) {
        connection->silent_checks = 0;
      } else if (connection->silent_checks < TR_CHECKS_PER_CLIENT_TIMEOUT &&
                 ++connection->silent_checks == TR_CHECKS_PER_CLIENT_TIMEOUT) {
        if (connection->traffic.has_backlog || is_among(&connection->client, &clients))
          tr_socket_shut_down(connection->socket);
      }
      i++;
    } else if (connection) {
      *connection = first_of(accepted)[count_of(accepted) - 1];
      accepted->connections.size -= sizeof *connection;
    }
    tr_unlock(&accepted->mutex);
    if (!connection) return i > 0;
  }
}
