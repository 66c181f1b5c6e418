// A client's session: its graph, placed on the cluster, and the programs made of it. Counted.
#pragma once

#include "graph/place.h"
#include "graph/prune.h"
#include "master/state.h"
#include "proto/master.pb-c.h"

typedef struct {
  tr_object_t object;
  tr_entry_t entry;
  tr_master_t *master;
  const Tensorflow__ConfigProto *config;  // These two live in the arena, and never change.
  tr_placement_t placement;

  tr_mutex_t graph_mutex;  // Guards these five. It is held for long, and so only on the blocking streams.
  tr_arena_t arena;
  tr_library_t library;
  tr_graph_t graph;
  tr_index_t names;
  int64_t version;

  // Guarded by the master's mutex.
  bool is_closed;
  tr_table_t programs;   // By signature. It owns them.
  tr_table_t callables;  // By handle. It owns them.
  int64_t next_callable;
  tr_list_t steps;
  int32_t turn_count;   // The calls that wait for its steps.
  int32_t idle_sweeps;  // Since it was last used.
  enum { TR_TASK_UNUSED, TR_TASK_ASKED, TR_TASK_JOINED } * task_states;
} tr_session_t;

// Sessions and partial runs are known to clients by their ids in hexadecimal.
typedef struct {
  char text[sizeof(uint64_t) * 2 + 1];
} tr_handle_text_t;

tr_handle_text_t tr_handle_format(uint64_t id);
bool tr_handle_parse(const char *text, uint64_t *out_id);

// These two take the request of the call, and may take long.
tr_status_t tr_session_create(tr_master_t *master, const tr_request_t *request, uint64_t *out_id);
tr_status_t tr_session_extend(tr_master_t *master, const tr_request_t *request, int64_t *out_version);

// Gives a new reference. ABORTED for an unknown handle, which tells clients to make a new session.
tr_status_t tr_session_find(tr_master_t *master, const char *handle, tr_session_t **out_session);

static inline void tr_session_release(tr_session_t **session) { tr_release((tr_object_t *)*session); }
#define TR_AUTO_SESSION TR_CLEANUP(tr_session_release) tr_session_t

// These consume `reason`, with which the running steps end.
void tr_session_close(tr_session_t *session, tr_status_t reason);
void tr_sessions_close_all(tr_master_t *master, tr_status_t reason);

// Sets a flag for each task: whether it matches one of the filters, or is the master's own. No filters match all.
tr_status_t tr_master_filter_tasks(const tr_master_t *master, char *const *filters, size_t count, bool *out_is_visible);
