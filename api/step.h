// A prepared step, which is a callable on the master. api/step.c runs it and waits, and api/run.c runs it
// asynchronously.
#pragma once

#include "api/session.h"
#include "base/rope.h"

struct tryst_step {
  tryst_session_t *session;
  int64_t handle;  // The master's number for the callable.
  size_t feed_count;
  size_t fetch_count;
  tr_buf_t unfed_inputs;  // A sentence that names the signature's inputs that the step needs and lacks. Usually empty.
};

// Encodes a RunCallableRequest. The rope may share the feeds' elements.
tr_status_t tr_step_write_request(const tryst_step_t *step, tryst_array_t *const *feeds, tr_rope_t *out_request);

// Decodes the fetches of a RunCallableResponse, and appends its other fields to `out_rest`. If this fails, it leaves no
// array in `out_fetches`.
tr_status_t tr_step_read_response(const tryst_step_t *step, tr_reader_t response, tryst_array_t **out_fetches,
                                  tr_buf_t *out_rest);

// Consumes the status of a call to the master, and adds what only the client knows: that the session has been closed,
// or which of the signature's inputs are not fed.
tr_status_t tr_step_explain(const tryst_step_t *step, tr_status_t status);
