// The part of a task that runs partitions for masters and for eager contexts. Thread-safe.
//
// The worker only puts its modules together. Each module owns its state and its lock, registers its own packets, and
// uses only those that are listed before it:
//
//   activity         counts the work in progress, so that stopping can wait for it
//   env              the resources and the services that all sessions of the task share
//   session          one session: its cluster, resources, functions and settings
//   partition        one compiled partition of a session
//   partition_table  the partitions that masters have registered
//   run              one run of a partition, whether its edges are pushed or pulled
//   pushed_step      the steps that Tryst masters start over the link
//   direct_run       runs, sends and receives for callers in this process
//   requests         a Tryst master's requests to register, release, close and clear
//   expiry           the timer that ends what no master claims any more
//
// worker/tf_compat/ builds TensorFlow's WorkerService on the same modules.
#pragma once

#include "worker/options.h"
#include "worker/packets.h"
#include "worker/session.h"

typedef struct tr_worker tr_worker_t;

// No link may be open yet. Even if this fails, `*out_worker` may be set, and is then the caller's to stop and destroy.
tr_status_t tr_worker_create(const tr_worker_options_t *options, tr_worker_t **out_worker);

// The incarnation of this task's device. It changes with each start of the process.
uint64_t tr_worker_incarnation(const tr_worker_t *worker);

// Opens a session that lasts until tr_worker_session_close, and borrows nothing of the spec. Fails with ALREADY_EXISTS
// if the id is taken.
tr_status_t tr_worker_session_open(tr_worker_t *worker, const tr_worker_session_spec_t *spec,
                                   tr_worker_session_t **out_session);

// Cleans up a step's pull table. That ends its direct runs and the pulls from it with ABORTED, and drops its tensors.
// The id may then be used again.
void tr_worker_clean_up_step(tr_worker_t *worker, uint64_t step_id);

// Adds what the steps are waiting for, and the metrics of steps, collectives and the global rendezvous.
void tr_worker_report(tr_worker_t *worker, tr_report_t *report);

// Fails all steps, refuses new work, and waits for the kernels and the requests that are running.
void tr_worker_stop(tr_worker_t *worker);

// The worker must be stopped, its device's timers must have ended, and no packet may arrive any more.
void tr_worker_destroy(tr_worker_t *worker);
