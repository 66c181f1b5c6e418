// Where a seeded op is in its stream. That is part of its kernel's state, with two exceptions. TensorFlow makes the
// kernels of a dataset's function anew for each iterator, while Tryst compiles it once. And an eager op's stream must
// outlive its kernel, which a cache may drop.
#pragma once

#include "executor/kernel.h"
#include "kernels/random/philox.h"

// Calls of a function share their streams if their scopes are equal.
typedef struct tr_random_scope {
  tr_counters_t *positions;
  uint64_t key;  // Never zero.
} tr_random_scope_t;

// Deals out successive stretches of one stream. Thread-safe.
typedef struct {
  tr_philox_t origin;
  bool is_seeded;
  uint64_t counter_name;         // The node's TR_COUNTER_ATTR, or zero.
  _Atomic uint64_t blocks_used;  // Relaxed: it guards no other memory.
} tr_generator_t;

// Reads the attrs `seed` and `seed2`.
void tr_generator_init(const tr_node_t *node, tr_generator_t *generator);

tr_status_t tr_generator_reserve(tr_generator_t *generator, const tr_context_t *context, uint64_t blocks,
                                 tr_philox_t *out_philox);
