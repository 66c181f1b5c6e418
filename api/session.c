#include "api/session.h"

#include "base/alloc.h"
#include "proto/master.pb-c.h"

static const tr_flag_t session_flags[] = {
    {"name", "TEXT", "what logs and the status page call the session", 0},
    {"isolate", NULL, "keep the variables from other sessions", 0},
    {"strict-placement", NULL, "refuse a node whose device does not exist", 0},
    {"log-placement", NULL, "have the master log each node's device", 0},
    {0},
};

static tr_status_t create_on_master(tryst_session_t *session, const tr_arguments_t *arguments, int64_t deadline) {
  Tensorflow__SessionMetadata metadata = TENSORFLOW__SESSION_METADATA__INIT;
  metadata.name = (char *)tr_flag(arguments, "name");
  Tensorflow__ConfigProto__Experimental experimental = TENSORFLOW__CONFIG_PROTO__EXPERIMENTAL__INIT;
  experimental.session_metadata = metadata.name ? &metadata : NULL;
  Tensorflow__ConfigProto config = TENSORFLOW__CONFIG_PROTO__INIT;
  config.experimental = &experimental;
  config.allow_soft_placement = !tr_flag(arguments, "strict-placement");
  config.log_device_placement = tr_flag(arguments, "log-placement") != NULL;
  const tr_model_t *model = &session->graph->model;
  // Restoring a model must not overwrite what other sessions keep under the same names.
  config.isolate_session_state = tr_flag(arguments, "isolate") || model->prefix || model->setup_nodes.count;
  Tensorflow__CreateSessionRequest request = TENSORFLOW__CREATE_SESSION_REQUEST__INIT;
  request.graph_def = model->def;
  request.config = &config;
  Tensorflow__CreateSessionResponse *response = NULL;
  TR_TRY(tr_channel_call(session->client->channel, TR_MASTER_METHOD("CreateSession"), &request, deadline,
                         &tensorflow__create_session_response__descriptor, &session->arena, &response));
  session->handle = response->session_handle;
  session->graph_version = response->graph_version;
  session->is_open = true;
  return TR_OK;
}

tr_status_t tr_session_open_bare(tryst_client_t *client, const tryst_graph_t *graph, tryst_list_t options,
                                 int64_t deadline, tryst_session_t **out_session) {
  *out_session = NULL;
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(session_flags), options, &arguments));
  TR_AUTO(session) *session = TR_NEW(tryst_session_t);
  if (!session) return tr_out_of_memory();
  session->client = client;
  session->graph = graph;
  TR_TRY(create_on_master(session, &arguments, deadline));
  *out_session = TR_TAKE(session);
  return TR_OK;
}

void tryst_session_close(tryst_session_t *session) {
  if (!session || !atomic_exchange(&session->is_open, false)) return;
  Tensorflow__CloseSessionRequest request = TENSORFLOW__CLOSE_SESSION_REQUEST__INIT;
  request.session_handle = session->handle;
  TR_AUTO_ARENA arena = {0};
  Tensorflow__CloseSessionResponse *response = NULL;
  tr_status_free(tr_channel_call(session->client->channel, TR_MASTER_METHOD("CloseSession"), &request,
                                 tr_now() + TR_CLEANUP_TIMEOUT, &tensorflow__close_session_response__descriptor, &arena,
                                 &response));
}

void tryst_session_destroy(tryst_session_t *session) {
  if (!session) return;
  tryst_session_close(session);
  tr_arena_deinit(&session->arena);
  tr_free(session);
}
