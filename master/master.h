// Serves TensorFlow's MasterService: keeps sessions, prepares their graphs, and drives steps on the tasks.
// Thread-safe.
#pragma once

#include "device/device.h"
#include "graph/cluster.h"
#include "graph/op.h"
#include "rpc/link/links.h"

typedef struct tr_master tr_master_t;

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
} tr_master_options_t;

// Adds the service's methods to the listener.
tr_status_t tr_master_create(const tr_master_options_t *options, tr_listener_t *listener, tr_master_t **out_master);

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
