#include "rpc/accepted.h"

#include <arpa/inet.h>
#include <grpc/support/alloc.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
  tr_socket_t socket;
  tr_socket_end_t client;
  tr_traffic_t traffic;
  int silent_beats;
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

// gRPC names a call's client as "ipv4:127.0.0.1:5000" or "ipv6:%5B::1%5D:5000". A zone would start with "%25".
static bool is_named(const tr_socket_end_t *client, const char *name) {
  const char *colon = strrchr(name, ':');
  if (!colon || strtol(colon + 1, NULL, 10) != client->port) return false;
  bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&client->host);
  char host[INET6_ADDRSTRLEN];
  inet_ntop(is_ipv4 ? AF_INET : AF_INET6, &client->host.s6_addr32[is_ipv4 ? 3 : 0], host, sizeof host);
  tr_str_t rest = tr_str(name);
  return tr_str_consume(&rest, is_ipv4 ? "ipv4:" : "ipv6:%5B") && tr_str_consume(&rest, host) &&
         tr_str_consume(&rest, is_ipv4 ? ":" : "%");
}

tr_socket_t tr_accepted_find(tr_accepted_t *accepted, grpc_call *call) {
  char *name = grpc_call_get_peer(call);
  tr_socket_t found = {0};
  tr_lock(&accepted->mutex);
  for (size_t i = count_of(accepted); !found.cookie && i--;) {
    if (is_named(&first_of(accepted)[i].client, name)) found = first_of(accepted)[i].socket;
  }
  tr_unlock(&accepted->mutex);
  gpr_free(name);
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

// The names follow one another, each with its zero byte.
static void list_callers(tr_accepted_t *accepted, tr_buf_t *out_names) {
  tr_lock(&accepted->calls_mutex);
  TR_LIST_FOR_EACH (link, &accepted->calls) {
    char *name = grpc_call_get_peer(TR_CONTAINER_OF(link, tr_open_call_t, link)->call);
    tr_buf_append(out_names, name, strlen(name) + 1);
    gpr_free(name);
  }
  tr_unlock(&accepted->calls_mutex);
}

static bool is_among(const tr_socket_end_t *client, const tr_buf_t *names) {
  for (size_t offset = 0; offset < names->size; offset += strlen(names->data + offset) + 1) {
    if (is_named(client, names->data + offset)) return true;
  }
  return false;
}

// A connection that is idle when its time is up is not judged again until it has had traffic, as a new call is. The
// network thread may need the lock, so it is taken for one connection at a time. Only this function removes any.
bool tr_accepted_beat(tr_accepted_t *accepted) {
  TR_AUTO_BUF callers = {0};
  for (size_t i = 0;;) {
    tr_lock(&accepted->mutex);
    connection_t *connection = i < count_of(accepted) ? &first_of(accepted)[i] : NULL;
    if (connection && tr_socket_exists(connection->socket)) {
      tr_traffic_update(&connection->traffic, connection->socket);
      if (tr_traffic_shows_life(&connection->traffic)) {
        connection->silent_beats = 0;
      } else if (connection->silent_beats < TR_BEATS_PER_CLIENT_TIMEOUT &&
                 ++connection->silent_beats == TR_BEATS_PER_CLIENT_TIMEOUT) {
        if (!callers.size) list_callers(accepted, &callers);
        if (connection->traffic.has_backlog || is_among(&connection->client, &callers))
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
