// Keeps the writers of a path apart, whether they are threads, processes or machines that share the folder.
//
// A lock is the file PATH.draft-lock, which exists only while it is held. One that a dead process left is taken over.
#pragma once

#include <sys/types.h>

#include "io/files/files.h"

// A zeroed one is not held.
typedef struct {
  char *path;  // Of the lock's own file.
  int descriptor;
  void *mapping;  // Unless it is NULL, it keeps the file open in place of the descriptor.
  dev_t device;
  ino_t inode;
  bool is_held;
  int64_t first;  // The position in its set of the first lock on the same path, however that is spelled.
} tr_path_lock_t;

// Start from a zeroed one.
typedef struct {
  tr_path_lock_t *locks;
  int64_t count;
} tr_lock_set_t;

// `capacity` is the number of paths that will be added.
tr_status_t tr_lock_set_init(tr_lock_set_t *set, int64_t capacity);
tr_status_t tr_lock_set_add(tr_lock_set_t *set, const tr_files_t *files, const tr_path_t *path);

// Waits until it has all the locks, or is cancelled. It holds none while it waits, so sets cannot deadlock. A path
// whose folder does not exist is left out.
tr_status_t tr_lock_set_acquire(tr_lock_set_t *set, const tr_files_t *files);

static inline bool tr_lock_set_covers(const tr_lock_set_t *set, int64_t position) {
  return set->locks[set->locks[position].first].is_held;
}

// Makes and acquires a set of one.
tr_status_t tr_lock_path(const tr_files_t *files, const tr_path_t *path, tr_lock_set_t *out_set);

void tr_lock_set_deinit(tr_lock_set_t *set);
#define TR_AUTO_LOCK_SET TR_CLEANUP(tr_lock_set_deinit) tr_lock_set_t
