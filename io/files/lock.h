// Locks that let only one writer at a time change a path. The writers may be threads, processes, or machines that share
// the folder.
//
// The lock on PATH is the file PATH.draft-lock, which exists only while the lock is held. If a dead process has left
// that file behind, the next writer takes it over.
#pragma once

#include <sys/types.h>

#include "io/files/files.h"

// The lock on one path. A zeroed lock is not held.
typedef struct {
  char *path;  // The path of the lock file.
  int descriptor;
  void *mapping;  // If not NULL, this memory mapping keeps the file open, and `descriptor` is closed.
  dev_t device;
  ino_t inode;
  bool is_held;
  // A set may contain the same path several times, perhaps spelled differently. This is the position of the first lock
  // in the set that is on the same path.
  int64_t first;
} tr_path_lock_t;

// Several locks that are acquired together. A zeroed set is empty.
typedef struct {
  tr_path_lock_t *locks;
  int64_t count;
} tr_lock_set_t;

// `capacity` is the number of paths that will be added.
tr_status_t tr_lock_set_init(tr_lock_set_t *set, int64_t capacity);
tr_status_t tr_lock_set_add(tr_lock_set_t *set, const tr_files_t *files, const tr_path_t *path);

// Waits until it holds all locks of the set, or until `files` is cancelled. It holds none of them while it waits, so
// two sets cannot deadlock. It skips a path whose folder does not exist.
tr_status_t tr_lock_set_acquire(tr_lock_set_t *set, const tr_files_t *files);

// Whether the set holds the lock on the path that was added at `position`.
static inline bool tr_lock_set_covers(const tr_lock_set_t *set, int64_t position) {
  return set->locks[set->locks[position].first].is_held;
}

// Makes a set that contains only `path`, and acquires it.
tr_status_t tr_lock_path(const tr_files_t *files, const tr_path_t *path, tr_lock_set_t *out_set);

void tr_lock_set_deinit(tr_lock_set_t *set);
#define TR_AUTO_LOCK_SET TR_CLEANUP(tr_lock_set_deinit) tr_lock_set_t
