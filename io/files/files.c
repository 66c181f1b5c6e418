#include "io/files/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "tensor/strings.h"

enum { MAX_TRANSFER = 8 << 20 };  // A cancel is noticed between transfers.

tr_status_t tr_path_make(tr_str_t start, const char *suffix, tr_path_t *out_path) {
  tr_str_consume(&start, "file://");
  tr_str_t rest = start;
  tr_str_t scheme = tr_str_split(&rest, ':');
  if (tr_str_consume(&rest, "//") && !memchr(scheme.data, '/', scheme.size)) {
    return tr_error(TR_UNIMPLEMENTED, "only local files are supported, not '%.*s'", TR_STR_ARGS(start));
  }
  TR_REQUIRE(start.size + strlen(suffix) < PATH_MAX, "the path '%.100s...' is too long", start.data);
  TR_REQUIRE(!memchr(start.data, 0, start.size), "the path '%s' goes on after a zero byte", start.data);
  stpcpy(mempcpy(out_path->text, start.data, start.size), suffix);
  return TR_OK;
}

void tr_path_folder(const tr_path_t *path, tr_path_t *out_folder) {
  const char *slash = strrchr(path->text, '/');
  tr_str_t folder = slash ? (tr_str_t){path->text, (size_t)TR_MAX(slash - path->text, 1)} : tr_str(".");
  memmove(out_folder->text, folder.data, folder.size);
  out_folder->text[folder.size] = '\0';
}

static bool is_within(const char *path, const char *folder) {
  size_t size = strlen(folder);
  return strncmp(path, folder, size) == 0 && (size == 1 || path[size] == '/' || path[size] == '\0');
}

bool tr_files_allow(const tr_files_t *files, const tr_path_t *path) {
  if (!files->allowed_folders) return true;
  tr_path_t existing = *path;
  tr_path_t real;
  while (!realpath(existing.text, real.text)) {
    const char *slash = strrchr(existing.text, '/');
    bool may_climb = strcmp(slash ? slash + 1 : existing.text, "..") == 0 || strcmp(existing.text, ".") == 0;
    if (may_climb || (errno != ENOENT && errno != ENOTDIR)) return false;
    if (lstat(existing.text, &(struct stat){0}) == 0) return false;  // A link to a file that is yet to be made.
    tr_path_folder(&existing, &existing);
  }
  for (const char *const *folder = files->allowed_folders; *folder; folder++) {
    if (is_within(real.text, *folder)) return true;
  }
  return false;
}

static tr_status_t admit(const tr_files_t *files, const tr_path_t *path) {
  if (tr_files_allow(files, path)) return TR_OK;
  return tr_error(TR_PERMISSION_DENIED, "'%s' is outside the folders that this task may use", path->text);
}

tr_status_t tr_files_admit_entry(const tr_files_t *files, const tr_path_t *path) {
  tr_path_t folder;
  tr_path_folder(path, &folder);
  TR_TRY(admit(files, path));
  return admit(files, &folder);
}

tr_status_t tr_files_check_cancel(const tr_files_t *files) {
  return files->cancel && tr_cancel_has_fired(files->cancel) ? tr_cancel_reason(files->cancel) : TR_OK;
}

static tr_status_t check_regular(const struct stat *info, const char *path) {
  if (S_ISREG(info->st_mode)) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION, "'%s' is %s", path, S_ISDIR(info->st_mode) ? "a folder" : "no regular file");
}

tr_status_t tr_files_check_regular(const tr_path_t *path) {
  struct stat info;
  return stat(path->text, &info) == 0 ? check_regular(&info, path->text) : TR_OK;
}

