// Makes the tensors that a job parks in a store depend on the job's success. Not thread-safe.
//
// Each attempt of a job opens a transaction at each of its homes before it runs. What it parks there can be received at
// once, but is dropped when the attempt ends without a commit. Afterwards the home remembers whether the job can start
// again without repeating or missing a tensor.
#pragma once

#include "base/recent.h"
#include "rendezvous/global/owner.h"
#include "rendezvous/global/store.h"

// The fields are private to transactions.c.
typedef struct {
  tr_global_store_t *store;
  tr_table_t open;                // By job.
  tr_recent_t known_jobs;         // The jobs that have opened a transaction here.
  tr_recent_t unrepeatable_jobs;  // The jobs that have committed, or have exchanged a tensor.
} tr_job_transactions_t;

// Borrows `store`.
void tr_job_transactions_init(tr_job_transactions_t *transactions, tr_global_store_t *store);
void tr_job_transactions_deinit(tr_job_transactions_t *transactions);

// Aborts the transaction of any earlier attempt, and opens one for `owner`. `was_open` says that an earlier attempt had
// opened its transactions. `task` is this task's name, for errors.
tr_status_t tr_job_transactions_open(tr_job_transactions_t *transactions, const tr_owner_t *owner, const char *task,
                                     bool was_open);

// Ends the transaction of `owner`, and keeps its tensors. `task` is this task's name, for errors.
tr_status_t tr_job_transactions_commit(tr_job_transactions_t *transactions, const tr_owner_t *owner, const char *task);

// Ends the transaction of `owner` if it has one, and drops its tensors.
void tr_job_transactions_abort(tr_job_transactions_t *transactions, const tr_owner_t *owner);

// Gives the owner that a waiter of this attempt has in the store, or NULL if `job` is zero. Fails if the attempt has no
// open transaction.
tr_status_t tr_job_transactions_find(const tr_job_transactions_t *transactions, uint64_t job, uint64_t attempt,
                                     tr_global_store_owner_t **out_owner);
