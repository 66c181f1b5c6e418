#include "rpc/grpc/async_client.h"

#include <stdio.h>

#include "base/alloc.h"
#include "rpc/grpc/linger.h"

enum { CLOSE_GRACE_MILLISECONDS = 200 };

tr_status_t tr_async_client_create(tr_event_loop_t *loop, tr_timers_t *timers, int64_t silence_timeout,
                                   tr_async_client_t **out_client) {
  tr_async_client_t *client = *out_client = TR_NEW(tr_async_client_t);
  if (!client) return tr_out_of_memory();
  *client = (tr_async_client_t){.loop = loop, .timers = timers, .silence_timeout = silence_timeout};
  tr_list_init(&client->all);
  return TR_OK;
}

static void free_if_unused_locked(tr_async_client_t *client, tr_connection_t *connection) {
  if (connection->is_current || !tr_list_is_empty(&connection->calls)) return;
  tr_list_unlink(&connection->link_in_all);
  tr_dial_close_lingering(client->loop, connection->dial);
  tr_free(connection);
}

static void retire_locked(tr_async_client_t *client, tr_connection_t *connection) {
  if (connection->is_current) tr_table_remove(&client->connections, &connection->entry);
  connection->is_current = false;
  free_if_unused_locked(client, connection);
}

// The calls end later, on the network thread. One whose request is stuck in the socket ends only with the socket.
static void break_locked(tr_async_client_t *client, tr_connection_t *connection, const char *reason) {
  TR_LIST_FOR_EACH (link, &connection->calls)
    grpc_call_cancel_with_status(TR_CONTAINER_OF(link, tr_outgoing_t, link)->call, GRPC_STATUS_UNAVAILABLE, reason,
                                 NULL);
  if (!tr_list_is_empty(&connection->calls)) tr_socket_shut_down(tr_dial_socket(&connection->dial));
  retire_locked(client, connection);
}

// A channel is idle before its first call gets going, and after it has lost its connection.
static bool is_dead_locked(const tr_connection_t *connection) {
  grpc_connectivity_state state = tr_dial_state(&connection->dial);
  bool is_dialling = state != GRPC_CHANNEL_TRANSIENT_FAILURE && !tr_list_is_empty(&connection->calls) &&
                     connection->protocol == TR_PROTOCOL_UNKNOWN;
  return state != GRPC_CHANNEL_READY && !is_dialling;
}

static tr_connection_t *find_locked(tr_async_client_t *client, const char *address) {
  for (tr_entry_t *entry = tr_table_find(&client->connections, tr_str_hash(tr_str(address))); entry;
       entry = tr_table_find_next(entry)) {
    tr_connection_t *connection = TR_CONTAINER_OF(entry, tr_connection_t, entry);
    if (strcmp(connection->address, address) != 0) continue;
    if (!is_dead_locked(connection)) return connection;
    retire_locked(client, connection);
    break;
  }
  return NULL;
}

static tr_connection_t *add_locked(tr_async_client_t *client, const char *address) {
  tr_connection_t *connection = tr_alloc_array(1, sizeof *connection + strlen(address) + 1);
  if (!connection) return NULL;
  memcpy(connection->address, address, strlen(address) + 1);
  connection->dial = tr_dial_open(&client->loop->dialer, address);
  connection->is_current = true;
  tr_list_init(&connection->calls);
  tr_list_append(&client->all, &connection->link_in_all);
  tr_table_insert(&client->connections, &connection->entry, tr_str_hash(tr_str(address)));
  return connection;
}

static void check_liveness(tr_timer_t *timer);

static void schedule_check_locked(tr_async_client_t *client) {
  if (client->timers && !client->is_closed)
    tr_timer_start(client->timers, &client->check_timer,
                   tr_deadline_after(client->silence_timeout / TR_CHECKS_PER_TIMEOUT, 1), check_liveness);
}

// Returns whether the other side should be pinged. While its long answer is arriving, pings cannot be answered, but
// they go on, since they tell it that this side is alive.
static bool watch_locked(tr_async_client_t *client, tr_connection_t *connection) {
  tr_traffic_update(&connection->traffic, tr_dial_socket(&connection->dial));
  if (tr_traffic_shows_life(&connection->traffic)) connection->silent_checks = 0;
  if (++connection->silent_checks <= TR_CHECKS_PER_TIMEOUT) {
    return ++connection->unanswered_checks > 1 && connection->is_current &&
           (!connection->ping_count || connection->traffic.has_received);
  }
  char reason[64];
  snprintf(reason, sizeof reason, TR_SILENCE_FORMAT, (double)client->silence_timeout / TR_SECOND);
  break_locked(client, connection, reason);
  return false;
}

