#include "server/health.h"

#include <stdio.h>

#include "base/alloc.h"
#include "proto/health.pb-c.h"
#include "rpc/grpc/async_client.h"
#include "rpc/grpc/server_stream.h"

#define STATE(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

typedef struct {
  tr_object_t object;
  tr_list_t link;
  tr_health_t *health;
  tr_server_stream_t *server_stream;  // Valid until it is closed.
  bool is_known;
} watcher_t;

bool tr_health_is_serving(tr_health_t *health) {
  tr_lock(&health->mutex);
  bool is_serving = health->is_serving;
  tr_unlock(&health->mutex);
  return is_serving;
}

tr_status_t tr_health_check(tr_health_t *health) {
  tr_lock(&health->mutex);
  tr_status_t status = !health->is_serving     ? tr_error(TR_UNAVAILABLE, "the server is stopping")
                       : *health->accept_error ? tr_error(TR_UNAVAILABLE, TR_ACCEPT_ERROR_FORMAT, health->accept_error)
                                               : TR_OK;
  tr_unlock(&health->mutex);
  return status;
}

static Grpc__Health__V1__HealthCheckResponse response_locked(const tr_health_t *health, bool is_known) {
  bool is_serving = health->is_serving && !*health->accept_error;
  Grpc__Health__V1__HealthCheckResponse response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
  response.status = !is_known ? STATE(SERVICE_UNKNOWN) : is_serving ? STATE(SERVING) : STATE(NOT_SERVING);
  return response;
}

// NOT_FOUND for a service that is not there.
static tr_status_t read_request(const tr_health_t *health, tr_reader_t bytes) {
  TR_AUTO_ARENA arena = {0};
  Grpc__Health__V1__HealthCheckRequest *request;
  TR_TRY(tr_message_read(&grpc__health__v1__health_check_request__descriptor, bytes, &arena, &request));
  if (!*request->service || tr_listener_has_service(health->listener, request->service)) return TR_OK;
  return tr_error(TR_NOT_FOUND, "there is no service '%.200s' here", request->service);
}

static void check(tr_request_t *request) {
  tr_health_t *health = request->service;
  tr_lock(&health->mutex);
  Grpc__Health__V1__HealthCheckResponse response = response_locked(health, true);
  tr_unlock(&health->mutex);
  tr_request_reply(request, read_request(health, request->body), &response);
}

static void notify_locked(watcher_t *watcher, bool is_known) {
  Grpc__Health__V1__HealthCheckResponse response = response_locked(watcher->health, is_known);
  tr_server_stream_write_message(watcher->server_stream, &response);
  if (!watcher->health->is_serving)
    tr_server_stream_finish(watcher->server_stream, tr_error(TR_UNAVAILABLE, "the server is stopping"));
}

static void on_request(tr_object_t *owner, const tr_reader_t *message) {
  watcher_t *watcher = (watcher_t *)owner;
  tr_status_t status = message ? read_request(watcher->health, *message) : tr_invalid("the request is missing");
  if (status && tr_status_code(status) != TR_NOT_FOUND) {
    tr_server_stream_finish(watcher->server_stream, status);
    return;
  }
  tr_lock(&watcher->health->mutex);
  watcher->is_known = !status;
  tr_list_append(&watcher->health->watchers, &watcher->link);
  notify_locked(watcher, watcher->is_known);
  tr_unlock(&watcher->health->mutex);
  tr_status_free(status);
}

static void on_closed(tr_object_t *owner) {
  watcher_t *watcher = (watcher_t *)owner;
  tr_lock(&watcher->health->mutex);
  tr_list_unlink(&watcher->link);
  tr_unlock(&watcher->health->mutex);
}

static void destroy(tr_object_t *object) { tr_free(object); }

static void watch(void *service, tr_server_stream_t *server_stream) {
  static const tr_class_t type = {"health watcher", destroy};
  static const tr_server_stream_handler_t handler = {.received = on_request, .closed = on_closed};
  watcher_t *watcher = tr_alloc(sizeof *watcher);
  if (!watcher) {
    tr_server_stream_finish(server_stream, tr_out_of_memory());
    return;
  }
  *watcher = (watcher_t){.health = service, .server_stream = server_stream};
  tr_object_init(&watcher->object, &type);
  tr_server_stream_begin(server_stream, &handler, &watcher->object);
  tr_server_stream_read(server_stream);
  tr_release(&watcher->object);
}

tr_status_t tr_health_add_service(tr_health_t *health, tr_listener_t *listener) {
  health->listener = listener;
  health->is_serving = true;
  tr_list_init(&health->watchers);
  TR_TRY(tr_listener_add_method(listener, "/grpc.health.v1.Health/Check", check, NULL, health));
  return tr_listener_add_server_stream(listener, "/grpc.health.v1.Health/Watch", watch, health);
}

void tr_health_set_accept_error(tr_health_t *health, tr_status_t accept_error) {
  tr_lock(&health->mutex);
  snprintf(health->accept_error, sizeof health->accept_error, "%s",
           accept_error ? tr_status_message(accept_error) : "");
  TR_LIST_FOR_EACH (link, &health->watchers) {
    watcher_t *watcher = TR_CONTAINER_OF(link, watcher_t, link);
    if (watcher->is_known) notify_locked(watcher, true);
  }
  tr_unlock(&health->mutex);
}

void tr_health_stop(tr_health_t *health) {
  tr_lock(&health->mutex);
  health->is_serving = false;
  for (tr_list_t *link; health->listener && (link = tr_list_pop(&health->watchers));)
    notify_locked(TR_CONTAINER_OF(link, watcher_t, link), true);
  tr_unlock(&health->mutex);
}
