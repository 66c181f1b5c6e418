// A session on the master: its config, its cluster view, and its graph, placed on that cluster. It is counted, and
// thread-safe except where a comment says otherwise. The tasks are told to close it when its last reference goes.
//
// A session knows nothing of its prepared graphs and steps. The session manager (master/session_manager.h) ends those
// when it closes the session.
#pragma once

#include "graph/passes/place.h"
#include "graph/passes/prune.h"
#include "master/cluster_view.h"
#include "monitor/log.h"
#include "proto/master.pb-c.h"

typedef struct tr_session tr_session_t;

// Zeros give the defaults.
typedef struct {
  uint64_t id;            // Default: a random one.
  uint64_t resources_of;  // The id of the eager context whose resources the session uses on the tasks.
  const char *job;        // The id of the job that the session is an attempt of. The session copies it.
} tr_session_options_t;

static inline tr_session_t *tr_session_retain(tr_session_t *session) {
  return (tr_session_t *)tr_retain((tr_object_t *)session);
}
static inline void tr_session_release(tr_session_t **session) { tr_release((tr_object_t *)*session); }
#define TR_AUTO_SESSION TR_CLEANUP(tr_session_release) tr_session_t

// Returns the options with the id filled in, and with an empty `job` in place of NULL.
const tr_session_options_t *tr_session_options(const tr_session_t *session);
static inline uint64_t tr_session_id(const tr_session_t *session) { return tr_session_options(session)->id; }

// Never NULL.
const Tensorflow__ConfigProto *tr_session_config(const tr_session_t *session);
const tr_cluster_view_t *tr_session_view(const tr_session_t *session);
const tr_placement_t *tr_session_placement(const tr_session_t *session);

// Returns the session's whole graph. The graph must not be extended while the caller reads it.
const tr_graph_t *tr_session_graph(const tr_session_t *session);

// Returns the id of the node with this name, or -1. The graph must not be extended meanwhile.
int32_t tr_session_find_node(const tr_session_t *session, tr_str_t name);

// Makes a graph of the nodes that the signature needs, in the guarded `arena`. The session's graph must not be extended
// meanwhile.
tr_status_t tr_session_extract(const tr_session_t *session, const tr_signature_t *signature, tr_arena_t *arena,
                               tr_graph_t *out_graph);

// Adds copies of all nodes of `def`, or none. It takes no lock, so only the owner of an internal session may call it,
// and only before the session has a prepared graph.
tr_status_t tr_session_add_nodes(tr_session_t *session, const Tensorflow__GraphDef *def);

// If the session is isolated and has resources of its own, tells its tasks that it is about to end. See
// TR_PACKET_LEAVE. Closing the session does this too.
void tr_session_leave_exchanges(tr_session_t *session);

// Whether a prepared graph of the session has found a stock server as this task.
bool tr_session_task_is_stock(const tr_session_t *session, int32_t task);

// Tells the session's visible tasks to close the session with this id, which a master that has died may have left.
void tr_session_evict(const tr_session_t *session, uint64_t id);
