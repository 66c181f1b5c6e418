// The only way in which kernels reach the file system. Every path is checked here against the allowed folders, and
// every error names its file. These functions wait for the disk, so a kernel that calls them must have the flag
// TR_KERNEL_BLOCKING.
#pragma once

#include <limits.h>

#include "base/buf.h"
#include "base/cancel.h"
#include "tensor/elements.h"

// The permissions and the limits of whoever is using files. A zeroed struct has no limits.
typedef struct {
  // An array that ends with NULL, of paths as realpath returns them. Any path outside them gives PERMISSION_DENIED.
  const char *const *allowed_folders;
  tr_memory_t *memory;        // The budget for data that is read.
  const tr_cancel_t *cancel;  // Interrupts long reads and writes.
  uint64_t step_id;           // Zero outside a step.
} tr_files_t;

// Returns the reason for the cancellation if `files->cancel` has fired, and otherwise OK.
tr_status_t tr_files_check_cancel(const tr_files_t *files);

typedef struct {
  char text[PATH_MAX];
} tr_path_t;

// Concatenates `start` and `suffix` into a local path. `start` may begin with "file://". Any other scheme gives
// UNIMPLEMENTED.
tr_status_t tr_path_make(tr_str_t start, const char *suffix, tr_path_t *out_path);

// Gives the folder that contains `path`.
void tr_path_folder(const tr_path_t *path, tr_path_t *out_folder);

// Whether `path` lies in an allowed folder. For a path that does not exist, the deepest existing folder above it
// decides.
bool tr_files_allow(const tr_files_t *files, const tr_path_t *path);

// Checks that a path may be renamed or replaced. Those operations act on a symbolic link itself, and a link may lie
// outside the allowed folders even though it points into them. So both the path and its folder must be allowed.
tr_status_t tr_files_admit_entry(const tr_files_t *files, const tr_path_t *path);

// Fails if `path` exists and is not a regular file.
tr_status_t tr_files_check_regular(const tr_path_t *path);

// An open regular file. Devices and pipes cannot be opened, because they could block a stream for ever. A zeroed file
// is closed.
typedef struct {
  char *path;
  int descriptor;
  uint64_t size;  // The size of the file when it was opened.
} tr_file_t;

tr_status_t tr_file_open(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file);

// Opens a file for appending. Creates the file and the folders above it if they do not exist.
tr_status_t tr_file_open_to_append(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file);

// Creates a new file, and the folders above it if they do not exist.
tr_status_t tr_file_create(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file);

void tr_file_close(tr_file_t *file);
#define TR_AUTO_FILE TR_CLEANUP(tr_file_close) tr_file_t

// Reads up to `size` bytes at `offset`. It reads fewer only if the file ends.
tr_status_t tr_file_read_some(const tr_files_t *files, const tr_file_t *file, uint64_t offset, void *bytes, size_t size,
                              size_t *out_size);

// Reads exactly `size` bytes at `offset`. Returns DATA_LOSS if the file ends too soon.
tr_status_t tr_file_read(const tr_files_t *files, const tr_file_t *file, uint64_t offset, void *bytes, size_t size);

// Sets an element of a string tensor to the contents of a file.
tr_status_t tr_file_read_all(const tr_files_t *files, const tr_path_t *path, tr_tensor_t *tensor, int64_t index);

tr_status_t tr_file_append(const tr_files_t *files, tr_file_t *file, tr_str_t bytes);

// Appends all of `record` or none of it, because a partial record would make all later records unreadable. The caller
// must be the file's only writer.
tr_status_t tr_file_append_record(tr_file_t *file, tr_str_t record);

// Replaces the contents of a file atomically, and keeps its permissions. If `path` is a symbolic link, the file that it
// points to is replaced. If several writes overlap, the one that started last wins.
tr_status_t tr_file_write_all(const tr_files_t *files, const tr_path_t *path, tr_str_t bytes);

// A file that is written under a temporary name, and is then published by renaming it to `path`. So `path` always holds
// either the whole new file or what it held before.
typedef struct {
  tr_file_t file;
  tr_path_t path;
  tr_buf_t pending;  // Bytes that have been appended but not yet written.
  // When the write started, by the file system's clock. It is also stored in an extended attribute of the file, where
  // the file system allows that.
  int64_t start;
  int64_t replaced_start;  // The start time stored in the file that was at `path` when this write started.
} tr_temp_file_t;

// The name of every temp file contains this.
#define TR_TEMP_FILE_MARK ".draft-"

// Creates a temp file for `path`, and removes any temp files for that path that dead processes have left. If `path` is
// a symbolic link, publishing replaces the link and not its target.
tr_status_t tr_temp_file_create(const tr_files_t *files, const tr_path_t *path, tr_temp_file_t *out_temp);

// Sets the start time of a temp file that is part of a write that started earlier.
void tr_temp_file_set_start(tr_temp_file_t *temp, int64_t start);

// Whether a write that started later, such as a retry, has replaced the file in the meantime. If so, this write counts
// as having happened first, and must not be published. Call this with the path locked (io/files/lock.h).
bool tr_temp_file_is_overtaken(const tr_temp_file_t *temp);

tr_status_t tr_temp_file_append(const tr_files_t *files, tr_temp_file_t *temp, tr_str_t bytes);

// Waits until all bytes are on the disk. A full disk is reported here at the latest, so when several files belong
// together, finish all of them before publishing any.
tr_status_t tr_temp_file_finish(const tr_files_t *files, tr_temp_file_t *temp);

// Renames a finished temp file to its `path`.
tr_status_t tr_temp_file_publish(const tr_files_t *files, tr_temp_file_t *temp);

// Closes the temp file, and removes it unless it was published.
void tr_temp_file_deinit(tr_temp_file_t *temp);
#define TR_AUTO_TEMP_FILE TR_CLEANUP(tr_temp_file_deinit) tr_temp_file_t

// Renames a file, and waits until the new name is on the disk.
tr_status_t tr_files_rename(const tr_files_t *files, const tr_path_t *from, const tr_path_t *to);

// Makes `to` a hard link to `from`, replacing any file at `to`, and waits until the link is on the disk. Fails on file
// systems that have no hard links.
tr_status_t tr_files_link(const tr_files_t *files, const tr_path_t *from, const tr_path_t *to);

// Removes a file if it can.
void tr_files_remove(const tr_files_t *files, const tr_path_t *path);

// Removes an empty folder if it can. A symbolic link to a folder does not count as a folder.
void tr_files_remove_folder(const tr_files_t *files, const tr_path_t *path);
