// Limits the total memory that the process takes from Tryst's allocator. That covers graphs, plans, strings, tables and
// the scratch space of kernels, as well as tensors. Thread-safe.
//
// Once the process is past the limit, a thread whose use keeps growing has an allocation refused within 64 KiB. A
// thread that frees as much as it allocates can go on. So the process can still answer requests, drain a queue or close
// a session.
#pragma once

#include <stddef.h>

#include "base/status.h"

// Installs an allocator that enforces `limit`. Call this once, while no other thread allocates.
void tr_heap_set_limit(size_t limit);

// Raises the limit by `size`, or lowers it again.
void tr_heap_move_limit(ptrdiff_t size);

// Returns the bytes in use, or zero if no limit was set. Threads report in batches, so up to 64 KiB for each thread may
// be missing.
size_t tr_heap_in_use(void);

// Returns RESOURCE_EXHAUSTED if the heap is well past its limit. It only gets there through many pieces of work that
// are each too small to be refused. Call this before work that may leave memory allocated when it ends.
tr_status_t tr_heap_admit(void);
