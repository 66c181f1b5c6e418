// An exclusive claim on a folder, which holds between processes and machines. It is the file FOLDER/HOLDER.lock.
//
// A local claim is a lock on that file, and ends with its process. In an object store the file is a lease, which a
// thread renews. If its process dies, the lease runs out after TR_LEASE_SECONDS.
#pragma once

#include "io/files/files.h"

enum { TR_LEASE_SECONDS = 30 };

// A zeroed claim is not held.
typedef struct {
  tr_file_t lock;
  struct tr_s3_lease *lease;
} tr_claim_t;

// Makes the folder if need be, and claims it. `holder` says what makes the claim, such as "job". Fails with ABORTED if
// another holder of that name has it. `owner` identifies this one, and stays the same when it restarts. An owner takes
// over its own lease at once, and the earlier claim is then lost.
tr_status_t tr_claim_acquire(const tr_files_t *files, const char *folder, const char *holder, const char *owner,
                             tr_claim_t *out_claim);

// Fails with ABORTED if the claim has been lost. Otherwise, no other owner can get it for TR_LEASE_SECONDS. Call this
// before committing or removing anything in the folder. Thread-safe.
tr_status_t tr_claim_check(const tr_files_t *files, tr_claim_t *claim);

// Lets others claim the folder. This waits for an object store, for a few seconds at most.
void tr_claim_release(tr_claim_t *claim);
