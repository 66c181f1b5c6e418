// A limit on all that the process takes from Tryst's allocator: graphs, plans, strings, tables and kernels' scratch
// space as well as tensors. Thread-safe.
//
// Past the limit, whatever grows is refused within 64 KiB, while work that frees as much as it takes goes on. So
// the process can still answer, drain a queue or close a session.
#pragma once

#include "base/status.h"

// Replaces the allocator. Call it once, while no other thread allocates.
void tr_heap_set_limit(size_t limit);

// Each thread's latest 64 KiB may be missing. Zero if there is no limit.
size_t tr_heap_in_use(void);

// RESOURCE_EXHAUSTED if the heap is well past its limit, which only many small pieces of work can bring about. Call it
// before work that may leave something behind.
tr_status_t tr_heap_admit(void);
