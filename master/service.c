#include "master/service.h"

#include "base/alloc.h"
#include "master/pending_reply.h"
#include "master/prepared_graph.h"

static void explain_deadline(void *owner, tr_request_t *request) {
  const tr_master_t *master = owner;
  tr_request_explain_deadline(request, master->options.device->env->timers,
                              "the master to read, check and place the graph");
}

static tr_status_t create_session(void *master, tr_request_t *request) {
  uint64_t id = 0;
  TR_TRY(tr_session_create(master, request, &id));
  tr_handle_text_t handle = tr_handle_format(id);
  Tensorflow__CreateSessionResponse response = TENSORFLOW__CREATE_SESSION_RESPONSE__INIT;
  response.session_handle = handle.text;
  return tr_request_succeed(request, &response);
}

static tr_status_t extend_session(void *master, tr_request_t *request) {
  Tensorflow__ExtendSessionResponse response = TENSORFLOW__EXTEND_SESSION_RESPONSE__INIT;
  TR_TRY(tr_session_extend(master, request, &response.new_graph_version));
  return tr_request_succeed(request, &response);
}

static tr_status_t close_session(void *master, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_SESSION *session = NULL;
  Tensorflow__CloseSessionRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__close_session_request__descriptor, &arena, &message));
  TR_TRY(tr_session_find(master, message->session_handle, &session));
  tr_session_close(session, tr_error(TR_CANCELLED, "the session has been closed"));
  return tr_request_succeed(request, NULL);
}

typedef struct {
  tr_prepared_graph_waiter_t waiter;
  tr_pending_t pending;
  tr_prepared_graph_t *program;
} callable_call_t;

static void callable_ready(tr_prepared_graph_waiter_t *waiter, tr_status_t status) {
  TR_AUTO_FREE callable_call_t *call = TR_CONTAINER_OF(waiter, callable_call_t, waiter);
  Tensorflow__MakeCallableResponse response = TENSORFLOW__MAKE_CALLABLE_RESPONSE__INIT;
  response.handle = tr_callable_handle(call->program);
  tr_request_t *request = tr_pending_end(&call->pending);
  if (request) {
    tr_request_reply(request, status, &response);
  } else {
    tr_status_free(status);
    tr_prepared_graph_drop(call->program);  // Nobody has its handle.
  }
  tr_prepared_graph_release(&call->program);
}

static tr_names_t names_of(char **items, size_t count) {
  return (tr_names_t){(const char *const *)items, (int32_t)count};
}

static tr_status_t make_callable(void *master, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_SESSION *session = NULL;
  Tensorflow__MakeCallableRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__make_callable_request__descriptor, &arena, &message));
  TR_TRY(tr_master_claim_request_id(master, message->request_id));
  TR_TRY(tr_session_find(master, message->session_handle, &session));
  const Tensorflow__CallableOptions *options = message->options;
  TR_REQUIRE(options, "a callable needs at least one fetch or target");
  char **connections = TR_ARENA_NEW(&arena, char *, 2 * options->n_tensor_connection);
  if (!connections) return tr_out_of_memory();
  for (size_t i = 0; i < options->n_tensor_connection; i++) {
    connections[2 * i] = options->tensor_connection[i]->from_tensor;
    connections[2 * i + 1] = options->tensor_connection[i]->to_tensor;
  }
  tr_prepared_graph_spec_t spec = {
      {names_of(options->feed, options->n_feed), names_of(options->fetch, options->n_fetch),
       names_of(options->target, options->n_target), names_of(connections, 2 * options->n_tensor_connection)},
      .keeps_graphs = options->run_options && options->run_options->output_partition_graphs};
  TR_AUTO_PREPARED_GRAPH *program = NULL;
  TR_TRY(tr_callable_create(session, &spec, options->run_options, &program));
  callable_call_t *call = TR_NEW(callable_call_t);
  if (!call) return tr_out_of_memory();
  *call =
      (callable_call_t){.waiter.ready = callable_ready, .program = (tr_prepared_graph_t *)tr_retain(&program->object)};
  tr_pending_begin(&call->pending, master, request, program);
  tr_prepared_graph_await(program, &call->waiter);
  return TR_OK;
}

static tr_status_t release_callable(void *master, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_SESSION *session = NULL;
  TR_AUTO_PREPARED_GRAPH *program = NULL;
  Tensorflow__ReleaseCallableRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__release_callable_request__descriptor, &arena, &message));
  TR_TRY(tr_session_find(master, message->session_handle, &session));
  tr_status_free(tr_callable_find(session, message->handle, &program));  // Releasing twice is no error.
  if (program) tr_prepared_graph_drop(program);
  return tr_request_succeed(request, NULL);
}

#define PATH(name) "/tensorflow.MasterService/" name

tr_status_t tr_master_add_service(tr_master_t *master, tr_listener_t *listener) {
  static const tr_method_t methods[] = {
      {PATH("CreateSession"), .serve = create_session, .may_take_long = true, .on_arrival = explain_deadline},
      {PATH("ExtendSession"), .serve = extend_session, .may_take_long = true, .on_arrival = explain_deadline},
      {PATH("CloseSession"), .serve = close_session},
      {PATH("RunStep"), .serve = tr_serve_run_step},
      {PATH("PartialRunSetup"), .serve = tr_serve_partial_run_setup},
      {PATH("MakeCallable"), .serve = make_callable},
      {PATH("RunCallable"), .serve = tr_serve_run_callable},
      {PATH("ReleaseCallable"), .serve = release_callable},
      {PATH("ListDevices"), .serve = tr_serve_list_devices},
      {PATH("Reset"), .serve = tr_serve_reset},
      {0},
  };
  master->service =
      (tr_service_t){master, master->options.device->env->blocking_streams, master->options.limits.max_request_size};
  return tr_service_add_methods(&master->service, listener, methods);
}
