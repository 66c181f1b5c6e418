// An attempt of a job opens an account at each home before it runs. What it parks there is withdrawn when it leaves,
// unless it has committed that first. Afterwards the home remembers whether the job can safely start again.
#include "base/alloc.h"
#include "rendezvous/global/state.h"

typedef struct {
  tr_store_owner_t owner;
  tr_entry_t entry;  // Its hash is the job's.
  uint64_t attempt;
} account_t;

static account_t *find(const tr_station_t *station, uint64_t job) {
  tr_entry_t *entry = tr_table_find(&station->accounts, job);
  return entry ? TR_CONTAINER_OF(entry, account_t, entry) : NULL;
}

static tr_status_t missing_account(void) {
  return tr_error(TR_ABORTED, "the job has ended there, or that task has restarted or has lost the job's master");
}

tr_status_t tr_account_find(const tr_station_t *station, uint64_t job, uint64_t attempt, tr_store_owner_t **out_owner) {
  account_t *account = job ? find(station, job) : NULL;
  if (job && (!account || account->attempt != attempt))
    return tr_status_annotate(missing_account(), "cannot use the global rendezvous at the transfer's home");
  *out_owner = account ? &account->owner : NULL;
  return TR_OK;
}

static void close_account(tr_station_t *station, account_t *account, bool keeps_tensors) {
  tr_status_t reason = missing_account();
  tr_store_disown(&station->store, &account->owner, keeps_tensors, reason);
  tr_status_free(reason);
  if (keeps_tensors || account->owner.has_exchanged) tr_recent_add(&station->unrepeatable_jobs, account->entry.hash);
  tr_table_remove(&station->accounts, &account->entry);
  tr_free(account);
}

tr_status_t tr_account_open(tr_station_t *station, const tr_services_t *services, bool was_open) {
  const tr_owner_t *owner = &services->owner;
  const char *task = tr_services_own_task(services)->name;
  TR_REQUIRE(owner->job, "only a job can run it");
  TR_TRY(tr_owner_check_present(owner));
  account_t *account = find(station, owner->job);
  if (account) close_account(station, account, false);
  if (tr_recent_has(&station->unrepeatable_jobs, owner->job)) {
    return tr_error(TR_FAILED_PRECONDITION,
                    "the job cannot start again: tensors have passed between it and others through the global "
                    "rendezvous of %s, and would be repeated or missing",
                    task);
  }
  if (was_open && !tr_recent_has(&station->known_jobs, owner->job)) {
    return tr_error(TR_FAILED_PRECONDITION,
                    "the job cannot start again: %s has restarted, and no longer knows which of the job's tensors have "
                    "passed through its global rendezvous",
                    task);
  }
  if (!(account = TR_NEW(account_t))) return tr_out_of_memory();
  account->attempt = owner->id;
  tr_table_insert(&station->accounts, &account->entry, owner->job);
  tr_recent_add(&station->known_jobs, owner->job);
  return TR_OK;
}

tr_status_t tr_account_commit(tr_station_t *station, const tr_services_t *services) {
  const char *task = tr_services_own_task(services)->name;
  account_t *account = find(station, services->owner.job);
  if (!account || account->attempt != services->owner.id)
    return tr_status_annotate(missing_account(), "cannot leave the job's tensors with %s", task);
  if (account->owner.has_lost_tensors)
    return tr_error(TR_FAILED_PRECONDITION, "a Reset of %s has dropped tensors that the job had parked", task);
  close_account(station, account, true);
  return TR_OK;
}

void tr_account_close(tr_station_t *station, const tr_owner_t *owner) {
  account_t *account = find(station, owner->job);
  if (account && account->attempt == owner->id) close_account(station, account, false);
}
