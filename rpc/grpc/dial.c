#include "rpc/grpc/dial.h"

#include <stdio.h>
#include <stdlib.h>

#include "rpc/grpc/grpc_internals.h"
#include "rpc/grpc/incoming.h"

enum { LOG_SIZE = 8 };

// The last sockets that a channel has tried. It makes one for each address of a name, and more when it reconnects. gRPC
// counts the references and may release its own late, so this is allocated with malloc.
typedef struct tr_socket_log {
  grpc_socket_mutator mutator;
  tr_mutex_t mutex;  // Guards the fields below.
  tr_socket_t sockets[LOG_SIZE];
  size_t count;
  size_t checked_count;  // The number of sockets when the owner last passed its check.
} socket_log_t;

static bool note_socket(int socket, grpc_socket_mutator *mutator) {
  socket_log_t *log = (socket_log_t *)mutator;
  TR_ANNOUNCE_RECEIVED(log);
  tr_lock(&log->mutex);
  log->sockets[log->count++ % LOG_SIZE] = tr_socket_of(socket);
  tr_unlock(&log->mutex);
  TR_ANNOUNCE_SENT(log);
  return true;
}

static int compare_logs(grpc_socket_mutator *first, grpc_socket_mutator *second) {
  return ((uintptr_t)first > (uintptr_t)second) - ((uintptr_t)first < (uintptr_t)second);
}

static void destroy_log(grpc_socket_mutator *mutator) {
  TR_ANNOUNCE_RECEIVED(mutator);
  free(mutator);
}

static socket_log_t *create_log(void) {
  static const tr_grpc_mutator_vtable_t vtable = {note_socket, compare_logs, destroy_log, NULL};
  socket_log_t *log = calloc(1, sizeof *log);
  if (!log) return NULL;
  log->mutator.vtable = &vtable;
  gpr_ref_init(&log->mutator.references, 1);
  TR_ANNOUNCE_SENT(log);
  return log;
}

tr_dial_t tr_dial_open(const tr_dialer_t *dialer, const char *address) {
  const tr_local_server_t *local = tr_dialer_find_local(dialer, address);
  tr_dial_t dial = {
      .time = tr_now(), .is_in_process = local, .users = dialer->users, .sockets = local ? NULL : create_log()};
  grpc_arg settings[TR_MAX_GRPC_SETTINGS];
  grpc_channel_args arguments = {tr_grpc_settings(settings), settings};
  if (local) {
    dial.channel = tr_grpc_connect_in_process(tr_listener_server(local->listener), &arguments);
  } else if (dial.sockets) {
    char target[512];
    snprintf(target, sizeof target, "dns:///%s", address);  // Or a host named "unix" would be taken for a scheme.
    settings[arguments.num_args++] = tr_grpc_mutator_setting(&dial.sockets->mutator);
    grpc_channel_credentials *credentials = tr_grpc_channel_credentials(dialer->tls);
    dial.channel = grpc_channel_create(target, credentials, &arguments);
    grpc_channel_credentials_release(credentials);
  } else {
    dial.channel = grpc_lame_client_channel_create(address, GRPC_STATUS_RESOURCE_EXHAUSTED, "out of memory");
  }
  return dial;
}

void tr_dial_close(tr_dial_t *dial) {
  grpc_channel_destroy(dial->channel);
  if (!dial->sockets) return;
  TR_ANNOUNCE_SENT(dial->sockets);
  if (gpr_unref(&dial->sockets->mutator.references)) destroy_log(&dial->sockets->mutator);
}

tr_socket_t tr_dial_socket(const tr_dial_t *dial) {
  socket_log_t *log = dial->sockets;
  tr_socket_t found = {0};
  if (!log) return found;
  tr_lock(&log->mutex);
  for (size_t age = 1; !found.cookie && age <= TR_MIN(log->count, LOG_SIZE); age++) {
    tr_socket_t socket = log->sockets[(log->count - age) % LOG_SIZE];
    if (tr_socket_is_established(socket)) found = socket;
  }
  tr_unlock(&log->mutex);
  return found;
}

tr_status_t tr_dial_check_owner(const tr_dial_t *dial) {
  socket_log_t *log = dial->sockets;
  if (!dial->users || !log) return TR_OK;
  tr_lock(&log->mutex);
  size_t count = log->count;
  bool is_known = log->checked_count == count;
  tr_unlock(&log->mutex);
  if (is_known) return TR_OK;
  tr_socket_t socket = tr_dial_socket(dial);
  tr_socket_end_t other;
  bool is_remote = tr_socket_other_end(socket, &other) && !tr_socket_end_is_loopback(&other);
  tr_status_t status = is_remote ? TR_OK : tr_users_check(dial->users, socket);
  if (tr_status_code(status) == TR_PERMISSION_DENIED) return tr_status_append(status, "; " TR_USERS_RULE);
  tr_lock(&log->mutex);
  if (!status) log->checked_count = count;
  tr_unlock(&log->mutex);
  return status;
}

grpc_connectivity_state tr_dial_state(const tr_dial_t *dial) {
  return dial->is_in_process ? GRPC_CHANNEL_READY : grpc_channel_check_connectivity_state(dial->channel, false);
}
