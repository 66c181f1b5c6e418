#include "base/alloc.h"
#include "base/clock.h"
#include "rpc/incoming.h"

enum { STOP_GRACE_MILLISECONDS = 200 };

// Waits for the next call of one method, or with no registration for one of any unknown method.
typedef struct {
  tr_list_t link;
  tr_listener_t *listener;
  const char *path;
  void *registration;
  tr_handler_fn *handler;
  tr_stream_handler_fn *stream_handler;
  tr_dialog_open_fn *open_dialog;
  const void *method;
  void *service;
  tr_event_t arrived;
  tr_incoming_t incoming;
  grpc_metadata_array headers;
  grpc_call_details details;
} acceptor_t;

struct tr_listener {
  tr_loop_t *loop;
  grpc_server *server;
  int port;
  tr_list_t acceptors;
  size_t started_count;  // Of acceptors, each of which is a user of the loop.
  tr_event_t stop_event;
  tr_mutex_t mutex;  // Guards `has_stopped`.
  tr_condition_t stopped;
  bool has_stopped;
};

static void on_arrival(tr_event_t *event, bool succeeded);

static void await_call(acceptor_t *acceptor) {
  grpc_server *server = acceptor->listener->server;
  grpc_completion_queue *queue = acceptor->listener->loop->queue;
  tr_incoming_t *incoming = &acceptor->incoming;
  *incoming = (tr_incoming_t){.loop = acceptor->listener->loop, .headers = &acceptor->headers};
  acceptor->headers.count = 0;
  if (acceptor->registration) {
    grpc_server_request_registered_call(server, acceptor->registration, &incoming->call, &incoming->deadline,
                                        &acceptor->headers, acceptor->handler ? &incoming->payload : NULL, queue, queue,
                                        tr_event_tag(&acceptor->arrived, on_arrival));
  } else {
    grpc_call_details_init(&acceptor->details);
    grpc_server_request_call(server, &incoming->call, &acceptor->details, &acceptor->headers, queue, queue,
                             tr_event_tag(&acceptor->arrived, on_arrival));
  }
}

static void dispatch(acceptor_t *acceptor) {
  if (acceptor->stream_handler) {
    acceptor->stream_handler(acceptor->service, &acceptor->incoming);
  } else if (acceptor->open_dialog) {
    tr_dialog_t *dialog = tr_dialog_accept(&acceptor->incoming);
    if (dialog) acceptor->open_dialog(acceptor->service, dialog);
  } else if (acceptor->handler) {
    tr_request_t *request = tr_request_accept(&acceptor->incoming);
    if (!request) return;
    request->method = acceptor->method;
    request->service = acceptor->service;
    acceptor->handler(request);
  } else {
    tr_str_t path = tr_str_of_slice(&acceptor->details.method);
    tr_incoming_refuse(&acceptor->incoming,
                       tr_error(TR_UNIMPLEMENTED, "Tryst does not serve %.*s", (int)TR_MIN(path.size, 200), path.data));
    grpc_call_details_destroy(&acceptor->details);
  }
}

static void on_arrival(tr_event_t *event, bool succeeded) {
  acceptor_t *acceptor = TR_CONTAINER_OF(event, acceptor_t, arrived);
  if (!succeeded) {  // The server is stopping.
    tr_loop_remove_user(acceptor->listener->loop);
    return;
  }
  dispatch(acceptor);
  tr_agenda_run();
  await_call(acceptor);
}

static tr_status_t add_acceptor(tr_listener_t *listener, const char *path, acceptor_t fields) {
  acceptor_t *acceptor = tr_alloc(sizeof *acceptor);
  if (!acceptor) return tr_out_of_memory();
  *acceptor = fields;
  acceptor->listener = listener;
  acceptor->path = path;
  grpc_server_register_method_payload_handling payload =
      fields.handler ? GRPC_SRM_PAYLOAD_READ_INITIAL_BYTE_BUFFER : GRPC_SRM_PAYLOAD_NONE;
  if (path) acceptor->registration = grpc_server_register_method(listener->server, path, NULL, payload, 0);
  tr_list_append(&listener->acceptors, &acceptor->link);
  return TR_OK;
}

tr_status_t tr_listener_add_method(tr_listener_t *listener, const char *path, tr_handler_fn *handler,
                                   const void *method, void *service) {
  return add_acceptor(listener, path, (acceptor_t){.handler = handler, .method = method, .service = service});
}

tr_status_t tr_listener_add_stream(tr_listener_t *listener, const char *path, tr_stream_handler_fn *handler,
                                   void *service) {
  return add_acceptor(listener, path, (acceptor_t){.stream_handler = handler, .service = service});
}

