// The only way in which kernels reach files, whether those are local or in an object store. Every path is checked here
// against the allowed folders, and every error names its file. These functions wait for the disk or the network, so a
// kernel that calls them must have the flag TR_KERNEL_BLOCKING.
#pragma once

#include "base/buf.h"
#include "io/files/path.h"
#include "tensor/elements.h"

typedef struct {
  bool exists;  // Whether there is a regular file. If not, the other fields are zero.
  uint64_t size;
  char version[160];  // Text that changes when the file is replaced.
} tr_file_info_t;

// A missing file is no error.
tr_status_t tr_files_stat(const tr_files_t *files, const tr_path_t *path, tr_file_info_t *out_info);

// In an object store, a folder exists if any key lies in it.
tr_status_t tr_files_is_folder(const tr_files_t *files, const tr_path_t *path, bool *out_is_folder);

// Appends the names of the files and folders in `folder` that start with `name_start`. Each is followed by a zero byte,
// and they are in the order of strcmp. A missing folder is empty.
tr_status_t tr_files_list(const tr_files_t *files, const tr_path_t *folder, const char *name_start,
                          tr_buf_t *out_names);

// Gives a folder's canonical path, which ends in no slash. A local folder must exist. An object store is not asked.
tr_status_t tr_files_real_folder(const tr_files_t *files, const tr_path_t *folder, tr_path_t *out_real);

// Makes a folder and those above it, if they do not exist, and gives its canonical path.
tr_status_t tr_files_make_folder(const tr_files_t *files, const tr_path_t *folder, tr_path_t *out_real);

// An open regular file. Devices and pipes cannot be opened, because they could block a stream for ever. A zeroed file
// is closed.
typedef struct {
  char *path;
  int descriptor;               // Negative in an object store.
  uint64_t size;                // The size of the file when it was opened.
  struct tr_s3_reader *object;  // NULL for a local file.
} tr_file_t;

tr_status_t tr_file_open(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file);

// Opens a local file for appending. Creates the file and the folders above it if they do not exist.
tr_status_t tr_file_open_to_append(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file);

void tr_file_close(tr_file_t *file);
#define TR_AUTO_FILE TR_CLEANUP(tr_file_close) tr_file_t

// Reads up to `size` bytes at `offset`. It reads fewer only if the file ends. Several threads may read one file.
// An object is read ahead while the reads follow one another, and a large read goes straight into `bytes`, as parallel
// ranges. Returns ABORTED if the object has been replaced since it was opened.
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
// points to is replaced. If several writes overlap, the one that started last wins, or in an object store the one that
// ends last.
tr_status_t tr_file_write_all(const tr_files_t *files, const tr_path_t *path, tr_str_t bytes);

// A file that is written under a temporary name, and is then published by renaming it to `path`. So `path` always holds
// either the whole new file or what it held before. In an object store it is an upload that has not been completed,
// so `path` must not change there.
typedef struct {
  tr_file_t file;
  tr_path_t path;
  struct tr_s3_upload *upload;  // NULL for a local file, which uses the fields below.
  tr_buf_t pending;             // Bytes that have been appended but not yet written.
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

// Publishes a finished temp file only if nothing is at its `path`. Otherwise returns ALREADY_EXISTS. Of several that
// race, exactly one succeeds.
tr_status_t tr_temp_file_publish_new(const tr_files_t *files, tr_temp_file_t *temp);

// Closes the temp file, and removes it unless it was published.
void tr_temp_file_deinit(tr_temp_file_t *temp);
#define TR_AUTO_TEMP_FILE TR_CLEANUP(tr_temp_file_deinit) tr_temp_file_t

// Aborts the unfinished uploads to those paths in `folder` whose names start with `name_start`. Writers that were
// killed leave them behind, and no listing shows them. A writer that is still alive fails. Does nothing in a local
// folder, where unfinished files have names that contain TR_TEMP_FILE_MARK.
tr_status_t tr_files_abort_uploads(const tr_files_t *files, const tr_path_t *folder, const char *name_start);

// Renames a local file, and waits until the new name is on the disk.
tr_status_t tr_files_rename(const tr_files_t *files, const tr_path_t *from, const tr_path_t *to);

// Makes `to` a hard link to the local file `from`, replacing any file at `to`, and waits until the link is on the disk.
// Fails on file systems that have no hard links.
tr_status_t tr_files_link(const tr_files_t *files, const tr_path_t *from, const tr_path_t *to);

// Removes a file if it can.
void tr_files_remove(const tr_files_t *files, const tr_path_t *path);

// Removes an empty folder if it can. A symbolic link to a folder does not count as a folder.
void tr_files_remove_folder(const tr_files_t *files, const tr_path_t *path);
