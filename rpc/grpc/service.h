// Unary methods that share a limit on requests, and keep long work off the network thread.
#pragma once

#include "base/streams.h"
#include "rpc/grpc/listener.h"

typedef struct {
  const char *path;
  // Answers the request, now or later, unless it fails: the failure is then the answer.
  tr_status_t (*serve)(void *owner, tr_request_t *request);
  bool may_take_long;  // Then it runs on a blocking stream, as any method does for a large request.
  void (*on_arrival)(void *owner, tr_request_t *request);  // Optional: before it waits for that stream.
} tr_method_t;

// For a method that ends by answering.
static inline tr_status_t tr_request_succeed(tr_request_t *request, const void *response_message) {
  tr_request_reply(request, TR_OK, response_message);
  return TR_OK;
}

// It outlives the listener's calls.
typedef struct {
  void *owner;
  tr_streams_t *blocking_streams;
  int64_t max_request_size;  // Zero for no limit but protobuf's own.
} tr_service_t;

// Before the listener's start. The table ends with a zeroed row, and is borrowed.
tr_status_t tr_service_add_methods(tr_service_t *service, tr_listener_t *listener, const tr_method_t *methods);
