#include "executor/locking.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "device/save_hold.h"
#include "tensor/save_copies.h"

static int compare_addresses(const void *a, const void *b) {
  uintptr_t left = (uintptr_t) * (tr_group_lock_t *const *)a, right = (uintptr_t) * (tr_group_lock_t *const *)b;
  return (left > right) - (left < right);
}

void tr_locks_init(tr_locks_t *set, tr_group_lock_t **locks, int count) {
  if (count > 1) qsort(locks, (size_t)count, sizeof(tr_group_lock_t *), compare_addresses);
  *set = (tr_locks_t){.locks = locks};
  for (int i = 0; i < count; i++) {
    if (i == 0 || locks[i] != locks[i - 1]) locks[set->count++] = locks[i];
  }
}

static void release_first(tr_group_lock_t **locks, int count) {
  while (count) tr_group_lock_release(locks[--count]);
}

void tr_locks_release(tr_locks_t *set) {
  if (!set->is_held) return;
  set->is_held = false;
  if (set->count) tr_hold_end(&set->hold, &set->locks[0]->exclusive_nanos);
  release_first(set->locks, set->count);
}

void tr_lock_request_destroy(tr_lock_request_t *request) {
  if (!request) return;
  release_first(request->locks, request->held_count);
  for (int i = 0; i < request->count; i++) tr_release(request->locks[i]->resource);
  tr_status_free(request->refusal);
  tr_free(request);
}

// Takes over the locks that were granted while the call was parked, if they are the ones that it wants now.
static bool take_granted(tr_call_t *call, tr_locks_t *set, tr_lock_group_t group) {
  tr_lock_request_t *granted = call->granted;
  call->granted = NULL;
  set->group = granted->waiter.group;
  bool suits = (set->group == group || set->group == TR_EXCLUSIVE) && set->count && granted->count == set->count &&
               memcmp(granted->locks, set->locks, (size_t)set->count * sizeof(tr_group_lock_t *)) == 0;
  if (suits) granted->held_count = 0;
  tr_lock_request_destroy(granted);
  return suits;
}

static bool take_free(tr_locks_t *set, tr_lock_group_t group) {
  set->group = group;
  for (int i = 0; i < set->count; i++) {
    if (tr_group_lock_try(set->locks[i], group)) continue;
    release_first(set->locks, i);
    return false;
  }
  return true;
}

bool tr_call_try_lock(tr_call_t *call, tr_locks_t *set, tr_lock_group_t group) {
  set->is_held = (call->granted && take_granted(call, set, group)) || take_free(set, group);
  if (set->is_held && set->count && set->group == TR_EXCLUSIVE) tr_hold_begin(&set->hold, TR_LOCK_SITE());
  return set->is_held;
}

tr_status_t tr_call_park(tr_call_t *call, tr_locks_t *set, tr_lock_group_t group) {
  tr_locks_release(set);
  tr_lock_request_t *request = tr_alloc(sizeof *request + (size_t)set->count * sizeof(tr_group_lock_t *));
  if (!request) return tr_out_of_memory();
  *request = (tr_lock_request_t){.waiter.group = group, .count = set->count};
  for (int i = 0; i < set->count; i++) {
    request->locks[i] = set->locks[i];
    tr_retain(set->locks[i]->resource);
  }
  call->awaited = request;
  return tr_error(TR_UNAVAILABLE, "a resource is busy");
}

// It asks for no locks, so that it shuts nobody out while it waits for a stream.
tr_status_t tr_call_move_to_stream(tr_call_t *call, tr_locks_t *set) {
  tr_locks_release(set);
  return tr_call_park(call, &(tr_locks_t){0}, TR_READERS);
}

tr_status_t tr_call_lock_to_block(tr_call_t *call, tr_locks_t *set) {
  if (call->granted && call->granted->needs_blocking_stream && tr_call_try_lock(call, set, TR_EXCLUSIVE)) return TR_OK;
  tr_status_t status = tr_call_park(call, set, TR_EXCLUSIVE);
  if (call->awaited) call->awaited->needs_blocking_stream = true;
  return status;
}

tr_status_t tr_call_wait_for_room(tr_call_t *call, tr_locks_t *set, tr_status_t status) {
  if (tr_status_code(status) != TR_RESOURCE_EXHAUSTED || call->awaited) return status;
  tr_status_t parked = tr_call_move_to_stream(call, set);
  if (call->awaited) {
    call->awaited->refusal = status;
  } else {
    tr_status_free(status);
  }
  return parked;
}

tr_status_t tr_call_make_writable(tr_call_t *call, tr_locks_t *set, tr_variable_t *variable) {
  if (tr_variable_is_writable(variable)) return TR_OK;
  if (set->group != TR_EXCLUSIVE) return tr_call_park(call, set, TR_EXCLUSIVE);
  TR_TRY(tr_call_expect(call, set, tr_variable_make_writable_nanos(variable)));
  return tr_call_wait_for_room(
      call, set, tr_variable_make_writable(variable, call->context->device, call->context->max_shard_threads));
}

tr_status_t tr_call_fold_overlay(tr_call_t *call, tr_locks_t *set, tr_variable_t *variable) {
  enum { MAX_SHARE_OF_COPIES = 10 };
  if (!variable->overlay) return TR_OK;
  const tr_memory_t *memory = tr_call_memory(call);
  size_t copies = tr_memory_save_copies(memory) + tr_tensor_bytes(&variable->value);
  if (!tr_is_held_by_save(&variable->value) || copies <= tr_memory_in_use(memory) / MAX_SHARE_OF_COPIES)
    return tr_call_make_writable(call, set, variable);
  return tr_call_wait_for_room(call, set, tr_error(TR_RESOURCE_EXHAUSTED, "a save holds variable %s", variable->name));
}

tr_status_t tr_call_read_variable(tr_call_t *call, tr_variable_t *variable, tr_dtype_t dtype, tr_tensor_t *out_value) {
  if (TR_UNLIKELY(!tr_variable_try_share(variable, out_value))) {
    TR_AUTO_LOCKS locks = {0};
    TR_TRY(tr_call_lock_one(call, &variable->lock, TR_READERS, &locks));
    TR_TRY(tr_call_fold_overlay(call, &locks, variable));
    tr_variable_share(variable, out_value);
  }
  return tr_variable_check_dtype(variable, out_value->dtype, dtype);
}
