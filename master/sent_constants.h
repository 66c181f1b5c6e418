// Sends each large constant of a session to a task once, however many partitions have it (SharedConstant in
// link.proto).
#pragma once

#include "base/index.h"
#include "base/sync.h"
#include "proto/link.pb-c.h"

// The constants that a session's tasks are known to have. Start from a zeroed one. Thread-safe.
typedef struct {
  tr_mutex_t mutex;  // Guards the rest.
  tr_arena_t arena;
  tr_index_t keys;
} tr_known_constants_t;

static inline void tr_known_constants_deinit(tr_known_constants_t *known) { tr_arena_deinit(&known->arena); }

typedef struct {
  int64_t task;
  uint64_t digest[2];
} tr_constant_key_t;

typedef TR_VECTOR(tr_constant_key_t) tr_constant_keys_t;

// Lists the large constants of the message's graph in the message, and leaves out the contents that its task has. Adds
// the keys of the others to `sent`. All that this adds lives in `arena`.
tr_status_t tr_known_constants_omit(tr_known_constants_t *known, Tryst__V1__RegisterPartition *message,
                                    tr_arena_t *arena, tr_constant_keys_t *sent);

// Call this once the tasks have registered the partitions that had these constants.
tr_status_t tr_known_constants_add(tr_known_constants_t *known, const tr_constant_keys_t *sent);
