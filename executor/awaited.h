// The nodes that a run is waiting for, kept where any thread can read them while the run goes on.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/buf.h"

// Half of the places are for kernels, so that the many receives of a step cannot hide them.
enum { TR_AWAITED_PLACES = 32 };

// Start from a zeroed one. A node that finds no free place is not listed.
typedef struct {
  uint32_t taken;  // A bit for each place. For the run's owner.
  // Relaxed: what they point to was written before the run began.
  _Atomic(const struct tr_node_details *) places[TR_AWAITED_PLACES];
} tr_awaited_t;

// Returns the bit of the place that it took, or zero.
static inline uint32_t tr_awaited_add(tr_awaited_t *awaited, const struct tr_node_details *node, bool is_kernel) {
  uint32_t free_places = ~awaited->taken & (is_kernel ? UINT16_MAX : ~(uint32_t)UINT16_MAX);
  if (!free_places) return 0;
  int place = __builtin_ctz(free_places);
  atomic_store_explicit(&awaited->places[place], node, memory_order_relaxed);
  awaited->taken |= UINT32_C(1) << place;
  return UINT32_C(1) << place;
}

static inline void tr_awaited_remove(tr_awaited_t *awaited, uint32_t bit) {
  atomic_store_explicit(&awaited->places[__builtin_ctz(bit)], NULL, memory_order_relaxed);
  awaited->taken &= ~bit;
}

// Appends the first few as "'name' (Op), ...", with the kernels first. The plan must be alive.
void tr_awaited_describe(const tr_awaited_t *awaited, tr_buf_t *text);
