#include "base/heap.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/alloc.h"

enum {
  BATCH_SIZE = 64 << 10,
  // At one margin past the limit, tr_heap_admit fails. At two margins, no allocation may grow at all.
  MARGIN = 8 << 20,
};

static _Atomic int64_t limit = INT64_MAX / 2;
static _Atomic int64_t in_use;            // Relaxed: it orders nothing.
static _Thread_local int64_t unreported;  // What this thread has taken, less what it has freed.

static int64_t report(int64_t size) { return atomic_fetch_add_explicit(&in_use, size, memory_order_relaxed) + size; }

static void count(int64_t size) {
  unreported += size;
  if (TR_UNLIKELY(unreported < -BATCH_SIZE)) {
    report(unreported);
    unreported = 0;
  }
}

static bool try_count(int64_t size) {
  if (unreported + size <= BATCH_SIZE || size <= 0) {
    count(size);
    return true;
  }
  if (report(unreported + size) <= limit) {
    unreported = 0;
    return true;
  }
  // Far past the limit, the thread keeps a full batch as unreported, so that its next allocation is checked too.
  int64_t owed = report(-size) > limit + 2 * (int64_t)MARGIN ? BATCH_SIZE : 0;
  report(-owed);
  unreported = owed;
  return false;
}

static int64_t size_of(void *block) { return block ? (int64_t)malloc_usable_size(block) : 0; }

static void *reallocate(void *block, size_t size) {
  int64_t former_size = size_of(block);
  if (size > (size_t)limit || !try_count((int64_t)size - former_size)) return NULL;
  void *result = realloc(block, size);
  count((result ? size_of(result) : former_size) - (int64_t)size);
  return result;
}

static void release(void *block) {
  count(-size_of(block));
  free(block);
}

void tr_heap_set_limit(size_t new_limit) {
  limit = (int64_t)TR_MIN(new_limit, (size_t)INT64_MAX / 4);
  tr_allocator_set((tr_allocator_t){reallocate, release});
}

void tr_heap_move_limit(ptrdiff_t size) { limit += size; }

size_t tr_heap_in_use(void) {
  int64_t size = atomic_load_explicit(&in_use, memory_order_relaxed);
  return size > 0 ? (size_t)size : 0;  // Blocks from before the limit was set are counted only when they are freed.
}

tr_status_t tr_heap_admit(void) {
  size_t size = tr_heap_in_use();
  if (size <= (size_t)limit + MARGIN) return TR_OK;
  return tr_error(TR_RESOURCE_EXHAUSTED,
                  "the process holds %zu bytes, which is past its limit (--memory-limit): close sessions, or reset",
                  size);
}
