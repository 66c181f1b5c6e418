#include "io/files/claim.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>

tr_status_t tr_claim_acquire(const tr_files_t *files, const char *folder, const char *holder,
                             TR_UNUSED const char *owner, tr_claim_t *out_claim) {
  *out_claim = (tr_claim_t){0};
  char name[NAME_MAX];
  snprintf(name, sizeof name, "/%s.lock", holder);
  tr_path_t path;
  TR_TRY(tr_path_make(tr_str(folder), name, &path));
  TR_TRY(tr_file_open_to_append(files, &path, &out_claim->lock));
  if (flock(out_claim->lock.descriptor, LOCK_EX | LOCK_NB) == 0) return TR_OK;
  tr_status_t status = errno == EWOULDBLOCK ? tr_error(TR_ABORTED, "another %s is using '%s'", holder, folder)
                                            : tr_system_error(errno, "cannot lock '%s'", path.text);
  tr_file_close(&out_claim->lock);
  return status;
}

tr_status_t tr_claim_check(const tr_files_t *files, TR_UNUSED tr_claim_t *claim) {
  return tr_files_check_cancel(files);
}

void tr_claim_release(tr_claim_t *claim) { tr_file_close(&claim->lock); }
