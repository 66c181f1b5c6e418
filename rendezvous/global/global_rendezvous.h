// The rendezvous that outlives steps. A transfer's tensor waits at one task, its *home*, and the send and the receive
// may run on any task. docs/rendezvous.md describes the behaviour. Thread-safe.
//
// The modules of this folder, lowest first:
//   store           queues of tensors by name, within the memory budget
//   transactions    drops a job's tensors unless the job commits them
//   home            the lock around the store and the transactions, and this process's own transfers there
//   remote_waiters  serves other tasks' transfers at this home
//   service         serves tryst.v1.Rendezvous at this home
//   client          makes this task's transfers at other homes
#pragma once

#include "device/device.h"
#include "graph/cluster.h"
#include "monitor/report.h"
#include "rendezvous/global/transfer.h"
#include "rpc/link/links.h"

typedef struct tr_global_rendezvous tr_global_rendezvous_t;

// Borrows the pointers. No link may be open yet.
tr_status_t tr_global_rendezvous_create(tr_device_t *device, tr_links_t *links,
                                        tr_global_rendezvous_t **out_rendezvous);

// Adds tryst.v1.Rendezvous to a listener that has not started. `max_request_size` is as in tr_service_t.
tr_status_t tr_global_rendezvous_add_service(tr_global_rendezvous_t *rendezvous, tr_listener_t *listener,
                                             int64_t max_request_size);

// Call this once no step runs, no packet or call can arrive, and the timers have ended.
void tr_global_rendezvous_destroy(tr_global_rendezvous_t *rendezvous);

// Starts a send or a receive, and never blocks. `home` is NULL for this task. Otherwise it is borrowed until the
// transfer's `done` starts, and the transfer must have an owner.
void tr_global_rendezvous_transfer(tr_global_rendezvous_t *rendezvous, const tr_task_t *home,
                                   tr_global_transfer_t *transfer);

// Opens the transaction that an attempt of a job needs at each of its homes before its first transfer. `was_open` says
// that an earlier attempt had opened its transactions. `task` is this task's name, for errors.
tr_status_t tr_global_rendezvous_open_job(tr_global_rendezvous_t *rendezvous, const tr_owner_t *owner, const char *task,
                                          bool was_open);

// Ends the job's transaction, and lets the tensors that it has parked here outlive it.
tr_status_t tr_global_rendezvous_commit_job(tr_global_rendezvous_t *rendezvous, const tr_owner_t *owner,
                                            const char *task);

// Drops what the job has parked here and not committed. Call this once `has_left` is set in the owner.
void tr_global_rendezvous_abort_job(tr_global_rendezvous_t *rendezvous, const tr_owner_t *owner);

// Drops the tensors that are parked here, and fails the sends and receives that wait here. Consumes `reason`.
void tr_global_rendezvous_clear(tr_global_rendezvous_t *rendezvous, tr_status_t reason);

void tr_global_rendezvous_report(tr_global_rendezvous_t *rendezvous, tr_report_t *report);
