// Local files that take the place of others only once they are whole.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/random.h"
#include "io/files/local.h"
#include "io/files/lock.h"

#define START_ATTRIBUTE "user.tryst.write_start"

enum { ID_DIGITS = 16, MAX_ATTEMPTS = 16, MAX_ENTRIES_SEARCHED = 1024 };

static bool is_temp_file_of(const char *name, const char *target) {
  tr_str_t rest = tr_str(name);
  return tr_str_consume(&rest, target) && tr_str_consume(&rest, TR_TEMP_FILE_MARK) && rest.size == ID_DIGITS &&
         strspn(rest.data, "0123456789abcdef") == ID_DIGITS;
}

// A writer keeps its temp file locked, so one that can be locked was left by a dead process. The search is bounded, or
// filling a folder would take quadratic time.
static void remove_dead_temp_files(const tr_path_t *path) {
  tr_path_t folder;
  tr_path_folder(path, &folder);
  DIR *listing = opendir(folder.text);
  if (!listing) return;
  const char *target = basename(path->text);
  const struct dirent *entry;
  for (int i = 0; i < MAX_ENTRIES_SEARCHED && (entry = readdir(listing)); i++) {
    if (!is_temp_file_of(entry->d_name, target)) continue;
    int descriptor = openat(dirfd(listing), entry->d_name, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0) continue;
    if (flock(descriptor, LOCK_SH | LOCK_NB) == 0) unlinkat(dirfd(listing), entry->d_name, 0);
    close(descriptor);
  }
  closedir(listing);
}

// NOT_FOUND if another writer has just removed the empty folder, or has taken the new temp file for a dead one.
static tr_status_t open_temp_file(tr_temp_file_t *temp) {
  char suffix[32];
  snprintf(suffix, sizeof suffix, TR_TEMP_FILE_MARK "%0*" PRIx64, ID_DIGITS, tr_random_id());
  tr_path_t temporary;
  TR_TRY(tr_path_make(tr_str(temp->path.text), suffix, &temporary));
  TR_TRY(tr_local_open(&temporary, O_WRONLY | O_CREAT | O_EXCL, &temp->file));
  bool is_taken = flock(temp->file.descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
  if (!is_taken && access(temporary.text, F_OK) == 0) return TR_OK;
  tr_local_deinit_temp(temp);
  return tr_system_error(ENOENT, "cannot open '%s'", temporary.text);
}

// Zero if the file has no such record.
static int64_t recorded_start(const tr_path_t *path) {
  int64_t start;
  return lgetxattr(path->text, START_ATTRIBUTE, &start, sizeof start) == sizeof start ? start : 0;
}

void tr_temp_file_set_start(tr_temp_file_t *temp, int64_t start) {
  temp->start = start;
  fsetxattr(temp->file.descriptor, START_ATTRIBUTE, &start, sizeof start, 0);
}

tr_status_t tr_local_create_temp(TR_UNUSED const tr_files_t *files, tr_temp_file_t *temp) {
  const tr_path_t *path = &temp->path;
  TR_TRY(tr_local_check_regular(path));
  temp->replaced_start = recorded_start(path);
  tr_status_t status = open_temp_file(temp);
  for (int i = 1; i < MAX_ATTEMPTS && tr_status_code(status) == TR_NOT_FOUND; i++) {
    tr_status_free(status);
    status = open_temp_file(temp);
  }
  TR_TRY(status);
  struct stat info;  // The file system's clock is the one that all who share the folder agree on.
  if (fstat(temp->file.descriptor, &info) == 0)
    tr_temp_file_set_start(temp, info.st_mtim.tv_sec * TR_SECOND + info.st_mtim.tv_nsec);
  remove_dead_temp_files(path);
  return TR_OK;
}

// The file that was at the path when this write started never counts as later, even if a wrong clock has given it a
// later start time.
bool tr_temp_file_is_overtaken(const tr_temp_file_t *temp) {
  int64_t start = recorded_start(&temp->path);
  return start != temp->replaced_start && start > temp->start;
}

// NFS cannot rename without replacing, but it has hard links, which never replace.
static int rename_to_new(const char *from, const char *to) {
  if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return 0;
  if (errno != EINVAL || link(from, to)) return -1;
  unlink(from);
  return 0;
}

tr_status_t tr_local_publish_temp(TR_UNUSED const tr_files_t *files, tr_temp_file_t *temp, bool may_replace) {
  const char *path = temp->path.text;
  if ((may_replace ? rename : rename_to_new)(temp->file.path, path)) {
    if (errno == EEXIST) return tr_error(TR_ALREADY_EXISTS, "'%s' exists already", path);
    return tr_system_error(errno, "cannot rename '%s' to '%s'", temp->file.path, path);
  }
  tr_local_close(&temp->file);
  return tr_local_sync_name(&temp->path);
}

void tr_local_deinit_temp(tr_temp_file_t *temp) {
  if (temp->file.path) unlink(temp->file.path);
  tr_local_close(&temp->file);
  tr_buf_deinit(&temp->pending);
}

// The new file is as open or as private as the one that it replaces, and a read-only one is not replaced.
static tr_status_t keep_permissions(const tr_temp_file_t *temp) {
  struct stat info;
  if (stat(temp->path.text, &info)) return TR_OK;
  if (access(temp->path.text, W_OK) && errno != ENOENT)
    return tr_system_error(errno, "cannot write '%s'", temp->path.text);
  bool keeps_group = fchown(temp->file.descriptor, info.st_uid, info.st_gid) == 0 ||
                     fchown(temp->file.descriptor, (uid_t)-1, info.st_gid) == 0;
  // Members of another group get only what everybody had.
  mode_t group = keeps_group ? info.st_mode & S_IRWXG : (info.st_mode & S_IRWXO) << 3;
  fchmod(temp->file.descriptor, (info.st_mode & (S_IRWXU | S_IRWXO)) | group);
  return TR_OK;
}

tr_status_t tr_local_write_all(const tr_files_t *files, const tr_path_t *path, tr_str_t bytes) {
  tr_path_t real;
  bool is_link = readlink(path->text, real.text, 1) > 0;
  if (is_link && realpath(path->text, real.text)) path = &real;
  TR_TRY(tr_files_admit_entry(files, path));
  TR_CLEANUP(tr_local_deinit_temp) tr_temp_file_t temp = {.path = *path};
  TR_TRY(tr_local_create_temp(files, &temp));
  TR_TRY(keep_permissions(&temp));
  TR_TRY(tr_local_append_to_temp(files, &temp, bytes));
  TR_TRY(tr_local_finish_temp(files, &temp));
  TR_AUTO_LOCK_SET lock = {0};
  TR_TRY(tr_lock_path(files, path, &lock));
  return tr_temp_file_is_overtaken(&temp) ? TR_OK : tr_local_publish_temp(files, &temp, true);
}
