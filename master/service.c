#include "master/service.h"

#include "base/alloc.h"
#include "master/inquiry.h"
#include "master/pending.h"
#include "master/program.h"

static void create_session(tr_master_t *master, tr_request_t *request) {
  uint64_t id = 0;
  tr_status_t status = tr_session_create(master, request, &id);
  tr_handle_text_t handle = tr_handle_format(id);
  Tensorflow__CreateSessionResponse response = TENSORFLOW__CREATE_SESSION_RESPONSE__INIT;
  response.session_handle = handle.text;
  tr_request_reply(request, status, &response);
}

static void extend_session(tr_master_t *master, tr_request_t *request) {
  Tensorflow__ExtendSessionResponse response = TENSORFLOW__EXTEND_SESSION_RESPONSE__INIT;
  tr_request_reply(request, tr_session_extend(master, request, &response.new_graph_version), &response);
}

static void close_session(tr_master_t *master, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_SESSION *session = NULL;
  Tensorflow__CloseSessionRequest *message;
  tr_status_t status = tr_request_unpack(request, &tensorflow__close_session_request__descriptor, &arena, &message);
  if (!status) status = tr_session_find(master, message->session_handle, &session);
  if (!status) tr_session_close(session, tr_error(TR_CANCELLED, "the session has been closed"));
  tr_request_reply(request, status, NULL);
}

// Consumes `status`.
typedef void answer_fn(tr_request_t *request, const tr_inquiry_t *inquiry, tr_status_t status);

// A call that puts one question to several tasks.
typedef struct {
  tr_pending_t pending;
  answer_fn *answer;
} survey_t;

static void survey_done(const tr_inquiry_t *inquiry, tr_status_t status) {
  TR_AUTO_FREE survey_t *survey = inquiry->context;
  tr_request_t *request = tr_pending_end(&survey->pending);
  if (request) {
    survey->answer(request, inquiry, status);
  } else {
    tr_status_free(status);
  }
}

static tr_status_t ask_tasks(tr_master_t *master, tr_request_t *request, const bool *is_asked,
                             const Tryst__V1__TaskRequest *question, answer_fn *answer) {
  survey_t *survey = TR_NEW(survey_t);
  tr_inquiry_t *inquiry = survey ? tr_inquiry_create(master, tr_master_task_count(master), survey_done, survey) : NULL;
  if (!inquiry) {
    tr_free(survey);
    return tr_out_of_memory();
  }
  for (int32_t task = 0; task < tr_master_task_count(master); task++) {
    if (!is_asked || is_asked[task]) tr_inquiry_ask(inquiry, task, question);
  }
  survey->answer = answer;
  tr_pending_begin(&survey->pending, master, request, survey);
  tr_inquiry_close(inquiry);
  return TR_OK;
}

// Within a session every device counts as local.
static void answer_with_devices(tr_request_t *request, const tr_inquiry_t *inquiry, tr_status_t status,
                                bool is_in_session) {
  tr_rope_t response = {0};
  for (const tr_question_t *answer = inquiry->questions; answer < inquiry->questions + inquiry->count; answer++) {
    Tensorflow__DeviceAttributes device = TENSORFLOW__DEVICE_ATTRIBUTES__INIT;
    device.name = (char *)tr_master_task(inquiry->master, answer->task)->device;
    device.device_type = "CPU";
    device.memory_limit = (int64_t)answer->memory_limit;
    device.incarnation = answer->incarnation;
    Tensorflow__ListDevicesResponse part = TENSORFLOW__LIST_DEVICES_RESPONSE__INIT;  // Messages join by concatenation.
    part.local_device = part.remote_device = (Tensorflow__DeviceAttributes *[]){&device};
    *(is_in_session || answer->task == inquiry->master->options.own_task ? &part.n_local_device
                                                                         : &part.n_remote_device) = 1;
    tr_message_pack(&part, &response.own);
  }
  tr_request_respond(request, status, &response);
}

static void answer_for_session(tr_request_t *request, const tr_inquiry_t *inquiry, tr_status_t status) {
  answer_with_devices(request, inquiry, status, true);
}

static void answer_for_cluster(tr_request_t *request, const tr_inquiry_t *inquiry, tr_status_t status) {
  answer_with_devices(request, inquiry, status, false);
}

static tr_status_t try_list_devices(tr_master_t *master, tr_request_t *request) {
  static const Tryst__V1__TaskRequest describe = TRYST__V1__TASK_REQUEST__INIT;
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_SESSION *session = NULL;
  Tensorflow__ListDevicesRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__list_devices_request__descriptor, &arena, &message));
  if (!*message->session_handle) return ask_tasks(master, request, NULL, &describe, answer_for_cluster);
  TR_TRY(tr_session_find(master, message->session_handle, &session));
  return ask_tasks(master, request, session->placement.is_visible, &describe, answer_for_session);
}

static void answer_empty(tr_request_t *request, TR_UNUSED const tr_inquiry_t *inquiry, tr_status_t status) {
  tr_request_reply(request, status, NULL);
}

