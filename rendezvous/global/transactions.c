#include "rendezvous/global/transactions.h"

#include "base/alloc.h"

enum { REMEMBERED_JOBS = 1 << 14 };

typedef struct {
  tr_global_store_owner_t owner;
  tr_entry_t entry;  // Its hash is the `job` of the attempt's tr_owner_t.
  uint64_t attempt;
} transaction_t;

void tr_job_transactions_init(tr_job_transactions_t *transactions, tr_global_store_t *store) {
  *transactions = (tr_job_transactions_t){
      .store = store, .known_jobs.capacity = REMEMBERED_JOBS, .unrepeatable_jobs.capacity = REMEMBERED_JOBS};
}

void tr_job_transactions_deinit(tr_job_transactions_t *transactions) {
  tr_table_deinit(&transactions->open);
  tr_recent_deinit(&transactions->known_jobs);
  tr_recent_deinit(&transactions->unrepeatable_jobs);
}

static transaction_t *find(const tr_job_transactions_t *transactions, uint64_t job) {
  tr_entry_t *entry = tr_table_find(&transactions->open, job);
  return entry ? TR_CONTAINER_OF(entry, transaction_t, entry) : NULL;
}

static tr_status_t not_open(void) {
  return tr_error(TR_ABORTED, "the job has ended there, or that task has restarted or has lost the job's master");
}

tr_status_t tr_job_transactions_find(const tr_job_transactions_t *transactions, uint64_t job, uint64_t attempt,
                                     tr_global_store_owner_t **out_owner) {
  transaction_t *transaction = job ? find(transactions, job) : NULL;
  if (job && (!transaction || transaction->attempt != attempt))
    return tr_status_annotate(not_open(), "cannot use the global rendezvous at the transfer's home");
  *out_owner = transaction ? &transaction->owner : NULL;
  return TR_OK;
}

static void end(tr_job_transactions_t *transactions, transaction_t *transaction, bool keeps_tensors) {
  tr_status_t reason = not_open();
  tr_global_store_disown(transactions->store, &transaction->owner, keeps_tensors, reason);
  tr_status_free(reason);
  if (keeps_tensors || transaction->owner.has_exchanged)
    tr_recent_add(&transactions->unrepeatable_jobs, transaction->entry.hash);
  tr_table_remove(&transactions->open, &transaction->entry);
  tr_free(transaction);
}

tr_status_t tr_job_transactions_open(tr_job_transactions_t *transactions, const tr_owner_t *owner, const char *task,
                                     bool was_open) {
  TR_REQUIRE(owner->job, "only a job can run it");
  TR_TRY(tr_owner_check_present(owner));
  transaction_t *transaction = find(transactions, owner->job);
  if (transaction) end(transactions, transaction, false);
  if (tr_recent_has(&transactions->unrepeatable_jobs, owner->job)) {
    return tr_error(TR_FAILED_PRECONDITION,
                    "the job cannot start again: tensors have passed between it and others through the global "
                    "rendezvous of %s, and would be repeated or missing",
                    task);
  }
  if (was_open && !tr_recent_has(&transactions->known_jobs, owner->job)) {
    return tr_error(TR_FAILED_PRECONDITION,
                    "the job cannot start again: %s has restarted, and no longer knows which of the job's tensors have "
                    "passed through its global rendezvous",
                    task);
  }
  if (!(transaction = TR_NEW(transaction_t))) return tr_out_of_memory();
  transaction->attempt = owner->id;
  tr_table_insert(&transactions->open, &transaction->entry, owner->job);
  tr_recent_add(&transactions->known_jobs, owner->job);
  return TR_OK;
}

tr_status_t tr_job_transactions_commit(tr_job_transactions_t *transactions, const tr_owner_t *owner, const char *task) {
  transaction_t *transaction = find(transactions, owner->job);
  if (!transaction || transaction->attempt != owner->id)
    return tr_status_annotate(not_open(), "cannot leave the job's tensors with %s", task);
  if (transaction->owner.has_lost_tensors)
    return tr_error(TR_FAILED_PRECONDITION, "a Reset of %s has dropped tensors that the job had parked", task);
  end(transactions, transaction, true);
  return TR_OK;
}

void tr_job_transactions_abort(tr_job_transactions_t *transactions, const tr_owner_t *owner) {
  transaction_t *transaction = find(transactions, owner->job);
  if (transaction && transaction->attempt == owner->id) end(transactions, transaction, false);
}
