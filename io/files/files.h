// The one way from kernels to the file system. Every path is checked here, and every error names its file.
// These functions wait on the disk, so the kernels that call them are TR_KERNEL_BLOCKING.
#pragma once

#include <limits.h>

#include "base/buf.h"
#include "base/cancel.h"
#include "tensor/elements.h"

// On whose behalf files are used. A zeroed one has no limits.
typedef struct {
  const char *const *allowed_folders;  // As from realpath, ending with NULL. Other paths are PERMISSION_DENIED.
  tr_memory_t *memory;                 // For what is read.
  const tr_cancel_t *cancel;           // Stops long reads and writes.
  uint64_t step_id;                    // Zero outside a step.
} tr_files_t;

tr_status_t tr_files_check_cancel(const tr_files_t *files);

typedef struct {
  char text[PATH_MAX];
} tr_path_t;

// Joins two parts into a local path. It may start with "file://"; other schemes are UNIMPLEMENTED.
tr_status_t tr_path_make(tr_str_t start, const char *suffix, tr_path_t *out_path);

// The folder that holds `path`.
void tr_path_folder(const tr_path_t *path, tr_path_t *out_folder);

// A path that does not exist is judged by the deepest folder above it that does.
bool tr_files_allow(const tr_files_t *files, const tr_path_t *path);

// For a path that is to be renamed or replaced. That acts on a symbolic link itself, which may lie outside the allowed
// folders while it points inside.
tr_status_t tr_files_admit_entry(const tr_files_t *files, const tr_path_t *path);

// Fails if something other than a regular file has this path.
tr_status_t tr_files_check_regular(const tr_path_t *path);

// An open regular file. Devices and pipes are refused, as they could stall a stream for good. A zeroed one is closed.
typedef struct {
  char *path;
  int descriptor;
  uint64_t size;  // When it was opened.
} tr_file_t;

tr_status_t tr_file_open(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file);

// Makes the file, and the folders above it, if need be.
tr_status_t tr_file_open_to_append(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file);

// Makes a new file, and the folders above it if need be.
tr_status_t tr_file_create(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file);

void tr_file_close(tr_file_t *file);
#define TR_AUTO_FILE TR_CLEANUP(tr_file_close) tr_file_t

// Gives fewer than `size` bytes only at the end of the file.
tr_status_t tr_file_read_some(const tr_files_t *files, const tr_file_t *file, uint64_t offset, void *bytes, size_t size,
                              size_t *out_size);

// DATA_LOSS if the file ends too soon.
tr_status_t tr_file_read(const tr_files_t *files, const tr_file_t *file, uint64_t offset, void *bytes, size_t size);

// Sets an element of a string tensor to the contents of a file.
tr_status_t tr_file_read_all(const tr_files_t *files, const tr_path_t *path, tr_tensor_t *tensor, int64_t index);

tr_status_t tr_file_append(const tr_files_t *files, tr_file_t *file, tr_str_t bytes);

// Appends all of `record` or none of it, since half a record would hide all that follow. For a file's only writer.
tr_status_t tr_file_append_record(tr_file_t *file, tr_str_t record);

// Replaces a file as a whole, through a symbolic link if it is one, and keeps its permissions. Of writes that overlap,
// the one that started last stays.
tr_status_t tr_file_write_all(const tr_files_t *files, const tr_path_t *path, tr_str_t bytes);

// A file that is written under a temporary name, so that its path holds either all of it or what it held before.
typedef struct {
  tr_file_t file;
  tr_path_t path;
  tr_buf_t pending;
  int64_t start;           // When the write started, by the file system's clock. The file records that if it can.
  int64_t replaced_start;  // What the file that was at the path then had recorded.
} tr_temp_file_t;

#define TR_TEMP_FILE_MARK ".draft-"  // In the name of every temporary file.

// Also removes the temp files for this path that dead processes have left. A symbolic link is replaced, not followed.
tr_status_t tr_temp_file_create(const tr_files_t *files, const tr_path_t *path, tr_temp_file_t *out_temp);

// For a temp file that is part of a write that started earlier.
void tr_temp_file_set_start(tr_temp_file_t *temp, int64_t start);

// Whether a write that started later has replaced the file meanwhile, as a retry does. Then this one counts as having
// come first, and is not to be published. Ask with the path locked (io/files/lock.h).
bool tr_temp_file_is_overtaken(const tr_temp_file_t *temp);

tr_status_t tr_temp_file_append(const tr_files_t *files, tr_temp_file_t *temp, tr_str_t bytes);

// Waits until the bytes are on the disk. A full disk shows by then, so finish all of a set before publishing any.
tr_status_t tr_temp_file_finish(const tr_files_t *files, tr_temp_file_t *temp);
tr_status_t tr_temp_file_publish(const tr_files_t *files, tr_temp_file_t *temp);

// Removes a temp file that was not published.
void tr_temp_file_deinit(tr_temp_file_t *temp);
#define TR_AUTO_TEMP_FILE TR_CLEANUP(tr_temp_file_deinit) tr_temp_file_t

// Waits until the new name is on the disk.
tr_status_t tr_files_rename(const tr_files_t *files, const tr_path_t *from, const tr_path_t *to);

// Gives a file a second name, in place of whatever has it, and waits until that is on the disk. Some file systems
// cannot.
tr_status_t tr_files_link(const tr_files_t *files, const tr_path_t *from, const tr_path_t *to);

// These remove a file, or an empty folder, if they can. A symbolic link to a folder is no folder.
void tr_files_remove(const tr_files_t *files, const tr_path_t *path);
void tr_files_remove_folder(const tr_files_t *files, const tr_path_t *path);
