// One unary call that a server has received.
#pragma once

#include "base/cancel.h"
#include "base/rope.h"
#include "base/timer.h"
#include "base/work.h"
#include "proto/message.h"

// It stays valid until it is answered, which must happen exactly once, on any thread, even after a cancel.
typedef struct {
  tr_reader_t body;
  int64_t deadline;    // Monotonic, or TR_NEVER.
  tr_cancel_t cancel;  // Fires if the client gives up or goes away. Unwatch before answering.
  tr_work_t work;      // Free for the handler's use.
  const void *method;  // These two are as they were registered.
  void *service;
} tr_request_t;

// The message lives in `arena`.
tr_status_t tr_request_unpack(const tr_request_t *request, const ProtobufCMessageDescriptor *type, tr_arena_t *arena,
                              void *out_message);

// A client stops listening at its deadline, and would report no more than that. So an error that says what was awaited
// goes out at this earlier time.
int64_t tr_answer_time(int64_t deadline);

tr_status_t tr_deadline_error(tr_str_t awaited);

// For a handler that cannot be interrupted. If it has not answered by that time, such an error is sent for it and
// `cancel` fires. It must still answer, to no effect. `awaited` is borrowed.
void tr_request_explain_deadline(tr_request_t *request, tr_timers_t *timers, const char *awaited);

// These consume `status`, and send the response only if it is OK. The first consumes the rope in any case.
void tr_request_respond(tr_request_t *request, tr_status_t status, tr_rope_t *response);
void tr_request_reply(tr_request_t *request, tr_status_t status, const void *response_message);

// Consumes `status`. Replaces what is not UTF-8 in its message, which would make a client's protobuf refuse it.
tr_status_t tr_status_make_printable(tr_status_t status);
