// What a run is waiting for, as any thread can see it while the run goes on: the kernels and the pulls that are listed
// here, and the receives in its rendezvous.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "monitor/report.h"
#include "rendezvous/rendezvous.h"

enum { TR_MAX_LISTED_KERNELS = 32 };

// Start from a zeroed one.
typedef struct {
  // For kernels that are expensive or asynchronous. One that finds no free place is not listed.
  uint32_t taken;  // A bit for each place. For the run's owner.
  struct {
    // Relaxed: what a node points to was written before the run began, and a stale time only shows a wrong duration.
    _Atomic(const struct tr_node_details *) node;
    _Atomic int64_t since;
  } places[TR_MAX_LISTED_KERNELS];

  tr_mutex_t mutex;  // Guards the list.
  tr_list_t pulls;   // Of tr_transfer_wait_t: the receives on pulled routes, which wait in no rendezvous of the run.
} tr_waits_t;

// Up to a few milliseconds behind tr_now, and much cheaper.
static inline int64_t tr_coarse_now(void) { return tr_read_clock(CLOCK_MONOTONIC_COARSE); }

// Returns the bit of the place that it took, or zero.
static inline uint32_t tr_waits_add(tr_waits_t *waits, const struct tr_node_details *node) {
  if (waits->taken == UINT32_MAX) return 0;
  int place = __builtin_ctz(~waits->taken);
  atomic_store_explicit(&waits->places[place].since, tr_coarse_now(), memory_order_relaxed);
  atomic_store_explicit(&waits->places[place].node, node, memory_order_relaxed);
  waits->taken |= UINT32_C(1) << place;
  return UINT32_C(1) << place;
}

static inline void tr_waits_remove(tr_waits_t *waits, uint32_t bit) {
  atomic_store_explicit(&waits->places[__builtin_ctz(bit)].node, NULL, memory_order_relaxed);
  waits->taken &= ~bit;
}

// For these two the plan must be alive.

// Appends the first few, with the kernels first: "'name' (Op), 'tensor' (from TASK)".
void tr_waits_describe(tr_waits_t *waits, tr_rendezvous_t *rendezvous, tr_buf_t *text);

void tr_waits_report(tr_waits_t *waits, tr_rendezvous_t *rendezvous, uint64_t step, tr_report_t *report);
