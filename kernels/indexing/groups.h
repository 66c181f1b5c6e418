// Sorts the slices of a tensor into groups of equal ones. Zero equals minus zero, and NaN equals nothing.
#pragma once

#include "executor/kernel.h"

// Groups are numbered in the order in which they first occur.
typedef struct {
  tr_tensor_t of_slice;  // int32
  tr_tensor_t firsts;    // int64: the first slice of each group.
} tr_groups_t;

static inline void tr_groups_deinit(tr_groups_t *groups) {
  tr_tensor_release(&groups->of_slice);
  tr_tensor_release(&groups->firsts);
}

#define TR_AUTO_GROUPS TR_CLEANUP(tr_groups_deinit) tr_groups_t

// For bools, reals and strings. A secret `seed` keeps a client from choosing keys that collide; the result does not
// depend on it. `out_groups` starts zeroed, and needs its deinit even after a failure.
tr_status_t tr_find_groups(const tr_call_t *call, const tr_tensor_t *tensor, int axis, uint64_t seed,
                           tr_groups_t *out_groups);
