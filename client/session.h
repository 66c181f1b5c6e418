// A session with any master, Tryst's or TensorFlow's. Calls block, and may come from several threads at once.
// Deadlines are monotonic times, or TR_NEVER.
#pragma once

#include "proto/graph.pb-c.h"
#include "rpc/tls.h"
#include "tensor/tensor.h"

typedef struct tr_client_session tr_client_session_t;

// `target` is "HOST:PORT", with or without "grpc://". Nodes are placed softly, and variables are shared with the
// cluster's other sessions. A NULL `tls` means plaintext.
tr_status_t tr_client_open_with_tls(const char *target, const tr_tls_t *tls, const Tensorflow__GraphDef *graph,
                                    int64_t deadline, tr_client_session_t **out_session);
static inline tr_status_t tr_client_open(const char *target, const Tensorflow__GraphDef *graph, int64_t deadline,
                                         tr_client_session_t **out_session) {
  return tr_client_open_with_tls(target, NULL, graph, deadline, out_session);
}

// Ends the session and the steps that run in it. It gives up on a master that does not answer soon.
void tr_client_close(tr_client_session_t *session);

// Closes the session too. No call may be running.
void tr_client_destroy(tr_client_session_t *session);

typedef struct {
  const char *const *items;
  size_t count;
} tr_client_names_t;

// A step that the master has checked and planned. It lasts as long as the session.
typedef struct {
  int64_t handle;
  size_t feed_count;
  size_t fetch_count;
} tr_client_step_t;

tr_status_t tr_client_prepare(tr_client_session_t *session, tr_client_names_t feeds, tr_client_names_t fetches,
                              tr_client_names_t targets, int64_t deadline, tr_client_step_t *out_step);

// The tensors are in the order of the names. `out_fetches` start empty, and the caller releases them in any case.
tr_status_t tr_client_run(tr_client_session_t *session, const tr_client_step_t *step, const tr_tensor_t *feeds,
                          int64_t deadline, tr_tensor_t *out_fetches);
