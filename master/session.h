// A client's session: its graph, placed on the cluster, and the programs made of it. Counted.
#pragma once

#include "graph/passes/place.h"
#include "graph/passes/prune.h"
#include "master/state.h"
#include "proto/master.pb-c.h"

enum { TR_JOB_ID_SIZE = 13 };

// How far a task takes part in a session.
typedef struct {
  enum { TR_TASK_UNUSED, TR_TASK_ASKED, TR_TASK_JOINED } state;
  bool is_stock;
  bool is_lost;  // Its link has broken since the session was last claimed there.
} tr_attendance_t;

typedef struct tr_session {
  tr_object_t object;
  tr_entry_t entry;
  tr_master_t *master;
  const Tensorflow__ConfigProto *config;  // These five never change.
  Tensorflow__VersionDef *versions;       // Of its first graph, or NULL.
  tr_cluster_view_t roster;
  tr_cluster_t propagated_cluster;
  tr_placement_t placement;
  bool is_held;              // By this process, which alone closes it: it neither expires nor ends with a Reset.
  uint64_t resources_of;     // As in RegisterPartition. Its holder sets it before it makes a program.
  char job[TR_JOB_ID_SIZE];  // Likewise.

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
  int32_t turn_count;           // The calls that wait for its steps.
  int32_t idle_sweeps;          // Since it was last used.
  tr_attendance_t *attendance;  // By position in the roster.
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

// As tr_session_create, for this process's own use. Gives a new reference to a held session.
tr_status_t tr_session_open(tr_master_t *master, const Tensorflow__CreateSessionRequest *message,
                            tr_session_t **out_session);
tr_status_t tr_session_open_with_id(tr_master_t *master, const Tensorflow__CreateSessionRequest *message, uint64_t id,
                                    tr_session_t **out_session);

// For the holder of a session that has no program yet: adds the nodes of `def`, which it copies.
tr_status_t tr_session_add_nodes(tr_session_t *session, const Tensorflow__GraphDef *def);

// Makes a graph of what the signature needs, in the guarded `arena`. The session's graph must not be growing.
tr_status_t tr_session_extract(const tr_session_t *session, const tr_signature_t *signature, tr_arena_t *arena,
                               tr_graph_t *out_graph);

// Tells an isolated session's tasks that it is ending, as closing it does too. See TR_PACKET_LEAVE.
void tr_session_leave_exchanges(tr_session_t *session);

// Tells the session's tasks to drop the one with this id, which may be left from a master that has died.
void tr_session_evict(const tr_session_t *session, uint64_t id);

// Gives a new reference. ABORTED for an unknown handle, which tells clients to make a new session.
tr_status_t tr_session_find(tr_master_t *master, const char *handle, tr_session_t **out_session);

static inline void tr_session_release(tr_session_t **session) { tr_release((tr_object_t *)*session); }
#define TR_AUTO_SESSION TR_CLEANUP(tr_session_release) tr_session_t

// These consume `reason`, with which the running steps end. The second spares held sessions.
void tr_session_close(tr_session_t *session, tr_status_t reason);
void tr_sessions_close_all(tr_master_t *master, tr_status_t reason);

const tr_placement_t *tr_session_placement(const tr_session_t *session);

// Returns the session's whole graph. It must not be growing while the caller reads it.
const tr_graph_t *tr_session_graph(const tr_session_t *session);

// Returns the id of the node with this name, or -1. The session's graph must not be growing.
int32_t tr_session_find_node(const tr_session_t *session, tr_str_t name);
