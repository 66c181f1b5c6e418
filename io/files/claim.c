#include "io/files/claim.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>

#include "io/s3/lease.h"

static tr_status_t lease(const tr_files_t *files, const tr_path_t *path, const char *owner, tr_claim_t *claim) {
  TR_TRY(tr_files_admit_entry(files, path));
  return tr_s3_lease_acquire((tr_wait_limit_t){.cancel = files->cancel}, path->text, owner, TR_LEASE_SECONDS,
                             &claim->lease);
}

tr_status_t tr_claim_acquire(const tr_files_t *files, const char *folder, const char *holder, const char *owner,
                             tr_claim_t *out_claim) {
  *out_claim = (tr_claim_t){0};
  char name[NAME_MAX];
  snprintf(name, sizeof name, "/%s.lock", holder);
  tr_path_t path;
  TR_TRY(tr_path_make(tr_str(folder), name, &path));
  if (tr_path_is_in_store(path.text)) {
    tr_status_t status = lease(files, &path, owner, out_claim);
    if (tr_status_code(status) != TR_ABORTED) return status;
    return tr_status_annotate(status, "another %s is using '%s'", holder, folder);
  }
  TR_TRY(tr_file_open_to_append(files, &path, &out_claim->lock));
  if (flock(out_claim->lock.descriptor, LOCK_EX | LOCK_NB) == 0) return TR_OK;
  tr_status_t status = errno == EWOULDBLOCK ? tr_error(TR_ABORTED, "another %s is using '%s'", holder, folder)
                                            : tr_system_error(errno, "cannot lock '%s'", path.text);
  tr_file_close(&out_claim->lock);
  return status;
}

tr_status_t tr_claim_check(const tr_files_t *files, tr_claim_t *claim) {
  TR_TRY(tr_files_check_cancel(files));
  return claim->lease ? tr_s3_lease_renew((tr_wait_limit_t){.cancel = files->cancel}, claim->lease) : TR_OK;
}

void tr_claim_release(tr_claim_t *claim) {
  tr_file_close(&claim->lock);
  tr_s3_lease_release(claim->lease);
  claim->lease = NULL;
}