static void check_liveness(tr_timer_t *timer) {
  tr_async_client_t *client = TR_CONTAINER_OF(timer, tr_async_client_t, check_timer);
  TR_AUTO_BUF quiet = {0};
  tr_lock(&client->mutex);
  TR_LIST_FOR_EACH (link, &client->all) {
    tr_connection_t *connection = TR_CONTAINER_OF(link, tr_connection_t, link_in_all);
    if (tr_list_is_empty(&connection->calls)) {
      if (is_dead_locked(connection)) retire_locked(client, connection);
    } else if (!connection->dial.is_in_process && watch_locked(client, connection)) {
      tr_buf_append(&quiet, connection->address, strlen(connection->address) + 1);
    }
  }
  if (client->call_count) schedule_check_locked(client);
  tr_unlock(&client->mutex);
  for (size_t offset = 0; offset < quiet.size; offset += strlen(quiet.data + offset) + 1)
    tr_unary_notify(client, quiet.data + offset, TR_PING_PATH, NULL);
}

static tr_status_t begin_locked(tr_async_client_t *client, const tr_unary_t *unary, tr_outgoing_t *outgoing,
                                bool *out_wants_ping) {
  if (client->is_closed) return tr_error(TR_UNAVAILABLE, "the server is stopping");
  tr_connection_t *connection = find_locked(client, unary->address);
  outgoing->is_ping = strcmp(unary->method, TR_PING_PATH) == 0;
  *out_wants_ping = !connection && client->timers && !outgoing->is_ping;
  if (!connection && !(connection = add_locked(client, unary->address))) return tr_out_of_memory();
  outgoing->connection = connection;
  outgoing->call = grpc_channel_create_call(connection->dial.channel, NULL, GRPC_PROPAGATE_DEFAULTS,
                                            client->loop->queue, grpc_slice_from_static_string(unary->method), NULL,
                                            tr_grpc_deadline(unary->deadline ? unary->deadline : TR_NEVER), NULL);
  if (tr_list_is_empty(&connection->calls)) connection->silent_checks = connection->unanswered_checks = 0;
  connection->ping_count += outgoing->is_ping;
  tr_list_append(&connection->calls, &outgoing->link);
  if (!client->call_count++) schedule_check_locked(client);
  tr_event_loop_add_user(client->loop);
  return TR_OK;
}

tr_status_t tr_async_client_begin(tr_async_client_t *client, const tr_unary_t *unary, size_t request_size,
                                  tr_outgoing_t *outgoing, bool *out_wants_ping) {
  tr_lock(&client->mutex);
  tr_status_t status = begin_locked(client, unary, outgoing, out_wants_ping);
  if (!status) outgoing->connection->bytes_sent += request_size;
  tr_unlock(&client->mutex);
  return status;
}

void tr_async_client_end(tr_async_client_t *client, tr_outgoing_t *outgoing, tr_code_t code, size_t response_size) {
  tr_connection_t *connection = outgoing->connection;
  bool is_answer = tr_is_answer(code);
  tr_lock(&client->mutex);
  if (is_answer) connection->silent_checks = connection->unanswered_checks = 0;
  if (is_answer && outgoing->is_ping)
    connection->protocol = code == TR_CODE_OK ? TR_PROTOCOL_LINK : TR_PROTOCOL_TENSORFLOW;
  connection->ping_count -= outgoing->is_ping;
  connection->bytes_received += response_size;
  tr_list_unlink(&outgoing->link);
  free_if_unused_locked(client, connection);
  if (!--client->call_count) tr_broadcast(&client->idle);
  tr_unlock(&client->mutex);
}

tr_protocol_t tr_async_client_protocol(tr_async_client_t *client, const char *address) {
  tr_lock(&client->mutex);
  const tr_connection_t *connection = find_locked(client, address);
  tr_protocol_t protocol = connection ? connection->protocol : TR_PROTOCOL_UNKNOWN;
  tr_unlock(&client->mutex);
  return protocol;
}

void tr_async_client_report(tr_async_client_t *client, tr_report_t *report) {
  tr_lock(&client->mutex);
  TR_LIST_FOR_EACH (link, &client->all) {
    const tr_connection_t *connection = TR_CONTAINER_OF(link, tr_connection_t, link_in_all);
    if (connection->is_current && connection->protocol == TR_PROTOCOL_TENSORFLOW && !is_dead_locked(connection)) {
      tr_report_peer(report, (Tryst__V1__Peer){.address = (char *)connection->address,
                                               .protocol = "tensorflow",
                                               .sent_bytes = connection->bytes_sent,
                                               .received_bytes = connection->bytes_received});
    }
  }
  tr_unlock(&client->mutex);
}

void tr_async_client_close(tr_async_client_t *client) {
  int64_t deadline = tr_deadline_after(CLOSE_GRACE_MILLISECONDS, TR_MILLISECOND);
  tr_lock(&client->mutex);
  while (client->call_count && tr_now() < deadline) tr_wait_until(&client->idle, &client->mutex, deadline);
  client->is_closed = true;
  TR_LIST_FOR_EACH (link, &client->all)
    break_locked(client, TR_CONTAINER_OF(link, tr_connection_t, link_in_all), "the calling server is stopping");
  tr_unlock(&client->mutex);
  if (client->timers) tr_timer_stop(client->timers, &client->check_timer);
}

void tr_async_client_destroy(tr_async_client_t *client) {
  if (!client) return;
  tr_table_deinit(&client->connections);
  tr_free(client);
}
