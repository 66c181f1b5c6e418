#include "io/files/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/random.h"

enum { MAX_PAUSE_MICROSECONDS = 4000, STALE_SECONDS = 60, MAX_DESCRIPTORS = 8 };
enum { OPEN_FLAGS = O_RDWR | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK };

tr_status_t tr_lock_set_init(tr_lock_set_t *set, int64_t capacity) {
  set->locks = tr_alloc_array((size_t)capacity, sizeof *set->locks);
  return set->locks ? TR_OK : tr_out_of_memory();
}

tr_status_t tr_lock_set_add(tr_lock_set_t *set, const tr_files_t *files, const tr_path_t *path) {
  tr_path_t own;
  TR_TRY(tr_path_make(tr_str(path->text), TR_TEMP_FILE_MARK "lock", &own));
  TR_TRY(tr_files_admit_entry(files, &own));
  return (set->locks[set->count++].path = tr_strdup(own.text)) ? TR_OK : tr_out_of_memory();
}

static bool is_on(const tr_path_lock_t *lock, const struct stat *info) {
  return lock->device == info->st_dev && lock->inode == info->st_ino;
}

static bool is_gone(int error) { return error == ENOENT || error == ESTALE; }

// A holder removes the file before it lets go. This opens the name again, since NFS may answer stat from its cache.
static tr_status_t check_name(const tr_path_lock_t *lock, bool *out_is_same) {
  *out_is_same = false;
  int descriptor = open(lock->path, OPEN_FLAGS);
  if (descriptor < 0) return is_gone(errno) ? TR_OK : tr_system_error(errno, "cannot lock '%s'", lock->path);
  struct stat info;
  *out_is_same = fstat(descriptor, &info) == 0 && is_on(lock, &info);
  close(descriptor);
  return TR_OK;
}

// Some network file systems are mounted without locks. There the file belongs to whoever made it, until it is stale.
static tr_status_t take(tr_path_lock_t *lock, bool is_new, const struct stat *info) {
  if (flock(lock->descriptor, LOCK_EX | LOCK_NB) == 0) return check_name(lock, &lock->is_held);
  if (errno == EWOULDBLOCK) return TR_OK;
  lock->is_held = is_new;
  bool is_stale = false;
  if (!is_new && tr_wall_time() / TR_SECOND - info->st_mtime > STALE_SECONDS) TR_TRY(check_name(lock, &is_stale));
  if (is_stale) unlink(lock->path);
  return TR_OK;
}

// A merge may have more parts than a process has descriptors. A mapping keeps a file open, and so locked, without one.
static void trade_descriptor(tr_path_lock_t *lock) {
  void *mapping = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, lock->descriptor, 0);
  if (mapping == MAP_FAILED) return;
  lock->mapping = mapping;
  close(lock->descriptor);
}

// Whoever may write to the folder must be able to wait for the lock, and to take it over.
static void share_with_folder(const tr_path_lock_t *lock) {
  tr_path_t folder;
  stpcpy(folder.text, lock->path);
  tr_path_folder(&folder, &folder);
  struct stat info;
  if (stat(folder.text, &info) == 0) fchmod(lock->descriptor, (info.st_mode & 0666) | S_IRUSR | S_IWUSR);
}

static tr_status_t try_lock(tr_lock_set_t *set, int64_t position, bool *out_is_busy) {
  tr_path_lock_t *lock = &set->locks[position];
  lock->first = position;
  lock->descriptor = open(lock->path, OPEN_FLAGS | O_CREAT | O_EXCL, 0666);
  bool is_new = lock->descriptor >= 0;
  if (is_new) {
    share_with_folder(lock);
  } else if (errno == ENOENT) {
    return TR_OK;
  } else if (errno == EEXIST) {
    lock->descriptor = open(lock->path, OPEN_FLAGS);
  }
  struct stat info;
  if (lock->descriptor < 0 || fstat(lock->descriptor, &info)) {
    *out_is_busy = is_gone(errno);  // Its holder has just let go.
    tr_status_t status = *out_is_busy ? TR_OK : tr_system_error(errno, "cannot lock '%s'", lock->path);
    if (lock->descriptor >= 0) close(lock->descriptor);
    return status;
  }
  lock->device = info.st_dev;
  lock->inode = info.st_ino;
  for (int64_t i = 0; !is_new && i < position; i++) {
    if (set->locks[i].is_held && is_on(&set->locks[i], &info)) lock->first = i;
  }
  tr_status_t status = lock->first == position ? take(lock, is_new, &info) : TR_OK;
  if (!lock->is_held) close(lock->descriptor);
  if (lock->is_held && position >= MAX_DESCRIPTORS) trade_descriptor(lock);
  *out_is_busy = !tr_lock_set_covers(set, position);
  return status;
}

static void release(tr_lock_set_t *set) {
  for (int64_t i = 0; i < set->count; i++) {
    tr_path_lock_t *lock = &set->locks[i];
    if (!lock->is_held) continue;
    unlink(lock->path);
    if (lock->mapping) {
      munmap(lock->mapping, 1);
    } else {
      close(lock->descriptor);
    }
    lock->mapping = NULL;
    lock->is_held = false;
  }
}

// It polls, because a thread that waits in flock cannot be cancelled.
tr_status_t tr_lock_set_acquire(tr_lock_set_t *set, const tr_files_t *files) {
  for (;;) {
    bool is_busy = false;
    for (int64_t i = 0; i < set->count && !is_busy; i++) TR_TRY(try_lock(set, i, &is_busy));
    TR_TRY(tr_files_check_cancel(files));
    if (!is_busy) return TR_OK;
    release(set);
    usleep((useconds_t)(tr_random_id() % MAX_PAUSE_MICROSECONDS));
  }
}

tr_status_t tr_lock_path(const tr_files_t *files, const tr_path_t *path, tr_lock_set_t *out_set) {
  *out_set = (tr_lock_set_t){0};
  TR_TRY(tr_lock_set_init(out_set, 1));
  TR_TRY(tr_lock_set_add(out_set, files, path));
  TR_TRY(tr_lock_set_acquire(out_set, files));
  return tr_lock_set_covers(out_set, 0) ? TR_OK : tr_system_error(ENOENT, "cannot write '%s'", path->text);
}

void tr_lock_set_deinit(tr_lock_set_t *set) {
  release(set);
  for (int64_t i = 0; i < set->count; i++) tr_free(set->locks[i].path);
  tr_free(set->locks);
  *set = (tr_lock_set_t){0};
}
