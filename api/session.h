// A session on a master, which may be Tryst's or TensorFlow's.
#pragma once

#include <stdatomic.h>

#include "api/client.h"
#include "api/graph.h"

#define TR_MASTER_METHOD(name) "/tensorflow.MasterService/" name

struct tryst_session {
  tryst_client_t *client;
  const tryst_graph_t *graph;
  tr_arena_t arena;
  char *handle;         // The master's name for the session.
  atomic_bool is_open;  // It orders no other memory. The master refuses any call that races with the close.

  tr_mutex_t mutex;  // Held during an export. It guards the fields after it.
  int64_t graph_version;
  bool has_export_nodes;
  tr_transfer_mode_t export_mode;  // Of those nodes.
};

// Creates the session on the master, and runs no step. tryst_session_open also runs the model's setup nodes.
tr_status_t tr_session_open_bare(tryst_client_t *client, const tryst_graph_t *graph, tryst_list_t options,
                                 int64_t deadline, tryst_session_t **out_session);
