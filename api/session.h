// Sessions with any master, Tryst's or TensorFlow's, and their steps.
#pragma once

#include <stdatomic.h>

#include "api/client.h"
#include "api/graph.h"
#include "base/rope.h"

#define TR_MASTER_METHOD(name) "/tensorflow.MasterService/" name

struct tryst_session {
  tryst_client_t *client;
  const tryst_graph_t *graph;
  tr_arena_t arena;
  char *handle;
  atomic_bool is_open;  // Guards nothing else; the master refuses what comes after the close.
};

// A callable of the master.
struct tryst_step {
  tryst_session_t *session;
  int64_t handle;
  size_t feed_count;
  size_t fetch_count;
};

// The two halves of a run. The rope may share the feeds' elements. The second leaves no fetch behind if it fails,
// and appends the response's other fields to `out_rest`.
tr_status_t tr_step_write_request(const tryst_step_t *step, tryst_array_t *const *feeds, tr_rope_t *out_request);
tr_status_t tr_step_read_response(const tryst_step_t *step, tr_reader_t response, tryst_array_t **out_fetches,
                                  tr_buf_t *out_rest);

// Consumes `status`, which is the master's, and adds what only the client knows.
tr_status_t tr_session_explain(const tryst_session_t *session, tr_status_t status);
