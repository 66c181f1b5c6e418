// Paths, and who may use them. A path is either local, or the URL of an object: s3://BUCKET/KEY.
#pragma once

#include <limits.h>

#include "base/cancel.h"
#include "base/str.h"
#include "tensor/memory.h"

// The permissions and the limits of whoever is using files. A zeroed struct has no limits.
typedef struct {
  // An array that ends with NULL, of paths as tr_files_real_folder gives them. Any path outside them gives
  // PERMISSION_DENIED.
  const char *const *allowed_folders;
  tr_memory_t *memory;        // The budget for data that is read or is on its way to a store.
  const tr_cancel_t *cancel;  // Interrupts long reads and writes.
  uint64_t step_id;           // Zero outside a step.
} tr_files_t;

// Returns the reason for the cancellation if `files->cancel` has fired, and otherwise OK.
tr_status_t tr_files_check_cancel(const tr_files_t *files);

typedef struct {
  char text[PATH_MAX];
} tr_path_t;

// Whether `path` is in an object store. There, nothing can be renamed, linked, locked or appended to, and a folder is
// only a prefix that keys share.
static inline bool tr_path_is_in_store(const char *path) { return strncmp(path, "s3://", strlen("s3://")) == 0; }

// Concatenates `start` and `suffix` into a path. `start` may begin with "file://" or "s3://", and any other scheme
// gives UNIMPLEMENTED. A URL loses its repeated slashes and its "." folders, and must have no "..".
tr_status_t tr_path_make(tr_str_t start, const char *suffix, tr_path_t *out_path);

// Gives the folder that contains `path`.
void tr_path_folder(const tr_path_t *path, tr_path_t *out_folder);

// Whether `path` lies in an allowed folder. For a path that does not exist, the deepest existing folder above it
// decides.
bool tr_files_allow(const tr_files_t *files, const tr_path_t *path);

// Returns PERMISSION_DENIED unless `path` lies in an allowed folder.
tr_status_t tr_files_admit(const tr_files_t *files, const tr_path_t *path);

// Checks that a path may be renamed or replaced. Those operations act on a symbolic link itself, and a link may lie
// outside the allowed folders even though it points into them. So both the path and its folder must be allowed.
tr_status_t tr_files_admit_entry(const tr_files_t *files, const tr_path_t *path);
