// What a run is waiting for, in a form that any thread can read while the run goes on. That is the kernels and the
// pulls that are listed here, and the receives in the run's rendezvous.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "monitor/report.h"
#include "rendezvous/rendezvous.h"

enum { TR_MAX_LISTED_KERNELS = 32 };

// Start from a zeroed one.
typedef struct {
  // The running kernels that are expensive or asynchronous. A kernel that finds no free entry is not listed.
  uint32_t taken;  // Has a bit for each entry that is in use. Only the execution's owner touches it.
  struct {
    // Relaxed: what a node points to was written before the run began, and a stale time only shows a wrong duration.
    _Atomic(const struct tr_node_details *) node;
    _Atomic int64_t since;
  } kernels[TR_MAX_LISTED_KERNELS];

  tr_mutex_t mutex;  // Guards `pulls`.
  tr_list_t pulls;   // Of tr_transfer_wait_t: the receives on pulled routes, which wait in no rendezvous of the run.
} tr_waits_t;

// Up to a few milliseconds behind tr_now, and much cheaper.
static inline int64_t tr_coarse_now(void) { return tr_read_clock(CLOCK_MONOTONIC_COARSE); }

// Lists a kernel. Returns the bit of the entry that it took, which tr_waits_remove needs, or zero if none was free.
static inline uint32_t tr_waits_add(tr_waits_t *waits, const struct tr_node_details *node) {
  if (waits->taken == UINT32_MAX) return 0;
  int entry = __builtin_ctz(~waits->taken);
  atomic_store_explicit(&waits->kernels[entry].since, tr_coarse_now(), memory_order_relaxed);
  atomic_store_explicit(&waits->kernels[entry].node, node, memory_order_relaxed);
  waits->taken |= UINT32_C(1) << entry;
  return UINT32_C(1) << entry;
}

static inline void tr_waits_remove(tr_waits_t *waits, uint32_t bit) {
  atomic_store_explicit(&waits->kernels[__builtin_ctz(bit)].node, NULL, memory_order_relaxed);
  waits->taken &= ~bit;
}

// Appends the first few waits, with the kernels first: "'name' (Op), 'tensor' (from TASK)". The plan must be alive.
void tr_waits_describe(tr_waits_t *waits, tr_rendezvous_t *rendezvous, tr_buf_t *text);

// Adds all waits to the report. The plan must be alive.
void tr_waits_report(tr_waits_t *waits, tr_rendezvous_t *rendezvous, uint64_t step, tr_report_t *report);
