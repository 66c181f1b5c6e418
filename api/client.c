#include "api/client.h"

#include "api/graph.h"
#include "api/wrapped_memory.h"
#include "base/alloc.h"
#include "graph/cluster.h"
#include "rpc/grpc/interrupt.h"
#include "server/server_flags.h"

#define CENTURY (TR_SECOND * 3600 * 24 * 36525)

static const tr_flag_t embedding_flags[] = {
    {"task", "JOB:INDEX", "a task to start whether or not the graph names it", TR_FLAG_REPEATS},
    {0},
};

static tr_dialer_t dialer_of(tryst_client_t *client) {
  return (tr_dialer_t){.tls = client->security.tls, .local_servers = client->embedded.list};
}

tr_status_t tr_client_open_channel(tryst_client_t *client, tr_channel_t **out_channel) {
  tr_dialer_t dialer = dialer_of(client);
  return tr_channel_dial(&dialer, client->address, TR_SERVER_SILENCE_TIMEOUT, out_channel);
}

static tr_status_t connect_to(tryst_client_t *client, tr_str_t target) {
  tr_str_consume(&target, "grpc://");
  TR_TRY(tr_address_split(target, &(tr_str_t){0}, &(int32_t){0}));
  if (!(client->address = tr_arena_strdup(&client->arena, target))) return tr_out_of_memory();
  return tr_client_open_channel(client, &client->channel);
}

tryst_status_t tryst_connect(const char *target, tryst_list_t options, tryst_client_t **out_client) {
  *out_client = NULL;
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(tr_tls_flags), options, &arguments));
  TR_AUTO(client) *client = TR_NEW(tryst_client_t);
  if (!client) return tr_out_of_memory();
  TR_TRY(tr_security_from_flags(&arguments, &client->security, &(tr_server_options_t){0}));
  TR_TRY(connect_to(client, tr_str(target)));
  *out_client = TR_TAKE(client);
  return TR_OK;
}

tryst_status_t tryst_embed(const tryst_graph_t *graph, tryst_list_t options, tryst_client_t **out_client) {
  *out_client = NULL;
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(embedding_flags, tr_server_flags), options, &arguments));
  TR_AUTO(client) *client = TR_NEW(tryst_client_t);
  if (!client) return tr_out_of_memory();
  TR_TRY(tr_arguments_keep(&arguments, &client->arena));
  tr_server_options_t server_options;
  tryst_list_t tasks;
  TR_TRY(tr_server_options_from_flags(&arguments, &server_options));
  // No client can vanish and leave a session behind, and a program may keep a model unused for as long as it likes.
  if (!server_options.limits.session_timeout) server_options.limits.session_timeout = CENTURY;
  TR_TRY(tr_security_from_flags(&arguments, &client->security, &server_options));
  TR_TRY(tr_flag_list(&arguments, "task", &client->arena, &tasks));
  TR_TRY(tr_embedded_start(graph ? graph->model.def : NULL, tasks, server_options, &client->embedded));
  TR_TRY(connect_to(client, tr_str(client->embedded.addresses[0])));
  *out_client = TR_TAKE(client);
  return TR_OK;
}

tr_status_t tr_client_async_client(tryst_client_t *client, tr_async_client_t **out_async_client) {
  tr_dialer_t dialer = dialer_of(client);
  tr_lock(&client->mutex);
  tr_status_t status = client->loop ? TR_OK : tr_event_loop_create(&dialer, &client->loop);
  if (!status && !client->timers) status = tr_timers_create(&client->timers);
  if (!status && !client->async_client)
    status = tr_async_client_create(client->loop, client->timers, TR_SERVER_SILENCE_TIMEOUT, &client->async_client);
  *out_async_client = client->async_client;
  tr_unlock(&client->mutex);
  return status;
}

tr_status_t tr_blame_target(const tryst_client_t *client, tr_status_t status) {
  tr_code_t code = tr_status_code(status);
  if (code == TR_UNIMPLEMENTED && !*tr_status_message(status)) {
    tr_status_free(status);
    return tr_error(code, "the server at %s is not Tryst", client->address);
  }
  if (code != TR_UNAVAILABLE && code != TR_DEADLINE_EXCEEDED) return status;
  return tr_status_annotate(status, "the master at %s", client->address);
}

void tryst_client_destroy(tryst_client_t *client) {
  if (!client) return;
  if (client->async_client) tr_async_client_close(client->async_client);
  tr_event_loop_destroy(client->loop);
  tr_timers_destroy(client->timers);
  tr_async_client_destroy(client->async_client);
  tr_channel_destroy(client->channel);
  tr_embedded_stop(&client->embedded);
  tr_wrapped_memory_sweep();
  tr_security_deinit(&client->security);
  tr_arena_deinit(&client->arena);
  tr_free(client);
}

void tryst_set_interrupt_check(bool (*should_stop)(void *context), void *context) {
  tr_interrupt_set_check(should_stop, context);
}
