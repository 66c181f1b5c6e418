#include "services/jobs/model_folders.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/sync.h"
#include "graph/model/model_files.h"

#define TEMPORARY_START "tryst-models-"

enum { OPEN_FOLDERS = 16 };  // How many descriptors a walk over a folder may use.

static const tr_files_t no_limits;

struct tr_model_folders {
  bool is_durable;
  tr_mutex_t mutex;  // Guards the making of a temporary root.
  tr_path_t root;    // Empty until a temporary one has been made.
  int lock;          // A temporary root is locked for as long as its master lives. Otherwise this is negative.
};

static int remove_entry(const char *path, TR_UNUSED const struct stat *info, TR_UNUSED int kind,
                        TR_UNUSED struct FTW *place) {
  (void)remove(path);
  return 0;
}

static void remove_tree(const char *path) { nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS); }

// Returns zero or an error number.
static int sync_entry(const char *path, TR_UNUSED const struct stat *info, TR_UNUSED int kind,
                      TR_UNUSED struct FTW *place) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  int error_number = descriptor < 0 || (fsync(descriptor) && errno != EINVAL) ? errno : 0;
  if (descriptor >= 0) close(descriptor);
  return error_number;
}

// Returns a descriptor that holds the lock, or -1 if the folder is locked, gone or another user's.
static int lock_folder(const char *path) {
  int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0) return -1;
  struct stat info;
  if (!flock(descriptor, LOCK_EX | LOCK_NB) && !fstat(descriptor, &info) && info.st_nlink && info.st_uid == geteuid())
    return descriptor;
  close(descriptor);
  return -1;
}

// Masters that were killed have left these.
static tr_status_t remove_abandoned_roots(const tr_path_t *place) {
  TR_AUTO_BUF names = {0};
  TR_TRY(tr_files_list(&no_limits, place, TEMPORARY_START, &names));
  for (tr_str_t rest = tr_buf_str(&names); rest.size;) {
    tr_path_t root;
    TR_TRY(tr_model_file_path(place->text, tr_str_split(&rest, '\0').data, &root));
    int lock = lock_folder(root.text);
    if (lock < 0) continue;
    remove_tree(root.text);
    close(lock);
  }
  return TR_OK;
}

// The place is the one that SQLite chooses for the temporary database.
static tr_status_t make_temporary_root_locked(tr_model_folders_t *folders) {
  const char *chosen = getenv("TMPDIR");
  if (!chosen || access(chosen, W_OK | X_OK)) chosen = access("/var/tmp", W_OK | X_OK) ? "/tmp" : "/var/tmp";
  tr_path_t place;
  tr_path_t root;
  TR_TRY(tr_path_make(tr_str(chosen), "", &place));
  tr_status_free(remove_abandoned_roots(&place));
  // Another master may take the new folder for an abandoned one before it is locked.
  for (int attempt = 0; attempt < 3 && folders->lock < 0; attempt++) {
    TR_TRY(tr_model_file_path(place.text, TEMPORARY_START "XXXXXX", &root));
    if (!mkdtemp(root.text))
      return tr_system_error(errno, "the master needs --state-dir or $TMPDIR, as it cannot write in '%s'", place.text);
    folders->lock = lock_folder(root.text);
    if (folders->lock < 0) rmdir(root.text);
  }
  if (folders->lock < 0) return tr_error(TR_FAILED_PRECONDITION, "cannot lock a folder in '%s'", place.text);
  folders->root = root;
  return TR_OK;
}

tr_status_t tr_model_folders_open(const char *state_folder, tr_model_folders_t **out_folders) {
  tr_model_folders_t *folders = *out_folders = TR_NEW(tr_model_folders_t);
  if (!folders) return tr_out_of_memory();
  folders->lock = -1;
  folders->is_durable = state_folder;
  return state_folder ? tr_model_file_path(state_folder, "models", &folders->root) : TR_OK;
}

void tr_model_folders_close(tr_model_folders_t *folders) {
  if (folders && folders->lock >= 0) {
    remove_tree(folders->root.text);
    close(folders->lock);
  }
  tr_free(folders);
}

tr_status_t tr_model_folders_path(tr_model_folders_t *folders, const char *name, tr_path_t *out_path) {
  tr_lock(&folders->mutex);
  tr_status_t status = *folders->root.text ? TR_OK : make_temporary_root_locked(folders);
  tr_unlock(&folders->mutex);
  return status ? status : tr_model_file_path(folders->root.text, name, out_path);
}

static tr_status_t check_file_name(const char *file) {
  tr_str_t rest = tr_str(file);
  do {
    tr_str_t part = tr_str_split(&rest, '/');
    TR_REQUIRE(part.size && !tr_str_is(part, ".") && !tr_str_is(part, ".."),
               "'%.200s' is not the name of a file within a model", file);
  } while (rest.size);
  return TR_OK;
}

tr_status_t tr_model_folders_append(tr_model_folders_t *folders, const char *name, const char *file, uint64_t offset,
                                    tr_str_t bytes) {
  TR_TRY(check_file_name(file));
  tr_path_t path;
  TR_TRY(tr_model_folders_path(folders, name, &path));
  TR_TRY(tr_model_file_path(path.text, file, &path));
  TR_AUTO_FILE opened = {0};
  TR_TRY(tr_file_open_to_append(&no_limits, &path, &opened));
  TR_REQUIRE(opened.size == offset, "'%s' has %llu bytes so far, not %llu", file, (unsigned long long)opened.size,
             (unsigned long long)offset);
  return tr_file_append(&no_limits, &opened, bytes);
}

tr_status_t tr_model_folders_commit(tr_model_folders_t *folders, const char *name, const char *new_name) {
  tr_path_t from;
  tr_path_t to;
  TR_TRY(tr_model_folders_path(folders, name, &from));
  TR_TRY(tr_model_folders_path(folders, new_name, &to));
  if (!folders->is_durable) return rename(from.text, to.text) ? tr_system_error(errno, "'%s'", from.text) : TR_OK;
  tr_path_t state_folder;
  tr_path_folder(&folders->root, &state_folder);
  int outcome = nftw(from.text, sync_entry, OPEN_FOLDERS, FTW_PHYS);
  if (!outcome) outcome = sync_entry(state_folder.text, NULL, 0, NULL);
  if (outcome) return tr_system_error(outcome < 0 ? errno : outcome, "cannot write '%s'", from.text);
  return tr_files_rename(&no_limits, &from, &to);
}

void tr_model_folders_remove(tr_model_folders_t *folders, const char *name) {
  tr_lock(&folders->mutex);
  bool has_root = *folders->root.text;
  tr_unlock(&folders->mutex);
  if (!has_root) return;
  tr_path_t path;
  tr_status_t status = tr_model_file_path(folders->root.text, name, &path);
  if (!status) remove_tree(path.text);
  tr_status_free(status);
}

tr_status_t tr_model_folders_list(tr_model_folders_t *folders, tr_buf_t *out_names) {
  return folders->is_durable ? tr_files_list(&no_limits, &folders->root, "", out_names) : TR_OK;
}
