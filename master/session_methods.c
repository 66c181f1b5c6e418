// The methods of MasterService that create, extend and close a session.
#include "master/handle.h"
#include "master/service.h"
#include "master/session_internal.h"

static void explain_deadline(void *owner, tr_request_t *request) {
  const tr_master_modules_t *master = owner;
  tr_request_explain_deadline(request, master->options->env->timers, "the master to read, check and place the graph");
}

static tr_status_t create_session(void *owner, tr_request_t *request) {
  const tr_master_modules_t *master = owner;
  TR_AUTO_SESSION *session = NULL;
  TR_TRY(tr_session_create(master->options, request->body, (tr_session_options_t){0}, &session));
  TR_TRY(tr_cancel_reason(&request->cancel));  // A client that has gone would never close the session.
  TR_TRY(tr_session_manager_add(master->sessions, session, false));
  tr_handle_text_t handle = tr_handle_format(tr_session_id(session));
  Tensorflow__CreateSessionResponse response = TENSORFLOW__CREATE_SESSION_RESPONSE__INIT;
  response.session_handle = handle.text;
  return tr_request_succeed(request, &response);
}

static tr_status_t extend_session(void *owner, tr_request_t *request) {
  const tr_master_modules_t *master = owner;
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_SESSION *session = NULL;
  Tensorflow__ExtendSessionRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__extend_session_request__descriptor, &arena, &message));
  TR_TRY(tr_session_manager_find(master->sessions, message->session_handle, &session));
  Tensorflow__ExtendSessionResponse response = TENSORFLOW__EXTEND_SESSION_RESPONSE__INIT;
  TR_TRY(tr_session_extend(session, message, &arena, &response.new_graph_version));
  return tr_request_succeed(request, &response);
}

static tr_status_t close_session(void *owner, tr_request_t *request) {
  const tr_master_modules_t *master = owner;
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_SESSION *session = NULL;
  Tensorflow__CloseSessionRequest *message;
  TR_TRY(tr_request_unpack(request, &tensorflow__close_session_request__descriptor, &arena, &message));
  TR_TRY(tr_session_manager_find(master->sessions, message->session_handle, &session));
  tr_session_manager_close(master->sessions, session, tr_error(TR_CANCELLED, "the session has been closed"));
  return tr_request_succeed(request, NULL);
}

tr_status_t tr_master_add_session_methods(tr_service_t *service, tr_listener_t *listener) {
  static const tr_method_t methods[] = {
      {TR_MASTER_SERVICE_PATH("CreateSession"), create_session, .may_take_long = true, .on_arrival = explain_deadline},
      {TR_MASTER_SERVICE_PATH("ExtendSession"), extend_session, .may_take_long = true, .on_arrival = explain_deadline},
      {TR_MASTER_SERVICE_PATH("CloseSession"), .serve = close_session},
      {0},
  };
  return tr_service_add_methods(service, listener, methods);
}
