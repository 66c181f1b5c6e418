#include "client/session.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "proto/master.pb-c.h"
#include "rpc/channel.h"
#include "tensor/proto.h"

#define METHOD(name) "/tensorflow.MasterService/" name
#define CLOSE_PATIENCE (2 * TR_SECOND)

struct tr_client_session {
  tr_channel_t *channel;
  tr_arena_t arena;
  char *handle;
  atomic_bool is_open;  // Guards nothing else; it only keeps the session from being closed twice.
};

static tr_status_t create_session(tr_client_session_t *session, const Tensorflow__GraphDef *graph, int64_t deadline) {
  Tensorflow__ConfigProto config = TENSORFLOW__CONFIG_PROTO__INIT;
  config.allow_soft_placement = true;
  Tensorflow__CreateSessionRequest request = TENSORFLOW__CREATE_SESSION_REQUEST__INIT;
  request.graph_def = (Tensorflow__GraphDef *)graph;
  request.config = &config;
  Tensorflow__CreateSessionResponse *response = NULL;
  TR_TRY(tr_channel_call(session->channel, METHOD("CreateSession"), &request, deadline,
                         &tensorflow__create_session_response__descriptor, &session->arena, &response));
  session->handle = response->session_handle;
  session->is_open = true;
  return TR_OK;
}

tr_status_t tr_client_open_with_tls(const char *target, const tr_tls_t *tls, const Tensorflow__GraphDef *graph,
                                    int64_t deadline, tr_client_session_t **out_session) {
  *out_session = NULL;
  tr_client_session_t *session = TR_NEW(tr_client_session_t);
  if (!session) return tr_out_of_memory();
  tr_str_t address = tr_str(target);
  tr_str_consume(&address, "grpc://");
  tr_status_t status = tr_channel_create_with_tls(address.data, tls, &session->channel);
  if (!status) status = create_session(session, graph, deadline);
  if (status) {
    tr_client_destroy(session);
    return status;
  }
  *out_session = session;
  return TR_OK;
}

void tr_client_close(tr_client_session_t *session) {
  if (!session || !atomic_exchange(&session->is_open, false)) return;
  Tensorflow__CloseSessionRequest request = TENSORFLOW__CLOSE_SESSION_REQUEST__INIT;
  request.session_handle = session->handle;
  TR_AUTO_ARENA arena = {0};
  Tensorflow__CloseSessionResponse *response = NULL;
  tr_status_free(tr_channel_call(session->channel, METHOD("CloseSession"), &request, tr_now() + CLOSE_PATIENCE,
                                 &tensorflow__close_session_response__descriptor, &arena, &response));
}

void tr_client_destroy(tr_client_session_t *session) {
  if (!session) return;
  tr_client_close(session);
  tr_channel_destroy(session->channel);
  tr_arena_deinit(&session->arena);
  tr_free(session);
}

tr_status_t tr_client_prepare(tr_client_session_t *session, tr_client_names_t feeds, tr_client_names_t fetches,
                              tr_client_names_t targets, int64_t deadline, tr_client_step_t *out_step) {
  Tensorflow__CallableOptions options = TENSORFLOW__CALLABLE_OPTIONS__INIT;
  options.feed = (char **)feeds.items;
  options.n_feed = feeds.count;
  options.fetch = (char **)fetches.items;
  options.n_fetch = fetches.count;
  options.target = (char **)targets.items;
  options.n_target = targets.count;
  Tensorflow__MakeCallableRequest request = TENSORFLOW__MAKE_CALLABLE_REQUEST__INIT;
  request.session_handle = session->handle;
  request.options = &options;
  TR_AUTO_ARENA arena = {0};
  Tensorflow__MakeCallableResponse *response = NULL;
  TR_TRY(tr_channel_call(session->channel, METHOD("MakeCallable"), &request, deadline,
                         &tensorflow__make_callable_response__descriptor, &arena, &response));
  *out_step = (tr_client_step_t){response->handle, feeds.count, fetches.count};
  return TR_OK;
}

tr_status_t tr_client_run(tr_client_session_t *session, const tr_client_step_t *step, const tr_tensor_t *feeds,
                          int64_t deadline, tr_tensor_t *out_fetches) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__RunCallableRequest request = TENSORFLOW__RUN_CALLABLE_REQUEST__INIT;
  request.session_handle = session->handle;
  request.handle = step->handle;
  request.n_feed = step->feed_count;
  request.feed = TR_ARENA_NEW(&arena, Tensorflow__TensorProto *, step->feed_count + 1);
  if (!request.feed) return tr_out_of_memory();
  for (size_t i = 0; i < step->feed_count; i++) TR_TRY(tr_tensor_to_proto(&feeds[i], &arena, &request.feed[i]));

  Tensorflow__RunCallableResponse *response = NULL;
  TR_TRY(tr_channel_call(session->channel, METHOD("RunCallable"), &request, deadline,
                         &tensorflow__run_callable_response__descriptor, &arena, &response));
  if (response->n_fetch != step->fetch_count) {
    return tr_error(TR_INTERNAL, "the master returned %zu tensors for %zu fetches", response->n_fetch,
                    step->fetch_count);
  }
  for (size_t i = 0; i < step->fetch_count; i++)
    TR_TRY(tr_tensor_from_proto(NULL, response->fetch[i], &out_fetches[i]));
  return TR_OK;
}