tr_status_t tr_listener_add_dialog(tr_listener_t *listener, const char *path, tr_dialog_open_fn *open, void *service) {
  return add_acceptor(listener, path, (acceptor_t){.open_dialog = open, .service = service});
}

static grpc_server *create_server(tr_listener_limits_t limits) {
  grpc_arg settings[TR_MAX_GRPC_SETTINGS + 1];
  size_t count = tr_grpc_settings(limits.silence_timeout, settings);
  grpc_resource_quota *quota = grpc_resource_quota_create("requests");
  if (limits.buffer_size) grpc_resource_quota_resize(quota, limits.buffer_size);
  settings[count++] =
      (grpc_arg){GRPC_ARG_POINTER, GRPC_ARG_RESOURCE_QUOTA, .value.pointer = {quota, grpc_resource_quota_arg_vtable()}};
  grpc_server *server = grpc_server_create(&(grpc_channel_args){count, settings}, NULL);
  grpc_resource_quota_unref(quota);
  return server;
}

tr_status_t tr_listener_create_with_limits(tr_loop_t *loop, const char *address, const tr_tls_t *tls,
                                           tr_listener_limits_t limits, tr_listener_t **out_listener) {
  tr_listener_t *listener = *out_listener = TR_NEW(tr_listener_t);
  if (!listener) return tr_out_of_memory();
  listener->loop = loop;
  tr_list_init(&listener->acceptors);
  listener->server = create_server(limits);
  grpc_server_register_completion_queue(listener->server, loop->queue, NULL);
  grpc_server_credentials *credentials = tr_grpc_server_credentials(tls);
  listener->port = grpc_server_add_http2_port(listener->server, address, credentials);
  grpc_server_credentials_release(credentials);
  tr_status_t status = listener->port > 0
                           ? add_acceptor(listener, NULL, (acceptor_t){0})
                           : tr_error(TR_UNAVAILABLE, "cannot listen on %s: %s", address, tr_grpc_last_cause());
  if (status) {
    tr_listener_stop(listener);
    tr_listener_destroy(listener);
    *out_listener = NULL;
  }
  return status;
}

int tr_listener_port(const tr_listener_t *listener) { return listener->port; }

bool tr_listener_has_service(const tr_listener_t *listener, const char *name) {
  TR_LIST_FOR_EACH (link, &listener->acceptors) {
    const char *path = TR_CONTAINER_OF(link, acceptor_t, link)->path;
    if (path && tr_str_is((tr_str_t){path + 1, strcspn(path + 1, "/")}, name)) return true;
  }
  return false;
}

void tr_listener_start(tr_listener_t *listener) {
  grpc_server_start(listener->server);
  TR_LIST_FOR_EACH (link, &listener->acceptors) {
    tr_loop_add_user(listener->loop);
    listener->started_count++;
    await_call(TR_CONTAINER_OF(link, acceptor_t, link));
  }
}

static void on_stopped(tr_event_t *event, TR_UNUSED bool succeeded) {
  tr_listener_t *listener = TR_CONTAINER_OF(event, tr_listener_t, stop_event);
  tr_lock(&listener->mutex);
  listener->has_stopped = true;
  tr_signal(&listener->stopped);
  tr_unlock(&listener->mutex);
}

// gRPC's graceful shutdown answers CANCELLED to calls that arrive during it, and clients do not retry that. So calls
// are served for as long as their connections are open. Closing those gives UNAVAILABLE.
void tr_listener_stop(tr_listener_t *listener) {
  tr_loop_await_users(listener->loop, listener->started_count,
                      tr_deadline_after(STOP_GRACE_MILLISECONDS, TR_MILLISECOND));
  grpc_server_cancel_all_calls(listener->server);
  grpc_server_shutdown_and_notify(listener->server, listener->loop->queue,
                                  tr_event_tag(&listener->stop_event, on_stopped));
  grpc_server_cancel_all_calls(listener->server);  // For a connection that was made in between.
}

void tr_listener_destroy(tr_listener_t *listener) {
  if (!listener) return;
  tr_lock(&listener->mutex);
  while (!listener->has_stopped) tr_wait(&listener->stopped, &listener->mutex);
  tr_unlock(&listener->mutex);
  grpc_server_destroy(listener->server);
  TR_LIST_FOR_EACH (link, &listener->acceptors) {
    acceptor_t *acceptor = TR_CONTAINER_OF(link, acceptor_t, link);
    grpc_metadata_array_destroy(&acceptor->headers);
    tr_free(acceptor);
  }
  tr_free(listener);
}
