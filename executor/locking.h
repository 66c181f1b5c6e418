// How a synchronous kernel locks resources without ever making its thread wait.
//
//   TR_AUTO_LOCKS locks = {0};
//   TR_TRY(tr_call_lock_one(call, &table->lock, TR_READERS, &locks));
//
// If a lock is busy, the kernel *parks*: it returns the status that it got, and holds no thread. Once the locks have
// been taken for it, it runs again from the start, on a host stream. So until it has its locks, a kernel must leave its
// inputs and all other state as they are. Outputs that it has set are released. A parked kernel can be cancelled.
#pragma once

#include "device/variable.h"
#include "executor/kernel.h"

// Locks that are taken together. Start from a zeroed set, and keep the resources alive until it has been released.
typedef struct {
  tr_group_lock_t **locks;  // Borrowed. In the order of their addresses, so that waiting for them cannot deadlock.
  int count;
  bool is_held;
  tr_lock_group_t group;  // While it is held. This may be TR_EXCLUSIVE, even if less was asked for.
  tr_hold_t hold;
  tr_group_lock_t *only_lock;  // Room for tr_call_lock_one.
} tr_locks_t;

// Sorts the array, drops repeated locks from it, and borrows it.
void tr_locks_init(tr_locks_t *set, tr_group_lock_t **locks, int count);

// Does nothing unless the set is held.
void tr_locks_release(tr_locks_t *set);
#define TR_AUTO_LOCKS TR_CLEANUP(tr_locks_release) tr_locks_t

// Takes all the locks or none, and returns which.
bool tr_call_try_lock(tr_call_t *call, tr_locks_t *set, tr_lock_group_t group);

// Releases the set if it is held, and returns the status with which the kernel parks until it has them for `group`.
TR_FAILS tr_status_t tr_call_park(tr_call_t *call, tr_locks_t *set, tr_lock_group_t group);

// Takes the locks, or parks.
static inline tr_status_t tr_call_lock(tr_call_t *call, tr_locks_t *set, tr_lock_group_t group) {
  return tr_call_try_lock(call, set, group) ? TR_OK : tr_call_park(call, set, group);
}

static inline tr_status_t tr_call_lock_one(tr_call_t *call, tr_group_lock_t *lock, tr_lock_group_t group,
                                           tr_locks_t *out_set) {
  *out_set = (tr_locks_t){.locks = &out_set->only_lock, .count = 1, .only_lock = lock};
  return tr_call_lock(call, out_set, group);
}

// Work that takes longer than this does not belong on a network thread.
enum { TR_BRIEF_NANOS = 50000 };

static inline bool tr_thread_has_time(double nanos) {
  return nanos <= TR_BRIEF_NANOS || tr_thread_kind() != TR_THREAD_NETWORK;
}

// Releases the set if it is held, and returns the status with which the kernel runs again on a host stream.
TR_FAILS tr_status_t tr_call_move_to_stream(tr_call_t *call, tr_locks_t *set);

// A kernel's `work` cannot see into resources. So a kernel that holds `set` calls this once it knows how long it will
// take. If that is too long for the present thread, it moves to a host stream.
static inline tr_status_t tr_call_expect(tr_call_t *call, tr_locks_t *set, double nanos) {
  return tr_thread_has_time(nanos) ? TR_OK : tr_call_move_to_stream(call, set);
}

// Does what tr_call_lock does for TR_EXCLUSIVE, but also moves the kernel to a blocking stream, where it may wait for
// files. The set may be empty.
tr_status_t tr_call_lock_to_block(tr_call_t *call, tr_locks_t *set);

// Consumes `status`, and returns it unless it is RESOURCE_EXHAUSTED. In that case the set is released, and the kernel
// parks and tries again for as long as a save is under way on its task (device/save_hold.h). It does so for a few more
// seconds as well, since a save's reads come before it, and since other readers let go too. Then it fails with
// `status`.
tr_status_t tr_call_wait_for_room(tr_call_t *call, tr_locks_t *set, tr_status_t status);

// Does what tr_variable_make_writable does. It parks first unless `set` is held exclusively, on a thread that has time,
// and it waits for room.
tr_status_t tr_call_make_writable(tr_call_t *call, tr_locks_t *set, tr_variable_t *variable);

// Gets rid of the variable's overlay, so that it can be read as a whole. If a save holds the buffer, this waits for the
// save rather than make a large copy.
tr_status_t tr_call_fold_overlay(tr_call_t *call, tr_locks_t *set, tr_variable_t *variable);

// Gives a tensor that shares the variable's value, which must be initialized and of `dtype`. This may park.
tr_status_t tr_call_read_variable(tr_call_t *call, tr_variable_t *variable, tr_dtype_t dtype, tr_tensor_t *out_value);

// The locks that a parked kernel needs. It keeps their resources alive. Only the executor looks into it.
typedef struct tr_lock_request {
  tr_lock_waiter_t waiter;
  tr_call_t *call;
  int64_t parked_at;
  tr_status_t refusal;  // Set if the kernel waits for room, and not for locks.
  tr_timer_t timer;
  bool needs_blocking_stream;
  int held_count;  // The first locks are held already.
  int count;
  tr_group_lock_t *locks[];
} tr_lock_request_t;

// Also releases the locks that it holds.
void tr_lock_request_destroy(tr_lock_request_t *request);
