// What the files of the worker share.
#pragma once

#include "base/recent.h"
#include "proto/link.pb-c.h"
#include "rendezvous/global/global_rendezvous.h"
#include "rpc/grpc/service.h"
#include "worker/collective/collectives.h"
#include "worker/partition.h"

struct tr_worker {
  tr_worker_options_t options;
  uint64_t incarnation;
  tr_resources_t *resources;  // For all sessions but isolated ones.
  tr_collectives_t *collectives;
  tr_global_rendezvous_t *global_rendezvous;
  tr_service_t service;
  tr_timer_t sweep_timer;
  tr_work_t sweep;
  atomic_int logs_pulls;   // How many masters want that. It changes under the mutex, and orders nothing.
  tr_outcomes_t outcomes;  // Of steps and keyed runs.

  tr_mutex_t mutex;     // Guards the rest.
  tr_table_t sessions;  // These three own their entries, by id.
  tr_table_t partitions;
  tr_table_t steps;
  tr_table_t depots;  // By step.
  tr_table_t pulls;   // These two are those that use a link: from others, and from this task.
  tr_table_t orders;
  tr_list_t keyed_runs;
  uint64_t next_pull_id;
  tr_recent_t failed_steps;
  tr_recent_t request_ids;
  size_t busy_count;  // Steps and requests in progress.
  tr_condition_t idle;
  bool is_stopping;
};

// Fails once the worker is stopping.
tr_status_t tr_worker_check_running_locked(const tr_worker_t *worker);

// Count work that tr_worker_stop waits for, and fail likewise.
tr_status_t tr_worker_begin_work(tr_worker_t *worker);
tr_status_t tr_worker_begin_work_locked(tr_worker_t *worker);
void tr_worker_end_work(tr_worker_t *worker);

// ABORTED if a request with this id has been seen, unless it is zero.
tr_status_t tr_worker_claim_request_id(tr_worker_t *worker, int64_t id);

// With none, the default one. In any case it empties the global rendezvous, and forgets collective groups.
void tr_worker_clear_containers(tr_worker_t *worker, char *const *containers, size_t count);

// The parts of tr_worker_session_open. Even if it fails, the first may give a reference for the caller to release.
tr_status_t tr_worker_session_create(tr_worker_t *worker, const tr_worker_session_spec_t *spec,
                                     tr_worker_session_t **out_session);
void tr_worker_add_session_locked(tr_worker_session_t *session, uint64_t id);

// Replaces the settings of a session that has no partition yet.
tr_status_t tr_worker_session_configure(tr_worker_session_t *session, const Tensorflow__ConfigProto *config);

// Borrowed, or NULL.
tr_worker_session_t *tr_worker_find_session_locked(tr_worker_t *worker, uint64_t id);
void tr_worker_close_session(tr_worker_t *worker, uint64_t id);

// Gives a new reference to the session that a Tryst master's request names, which it opens if need be. Even if
// this fails, that may be a reference for the caller to release.
tr_status_t tr_worker_join_session(tr_worker_t *worker, tr_peer_t *master, const Tryst__V1__RegisterPartition *request,
                                   tr_worker_session_t **out_session);

// The ABORTED for a session that a master expects here.
tr_status_t tr_worker_missing_session(const tr_worker_t *worker);

// A session whose link has broken expires, unless its master uses or claims it over a new one. So does one whose stock
// master no longer answers.
void tr_worker_sweep_later(tr_worker_t *worker);
void tr_worker_claim_sessions(tr_worker_t *worker, tr_peer_t *master, const Tryst__V1__ClaimSessions *request);

// Makes `master` the session's link. Returns the former one, to be released outside the lock.
tr_peer_t *tr_worker_session_touch_locked(tr_worker_session_t *session, tr_peer_t *master);

// Tells the masters of all sessions whose cluster has a task at `address`.
void tr_worker_report_lost_link(tr_worker_t *worker, const char *address, tr_status_t reason);

// Each handles one kind of packet.
void tr_worker_start_step(tr_worker_t *worker, tr_peer_t *master, const tr_packet_t *packet);
void tr_worker_deliver_tensor(tr_worker_t *worker, tr_packet_t *packet);
void tr_worker_abort_step(tr_worker_t *worker, const tr_packet_t *packet);
void tr_worker_probe_step(tr_worker_t *worker, tr_peer_t *master, const tr_packet_t *packet);

// The parts of tr_worker_report.
void tr_worker_report_steps_locked(tr_worker_t *worker, tr_report_t *report);
void tr_worker_report_keyed_runs_locked(tr_worker_t *worker, tr_report_t *report);

// Fails the steps that `master` started, or with NULL all steps. Borrows `reason`.
void tr_worker_fail_steps(tr_worker_t *worker, const tr_peer_t *master, tr_status_t reason);