static tr_status_t try_reset(tr_master_t *master, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__ResetRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__reset_request__descriptor, &arena, &message));
  bool *is_asked = TR_ARENA_NEW(&arena, bool, tr_master_task_count(master));
  if (!is_asked) return tr_out_of_memory();
  TR_TRY(tr_master_filter_tasks(master, message->device_filters, message->n_device_filters, is_asked));
  tr_sessions_close_all(master, tr_error(TR_CANCELLED, "the session has been reset"));
  Tryst__V1__ClearContainers clear = TRYST__V1__CLEAR_CONTAINERS__INIT;
  clear.container = message->container;
  clear.n_container = message->n_container;
  Tryst__V1__TaskRequest question = TRYST__V1__TASK_REQUEST__INIT;
  question.request_case = TRYST__V1__TASK_REQUEST__REQUEST_CLEAR_CONTAINERS;
  question.clear_containers = &clear;
  return ask_tasks(master, request, is_asked, &question, answer_empty);
}

typedef struct {
  tr_program_waiter_t waiter;
  tr_pending_t pending;
  tr_program_t *program;
} callable_call_t;

static void callable_ready(tr_program_waiter_t *waiter, tr_status_t status) {
  TR_AUTO_FREE callable_call_t *call = TR_CONTAINER_OF(waiter, callable_call_t, waiter);
  Tensorflow__MakeCallableResponse response = TENSORFLOW__MAKE_CALLABLE_RESPONSE__INIT;
  response.handle = tr_callable_handle(call->program);
  tr_request_t *request = tr_pending_end(&call->pending);
  if (request) {
    tr_request_reply(request, status, &response);
  } else {
    tr_status_free(status);
    tr_program_drop(call->program);  // Nobody has its handle.
  }
  tr_program_release(&call->program);
}

static tr_names_t names_of(char **items, size_t count) {
  return (tr_names_t){(const char *const *)items, (int32_t)count};
}

static tr_status_t try_make_callable(tr_master_t *master, tr_request_t *request) {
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
  tr_program_spec_t spec = {
      {names_of(options->feed, options->n_feed), names_of(options->fetch, options->n_fetch),
       names_of(options->target, options->n_target), names_of(connections, 2 * options->n_tensor_connection)},
      .keeps_graphs = options->run_options && options->run_options->output_partition_graphs};
  TR_AUTO_PROGRAM *program = NULL;
  TR_TRY(tr_callable_create(session, &spec, options->run_options, &program));
  callable_call_t *call = TR_NEW(callable_call_t);
  if (!call) return tr_out_of_memory();
  *call = (callable_call_t){.waiter.ready = callable_ready, .program = (tr_program_t *)tr_retain(&program->object)};
  tr_pending_begin(&call->pending, master, request, program);
  tr_program_await(program, &call->waiter);
  return TR_OK;
}

static tr_status_t try_release_callable(tr_master_t *master, tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_SESSION *session = NULL;
  TR_AUTO_PROGRAM *program = NULL;
  Tensorflow__ReleaseCallableRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__release_callable_request__descriptor, &arena, &message));
  TR_TRY(tr_session_find(master, message->session_handle, &session));
  tr_status_free(tr_callable_find(session, message->handle, &program));  // Releasing twice is no error.
  if (program) tr_program_drop(program);
  tr_request_reply(request, TR_OK, NULL);
  return TR_OK;
}

typedef struct {
  const char *path;
  void (*serve)(tr_master_t *master, tr_request_t *request);
  tr_status_t (*try_serve)(tr_master_t *master, tr_request_t *request);  // Has not answered if it fails.
  bool may_take_long;
} method_t;

static void serve(tr_work_t *work) {
  tr_request_t *request = TR_CONTAINER_OF(work, tr_request_t, work);
  const method_t *method = request->method;
  tr_status_t status = tr_cancel_reason(&request->cancel);  // It may have waited for a stream.
  if (!status && method->serve) {
    method->serve(request->service, request);
    return;
  }
  if (!status) status = method->try_serve(request->service, request);
  if (status) tr_request_reply(request, status, NULL);
}

static void dispatch(tr_request_t *request) {
  enum { MAX_SIZE_FOR_NETWORK_THREAD = 4 << 20 };
  const method_t *method = request->method;
  const tr_master_t *master = request->service;
  request->work.run = serve;
  size_t limit = (size_t)master->options.limits.max_request_size;
  if (request->body.remaining > limit) {
    tr_request_reply(
        request,
        tr_error(TR_RESOURCE_EXHAUSTED, "a request of %zu bytes is over the limit of %zu (--max-request-size)",
                 request->body.remaining, limit),
        NULL);
  } else if (method->may_take_long || request->body.remaining > MAX_SIZE_FOR_NETWORK_THREAD) {
    tr_streams_submit(master->options.device->blocking_streams, &request->work);
  } else {
    serve(&request->work);
  }
}

#define PATH(name) "/tensorflow.MasterService/" name

tr_status_t tr_master_add_service(tr_master_t *master, tr_listener_t *listener) {
  static const method_t methods[] = {
      {PATH("CreateSession"), .serve = create_session, .may_take_long = true},
      {PATH("ExtendSession"), .serve = extend_session, .may_take_long = true},
      {PATH("CloseSession"), .serve = close_session},
      {PATH("RunStep"), .serve = tr_serve_run_step},
      {PATH("PartialRunSetup"), .serve = tr_serve_partial_run_setup},
      {PATH("MakeCallable"), .try_serve = try_make_callable},
      {PATH("RunCallable"), .serve = tr_serve_run_callable},
      {PATH("ReleaseCallable"), .try_serve = try_release_callable},
      {PATH("ListDevices"), .try_serve = try_list_devices},
      {PATH("Reset"), .try_serve = try_reset},
  };
  for (const method_t *method = methods; method < methods + TR_COUNT_OF(methods); method++) {
    TR_TRY(tr_listener_add_method(listener, method->path, dispatch, method, master));
  }
  return TR_OK;
}
