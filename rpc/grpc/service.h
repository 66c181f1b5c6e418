// Serves a table of unary methods. It limits the size of requests, and keeps long work off the network thread.
#pragma once

#include "base/streams.h"
#include "rpc/grpc/listener.h"

typedef struct {
  const char *path;
  // If this returns OK, it must answer the request, now or later. If it fails, the failure is sent as the answer.
  tr_status_t (*serve)(void *owner, tr_request_t *request);
  bool may_take_long;  // The method runs on a blocking stream. Any method does so for a large request.
  // Optional. Called on the network thread before the request is queued for a blocking stream.
  void (*on_arrival)(void *owner, tr_request_t *request);
} tr_method_t;

// Answers the request and returns OK, so that `serve` can end with this call.
static inline tr_status_t tr_request_succeed(tr_request_t *request, const void *response_message) {
  tr_request_reply(request, TR_OK, response_message);
  return TR_OK;
}

// A service must outlive the listener's calls.
typedef struct {
  void *owner;
  tr_streams_t *blocking_streams;
  int64_t max_request_size;  // Zero for no limit but protobuf's own.
} tr_service_t;

// Call this before the listener starts. The table ends with a zeroed row, and is borrowed.
tr_status_t tr_service_add_methods(tr_service_t *service, tr_listener_t *listener, const tr_method_t *methods);
