// Opens, renames and links local files.
#include "io/files/local.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

static tr_status_t check_regular(const struct stat *info, const char *path) {
  if (S_ISREG(info->st_mode)) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION, "'%s' is %s", path, S_ISDIR(info->st_mode) ? "a folder" : "no regular file");
}

tr_status_t tr_local_check_regular(const tr_path_t *path) {
  struct stat info;
  return stat(path->text, &info) == 0 ? check_regular(&info, path->text) : TR_OK;
}

tr_status_t tr_local_make_folders_above(tr_path_t path) {
  for (char *slash = strchr(path.text, '/'); slash; slash = strchr(slash + 1, '/')) {
    if (slash == path.text) continue;
    *slash = '\0';
    if (access(path.text, F_OK) && mkdir(path.text, 0777) && errno != EEXIST) {
      return tr_system_error(errno, "cannot make the folder '%s'", path.text);
    }
    *slash = '/';
  }
  return TR_OK;
}

void tr_local_close(tr_file_t *file) {
  if (file->path && file->descriptor >= 0) close(file->descriptor);
  tr_free(file->path);
  *file = (tr_file_t){0};
}

tr_status_t tr_local_open(const tr_path_t *path, int flags, tr_file_t *out_file) {
  if (flags & O_CREAT) TR_TRY(tr_local_make_folders_above(*path));
  char *name = tr_strdup(path->text);
  if (!name) return tr_out_of_memory();
  int descriptor = open(name, flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
  struct stat info = {0};
  tr_status_t status = descriptor < 0 || fstat(descriptor, &info) ? tr_system_error(errno, "cannot open '%s'", name)
                                                                  : check_regular(&info, name);
  *out_file = (tr_file_t){.path = name, .descriptor = descriptor, .size = (uint64_t)info.st_size};
  if (status) tr_local_close(out_file);
  return status;
}

static tr_status_t require_local(const tr_path_t *path, const char *action) {
  if (!tr_path_is_in_store(path->text)) return TR_OK;
  return tr_error(TR_UNIMPLEMENTED, "cannot %s '%s', which is in an object store", action, path->text);
}

tr_status_t tr_file_open_to_append(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file) {
  *out_file = (tr_file_t){0};
  TR_TRY(tr_files_admit(files, path));
  TR_TRY(require_local(path, "append to"));
  return tr_local_open(path, O_WRONLY | O_CREAT | O_APPEND, out_file);
}

tr_status_t tr_local_sync_name(const tr_path_t *path) {
  tr_path_t folder;
  tr_path_folder(path, &folder);
  int descriptor = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return TR_OK;                    // A folder may be writable without being readable.
  bool failed = fsync(descriptor) && errno != EINVAL;  // Some file systems cannot sync a folder.
  tr_status_t status = failed ? tr_system_error(errno, "cannot write '%s'", path->text) : TR_OK;
  close(descriptor);
  return status;
}

static tr_status_t admit_move(const tr_files_t *files, const tr_path_t *from, const tr_path_t *to) {
  TR_TRY(tr_files_admit_entry(files, from));
  TR_TRY(tr_files_admit_entry(files, to));
  TR_TRY(require_local(from, "move"));
  return require_local(to, "move a file to");
}

tr_status_t tr_files_rename(const tr_files_t *files, const tr_path_t *from, const tr_path_t *to) {
  TR_TRY(admit_move(files, from, to));
  if (rename(from->text, to->text)) return tr_system_error(errno, "cannot rename '%s' to '%s'", from->text, to->text);
  return tr_local_sync_name(to);
}

tr_status_t tr_files_link(const tr_files_t *files, const tr_path_t *from, const tr_path_t *to) {
  TR_TRY(admit_move(files, from, to));
  unlink(to->text);
  if (linkat(AT_FDCWD, from->text, AT_FDCWD, to->text, AT_SYMLINK_FOLLOW))
    return tr_system_error(errno, "cannot link '%s' to '%s'", from->text, to->text);
  return tr_local_sync_name(to);
}
