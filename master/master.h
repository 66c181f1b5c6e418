// Serves TensorFlow's MasterService: keeps sessions, prepares their graphs, and drives steps on the tasks.
// Thread-safe.
#pragma once

#include "device/device.h"
#include "graph/cluster.h"
#include "graph/op.h"
#include "proto/master.pb-c.h"
#include "rpc/link/links.h"

typedef struct tr_master tr_master_t;
typedef struct tr_session tr_session_t;
typedef struct tr_prepared_graph tr_prepared_graph_t;
typedef struct tr_prepared_graph_spec tr_prepared_graph_spec_t;
typedef struct tr_step tr_step_t;

// Zeros give the defaults.
typedef struct {
  int64_t session_timeout;  // How long a session may go unused.
  int64_t max_sessions;
  int64_t max_steps;  // In flight, over all sessions.
  int64_t max_request_size;
} tr_master_limits_t;

// All that this points to outlives the master.
typedef struct {
  const char *cluster_spec;
  const tr_cluster_t *cluster;
  int32_t own_task;  // A position in the cluster, or -1 for a master without a device.
  const tr_ops_t *ops;
  tr_device_t *device;  // For its memory, its timers and its blocking streams.
  tr_links_t *links;
  tr_master_limits_t limits;
  uint64_t incarnation;  // Of its own task's device.
  const tr_env_t *env;
  tr_memory_t *memory;                 // For feeds, fetches and requests to tasks.
  void (*trim_memory)(void *context);  // Optional. Called when a session has been freed, on any thread.
  void *trim_context;
} tr_master_options_t;

// Adds the service's methods to the listener.
tr_status_t tr_master_create(const tr_master_options_t *options, tr_listener_t *listener, tr_master_t **out_master);

// Returns the limits, with the defaults filled in.
tr_master_limits_t tr_master_limits(const tr_master_t *master);

// Returns NULL if the master is no task of the cluster.
const tr_task_t *tr_master_own_task(const tr_master_t *master);

// Zeros give the defaults.
typedef struct {
  uint64_t id;            // Default: a random one.
  uint64_t resources_of;  // The id of another session, whose resources this one uses on the tasks.
  const char *job;        // The id of the job that the session runs. It is copied.
} tr_session_options_t;

// Opens a session for this process's own use, and gives a new reference. Such a session does not expire, and neither
// Reset nor tr_master_stop closes it. This may take long.
tr_status_t tr_master_open_session(tr_master_t *master, const Tensorflow__CreateSessionRequest *request,
                                   tr_session_options_t options, tr_session_t **out_session);

// Consumes `reason`, with which the session's running steps fail. Closing a closed session does nothing.
void tr_master_close_session(tr_master_t *master, tr_session_t *session, tr_status_t reason);

// Finds the prepared graph in the session's cache, or starts to prepare it. Release `*out_prepared` whatever the
// result.
tr_status_t tr_master_prepare_graph(tr_master_t *master, tr_session_t *session, const tr_prepared_graph_spec_t *spec,
                                    tr_prepared_graph_t **out_prepared);

// Creates a step for tr_step_run. The graph need not be ready yet. Release `*out_step` whatever the result.
tr_status_t tr_master_create_step(tr_master_t *master, tr_prepared_graph_t *prepared, tr_step_t **out_step);

// Lists its live steps, and counts those that have ended.
void tr_master_report(tr_master_t *master, tr_report_t *report);

// From now on it traces a step for the timeline this often, even if nobody looks.
void tr_master_sample_every(tr_master_t *master, int64_t period);

// Has the next step traced, and waits a moment for it if steps are coming quickly. Gives the last step that was traced,
// or NULL, in `arena`.
tr_status_t tr_master_timeline(tr_master_t *master, tr_arena_t *arena, Tryst__V1__Timeline **out_timeline);

// Ends all sessions with UNAVAILABLE, and refuses new ones.
void tr_master_stop(tr_master_t *master);

// Once it is stopped, its links are closed, its calls are answered and the device is drained.
void tr_master_destroy(tr_master_t *master);
