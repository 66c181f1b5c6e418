// The local file system's table, and those of its functions that need no others.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/files/file_system.h"
#include "io/files/local.h"

static bool is_missing(int error) { return error == ENOENT || error == ENOTDIR; }

// Gives zeros if nothing is at the path.
static tr_status_t examine(const tr_path_t *path, struct stat *out_info) {
  if (stat(path->text, out_info) == 0) return TR_OK;
  *out_info = (struct stat){0};
  return is_missing(errno) ? TR_OK : tr_system_error(errno, "cannot open '%s'", path->text);
}

static tr_status_t stat_file(TR_UNUSED const tr_files_t *files, const tr_path_t *path, tr_file_info_t *out_info) {
  struct stat info;
  TR_TRY(examine(path, &info));
  if (!S_ISREG(info.st_mode)) return TR_OK;
  *out_info = (tr_file_info_t){.exists = true, .size = (uint64_t)info.st_size};
  snprintf(out_info->version, sizeof out_info->version, "%ju %jd.%09ld", (uintmax_t)info.st_ino,
           (intmax_t)info.st_mtim.tv_sec, info.st_mtim.tv_nsec);
  return TR_OK;
}

static tr_status_t is_folder(TR_UNUSED const tr_files_t *files, const tr_path_t *path, bool *out_is_folder) {
  struct stat info;
  TR_TRY(examine(path, &info));
  *out_is_folder = S_ISDIR(info.st_mode);
  return TR_OK;
}

static tr_status_t list(TR_UNUSED const tr_files_t *files, const tr_path_t *folder, const char *name_start,
                        tr_buf_t *out_names) {
  DIR *listing = opendir(folder->text);
  if (!listing) return errno == ENOENT ? TR_OK : tr_system_error(errno, "cannot list '%s'", folder->text);
  for (const struct dirent *entry; errno = 0, (entry = readdir(listing));) {
    const char *name = entry->d_name;
    if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strncmp(name, name_start, strlen(name_start)) == 0)
      tr_buf_append(out_names, name, strlen(name) + 1);
  }
  tr_status_t status = errno ? tr_system_error(errno, "cannot list '%s'", folder->text) : tr_buf_status(out_names);
  closedir(listing);
  return status;
}

static tr_status_t real_folder(const tr_path_t *folder, bool makes_it, tr_path_t *out_real) {
  tr_path_t inside;  // With the slash, realpath refuses anything but a folder.
  TR_TRY(tr_path_make(tr_str(folder->text), *folder->text ? "/" : "", &inside));
  if (makes_it) TR_TRY(tr_local_make_folders_above(inside));
  tr_path_t real;
  if (!realpath(inside.text, real.text)) {
    return errno == ENOTDIR ? tr_invalid("'%s' is not a folder", folder->text)
                            : tr_system_error(errno, "'%s'", folder->text);
  }
  *out_real = real;
  return TR_OK;
}

static void remove_file(TR_UNUSED const tr_files_t *files, const tr_path_t *path) { unlink(path->text); }

static tr_status_t open_file(TR_UNUSED const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file) {
  return tr_local_open(path, O_RDONLY, out_file);
}

static tr_status_t read_file(const tr_files_t *files, const tr_file_t *file, uint64_t offset, void *bytes, size_t size,
                             size_t *out_size) {
  for (*out_size = 0; *out_size < size;) {
    TR_TRY(tr_files_check_cancel(files));
    size_t wanted = TR_MIN(size - *out_size, (size_t)TR_MAX_LOCAL_TRANSFER);
    ssize_t count = pread(file->descriptor, (char *)bytes + *out_size, wanted, (off_t)(offset + *out_size));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return tr_system_error(errno, "cannot read '%s'", file->path);
    if (count > 0) *out_size += (size_t)count;
  }
  return TR_OK;
}

const tr_file_system_t tr_local_file_system = {
    .stat = stat_file,
    .is_folder = is_folder,
    .list = list,
    .match = tr_local_match,
    .real_folder = real_folder,
    .remove = remove_file,
    .open = open_file,
    .read = read_file,
    .close = tr_local_close,
    .write_all = tr_local_write_all,
    .create_temp = tr_local_create_temp,
    .append_to_temp = tr_local_append_to_temp,
    .finish_temp = tr_local_finish_temp,
    .publish_temp = tr_local_publish_temp,
    .deinit_temp = tr_local_deinit_temp,
};