static tr_status_t open_file(const tr_path_t *path, int flags, tr_file_t *out_file) {
  char *name = tr_strdup(path->text);
  if (!name) return tr_out_of_memory();
  int descriptor = open(name, flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
  struct stat info = {0};
  tr_status_t status = descriptor < 0 || fstat(descriptor, &info) ? tr_system_error(errno, "cannot open '%s'", name)
                                                                  : check_regular(&info, name);
  *out_file = (tr_file_t){name, descriptor, (uint64_t)info.st_size};
  if (status) tr_file_close(out_file);
  return status;
}

tr_status_t tr_file_open(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file) {
  *out_file = (tr_file_t){0};
  TR_TRY(admit(files, path));
  return open_file(path, O_RDONLY, out_file);
}

static tr_status_t make_folders_above(tr_path_t path) {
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

static tr_status_t open_to_write(const tr_files_t *files, const tr_path_t *path, int flags, tr_file_t *out_file) {
  *out_file = (tr_file_t){0};
  TR_TRY(admit(files, path));
  TR_TRY(make_folders_above(*path));
  return open_file(path, O_WRONLY | O_CREAT | flags, out_file);
}

tr_status_t tr_file_open_to_append(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file) {
  return open_to_write(files, path, O_APPEND, out_file);
}

tr_status_t tr_file_create(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file) {
  return open_to_write(files, path, O_EXCL, out_file);
}

void tr_file_close(tr_file_t *file) {
  if (file->path && file->descriptor >= 0) close(file->descriptor);
  tr_free(file->path);
  *file = (tr_file_t){0};
}

tr_status_t tr_file_read_some(const tr_files_t *files, const tr_file_t *file, uint64_t offset, void *bytes, size_t size,
                              size_t *out_size) {
  for (*out_size = 0; *out_size < size;) {
    TR_TRY(tr_files_check_cancel(files));
    size_t wanted = TR_MIN(size - *out_size, (size_t)MAX_TRANSFER);
    ssize_t count = pread(file->descriptor, (char *)bytes + *out_size, wanted, (off_t)(offset + *out_size));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return tr_system_error(errno, "cannot read '%s'", file->path);
    if (count > 0) *out_size += (size_t)count;
  }
  return TR_OK;
}

tr_status_t tr_file_read(const tr_files_t *files, const tr_file_t *file, uint64_t offset, void *bytes, size_t size) {
  size_t count;
  TR_TRY(tr_file_read_some(files, file, offset, bytes, size, &count));
  return count == size ? TR_OK : tr_error(TR_DATA_LOSS, "'%s' is cut short", file->path);
}

tr_status_t tr_file_read_all(const tr_files_t *files, const tr_path_t *path, tr_tensor_t *tensor, int64_t index) {
  TR_AUTO_FILE file = {0};
  TR_TRY(tr_file_open(files, path, &file));
  char *bytes;
  TR_TRY(tr_status_annotate(tr_string_make(files->memory, tensor, index, file.size, &bytes), "'%s'", file.path));
  return tr_file_read(files, &file, 0, bytes, file.size);
}

tr_status_t tr_file_append(const tr_files_t *files, tr_file_t *file, tr_str_t bytes) {
  for (size_t done = 0; done < bytes.size;) {
    TR_TRY(tr_files_check_cancel(files));
    ssize_t count = write(file->descriptor, bytes.data + done, TR_MIN(bytes.size - done, (size_t)MAX_TRANSFER));
    if (count < 0 && errno != EINTR) return tr_system_error(errno, "cannot write '%s'", file->path);
    if (count > 0) done += (size_t)count;
    // Starts the disk early, which shortens the wait for a later sync. Errors show there.
    if (count == MAX_TRANSFER) sync_file_range(file->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
  }
  return TR_OK;
}

tr_status_t tr_file_append_record(tr_file_t *file, tr_str_t record) {
  off_t size = lseek(file->descriptor, 0, SEEK_END);
  tr_status_t status = tr_file_append(&(tr_files_t){0}, file, record);
  if (status && ftruncate(file->descriptor, size)) return tr_status_annotate(status, "a record is left cut short");
  return status;
}

static tr_status_t sync_name(const tr_path_t *path) {
  tr_path_t folder;
  tr_path_folder(path, &folder);
  int descriptor = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return TR_OK;                    // A folder may be writable without being readable.
  bool failed = fsync(descriptor) && errno != EINVAL;  // Some file systems cannot sync a folder.
  tr_status_t status = failed ? tr_system_error(errno, "cannot write '%s'", path->text) : TR_OK;
  close(descriptor);
  return status;
}

tr_status_t tr_files_rename(const tr_files_t *files, const tr_path_t *from, const tr_path_t *to) {
  TR_TRY(tr_files_admit_entry(files, from));
  TR_TRY(tr_files_admit_entry(files, to));
  if (rename(from->text, to->text)) return tr_system_error(errno, "cannot rename '%s' to '%s'", from->text, to->text);
  return sync_name(to);
}

tr_status_t tr_files_link(const tr_files_t *files, const tr_path_t *from, const tr_path_t *to) {
  TR_TRY(tr_files_admit_entry(files, from));
  TR_TRY(tr_files_admit_entry(files, to));
  unlink(to->text);
  if (linkat(AT_FDCWD, from->text, AT_FDCWD, to->text, AT_SYMLINK_FOLLOW))
    return tr_system_error(errno, "cannot link '%s' to '%s'", from->text, to->text);
  return sync_name(to);
}

static bool may_remove(const tr_files_t *files, const tr_path_t *path) {
  tr_path_t folder;
  tr_path_folder(path, &folder);
  return tr_files_allow(files, path) && tr_files_allow(files, &folder);
}

void tr_files_remove(const tr_files_t *files, const tr_path_t *path) {
  if (may_remove(files, path)) unlink(path->text);
}

void tr_files_remove_folder(const tr_files_t *files, const tr_path_t *path) {
  if (may_remove(files, path)) rmdir(path->text);
}
