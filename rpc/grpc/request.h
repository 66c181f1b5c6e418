// One unary call that a server has received.
#pragma once

#include "base/cancel.h"
#include "base/rope.h"
#include "base/timer.h"
#include "base/work.h"
#include "proto/message.h"

// A request stays valid until it is answered. That must happen exactly once, on any thread, even after a cancellation.
typedef struct {
  tr_reader_t body;
  int64_t deadline;    // Monotonic, or TR_NEVER.
  tr_cancel_t cancel;  // Fires if the client gives up or goes away. Unwatch before answering.
  tr_work_t work;      // Free for the handler's use.
  const void *method;  // As given to tr_listener_add_method.
  void *service;       // As given to tr_listener_add_method.
} tr_request_t;

// The message lives in `arena`.
tr_status_t tr_request_unpack(const tr_request_t *request, const ProtobufCMessageDescriptor *type, tr_arena_t *arena,
                              void *out_message);

// Returns a time shortly before `deadline`. A client stops listening at its deadline and then reports only that it has
// passed, so an error that says what was awaited must go out earlier.
int64_t tr_answer_time(int64_t deadline);

tr_status_t tr_deadline_error(tr_str_t awaited);

// For a handler that cannot be interrupted. If it has not answered by tr_answer_time, tr_deadline_error is sent in its
// place and `cancel` fires. The handler must still answer, though that has no effect. `awaited` is borrowed.
void tr_request_explain_deadline(tr_request_t *request, tr_timers_t *timers, const char *awaited);

// Answers the request. Consumes `status` and the rope, and sends the rope only if the status is OK.
void tr_request_respond(tr_request_t *request, tr_status_t status, tr_rope_t *response);

// Answers the request. Consumes `status`, and sends the protobuf-c message only if the status is OK.
void tr_request_reply(tr_request_t *request, tr_status_t status, const void *response_message);

// Consumes `status`. Replaces the bytes of its message that are not UTF-8, since a client's protobuf would refuse them.
tr_status_t tr_status_make_printable(tr_status_t status);
