// Sends each large constant of a session to a task once, however many partitions have it (SharedConstant in
// link.proto).
#pragma once

#include "base/index.h"
#include "base/sync.h"
#include "proto/link.pb-c.h"

// A session's large constants, and which tasks are known to have them. Start from a zeroed one. Thread-safe.
typedef struct {
  tr_mutex_t mutex;  // Guards the rest.
  tr_arena_t arena;
  tr_index_t numbers;  // By the address of a constant's content in the session's graph.
  tr_index_t keys;     // Of those that tasks have confirmed.
} tr_known_constants_t;

static inline void tr_known_constants_deinit(tr_known_constants_t *known) { tr_arena_deinit(&known->arena); }

typedef struct {
  int32_t task;
  int32_t number;
} tr_constant_key_t;

typedef TR_VECTOR(tr_constant_key_t) tr_constant_keys_t;

// Numbers the large constants of a part of the session's graph, which must stay as it is for as long as `known`.
tr_status_t tr_known_constants_index(tr_known_constants_t *known, const Tensorflow__GraphDef *def);

// Lists the indexed constants of the message's graph in the message, and leaves out the contents that its task has.
// Adds the keys of the others to `sent`. All that this adds lives in `arena`.
tr_status_t tr_known_constants_omit(tr_known_constants_t *known, Tryst__V1__RegisterPartition *message,
                                    tr_arena_t *arena, tr_constant_keys_t *sent);

// Call this once the tasks have registered the partitions that had these constants.
tr_status_t tr_known_constants_add(tr_known_constants_t *known, const tr_constant_keys_t *sent);
