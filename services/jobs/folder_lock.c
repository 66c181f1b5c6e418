#include "services/jobs/folder_lock.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>

tr_status_t tr_folder_lock(const tr_files_t *files, const char *folder, const char *holder, tr_file_t *out_lock) {
  char name[NAME_MAX];
  snprintf(name, sizeof name, "/%s.lock", holder);
  tr_path_t path;
  TR_TRY(tr_path_make(tr_str(folder), name, &path));
  TR_TRY(tr_file_open_to_append(files, &path, out_lock));
  if (flock(out_lock->descriptor, LOCK_EX | LOCK_NB) == 0) return TR_OK;
  tr_status_t status = errno == EWOULDBLOCK ? tr_error(TR_ABORTED, "another %s is using '%s'", holder, folder)
                                            : tr_system_error(errno, "cannot lock '%s'", path.text);
  tr_file_close(out_lock);
  return status;
}
