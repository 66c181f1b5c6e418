// Each thread allocates from a stripe of its own, which has a pool, and some credit that it has drawn from the budget
// in advance. A buffer goes back to the stripe that it came from. Before a request is refused, all stripes give up
// their credit, so the limit is exact.
#include "tensor/memory.h"

#include <sanitizer/asan_interface.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/heap.h"
#include "base/stripes.h"
#include "tensor/save_copies.h"

enum {
  MIN_POOLED_SIZE = 1 << 16,
  CLASS_BITS = 2,  // Four size classes for each power of two, so at most a fifth of a block is wasted.
  // A block this large is rounded up less, so that a large variable takes at most 3% more of the budget than its size.
  MIN_HUGE_SIZE = 1 << 24,
  HUGE_ROUNDING_BITS = 5,
  CLASS_COUNT = 64 << CLASS_BITS,
  POOL_SHARE_OF_LIMIT = 8,
  CREDIT = 1 << 18,  // What a stripe draws in advance. It keeps at most twice as much.
};

// The parts of a buffer's `save_state`.
enum { SUPERSEDED = 1, COUNTED_AS_COPY = 2, ONE_HOLD = 4 };

typedef struct stripe stripe_t;

typedef struct buffer {
  tr_object_t object;
  stripe_t *stripe;  // NULL if it is not counted.
  size_t capacity;
  union {
    size_t object_count;  // While in use.
    bool is_stale;        // While pooled.
  };
  struct buffer *next_free;
  atomic_uint save_state;
} buffer_t;

// The atomics here order nothing. Those of a stripe change only under its mutex, and are atomic so that other threads
// can glance at them.
struct stripe {
  char padding[TR_CACHE_LINE];
  tr_memory_t *memory;
  tr_mutex_t mutex;  // Guards the fields below it.
  atomic_size_t credit;
  size_t buffer_count;
  bool keeps_memory;  // It has a reference to the memory's `storage`, until its last buffer is destroyed.
  _Atomic(buffer_t *) pool[CLASS_COUNT];
};

struct tr_memory {
  tr_object_t object;
  tr_object_t storage;  // Keeps this struct for the buffers that outlive `object`.
  size_t limit;
  stripe_t stripes[TR_LOCK_STRIPE_COUNT];
  atomic_size_t drawn;  // The bytes in use, and the credit of all stripes.
  atomic_size_t pooled_size;
  atomic_size_t hold_count;
  atomic_size_t save_copies;  // A part of `drawn`.
  // The most that was drawn for anything but those copies, since the last trim and between the two before it.
  atomic_size_t peak, former_peak;
};

static _Thread_local tr_need_t thread_need;

static stripe_t *own_stripe(tr_memory_t *memory) { return &memory->stripes[tr_stripe_of_thread()]; }

static void destroy_storage(tr_object_t *object) {
  tr_memory_t *memory = TR_CONTAINER_OF(object, tr_memory_t, storage);
  while (tr_memory_trim(memory)) continue;
  tr_free(memory);
}

static void destroy_memory(tr_object_t *object) {
  tr_memory_t *memory = (tr_memory_t *)object;
  TR_FOR_EACH_STRIPE (stripe, memory->stripes) {
    tr_lock(&stripe->mutex);
    stripe->keeps_memory = stripe->buffer_count > 0;
    if (stripe->keeps_memory) tr_retain(&memory->storage);
    tr_unlock(&stripe->mutex);
  }
  tr_release(&memory->storage);
}

tr_status_t tr_memory_create(size_t limit, tr_memory_t **out_memory) {
  static const tr_class_t type = {"memory", destroy_memory};
  static const tr_class_t storage_type = {"memory storage", destroy_storage};
  tr_memory_t *memory = *out_memory = TR_NEW(tr_memory_t);
  if (!memory) return tr_out_of_memory();
  tr_object_init(&memory->object, &type);
  tr_object_init(&memory->storage, &storage_type);
  memory->limit = TR_MIN(limit, SIZE_MAX / 4);
  TR_FOR_EACH_STRIPE (stripe, memory->stripes) stripe->memory = memory;
  return TR_OK;
}

tr_memory_t *tr_memory_retain(tr_memory_t *memory) { return (tr_memory_t *)tr_retain((tr_object_t *)memory); }

void tr_memory_release(tr_memory_t *memory) { tr_release((tr_object_t *)memory); }

size_t tr_memory_limit(const tr_memory_t *memory) { return memory->limit; }

// ---- The budget ----

size_t tr_memory_in_use(const tr_memory_t *memory) {
  size_t in_use = memory->drawn;
  TR_FOR_EACH_STRIPE (stripe, memory->stripes) {
    size_t credit = stripe->credit;
    in_use -= TR_MIN(credit, in_use);
  }
  return in_use;
}

// Adds `size` to `total`, unless that would pass `limit`.
static bool add_within(atomic_size_t *total, size_t size, size_t limit) {
  size_t former = *total;
  do {
    if (former > limit || size > limit - former) return false;
  } while (!atomic_compare_exchange_weak(total, &former, former + size));
  return true;
}

static size_t drawn_without_copies(const tr_memory_t *memory) {
  size_t drawn = memory->drawn, copies = memory->save_copies;
  return drawn - TR_MIN(copies, drawn);
}

// How far the calling thread may take `drawn`.
static size_t ceiling(const tr_memory_t *memory) {
  if (thread_need == TR_NEED_AT_ONCE || !memory->hold_count) return memory->limit + memory->save_copies;
  if (thread_need == TR_NEED_CAN_WAIT) return memory->limit;
  size_t peak = memory->peak, former_peak = memory->former_peak, now = drawn_without_copies(memory);
  size_t headroom = TR_MAX(TR_MAX(peak, former_peak), now) - now;
  return memory->limit - TR_MIN(headroom, memory->limit);
}

static bool draw(tr_memory_t *memory, size_t size) {
  if (!add_within(&memory->drawn, size, ceiling(memory))) return false;
  size_t now = drawn_without_copies(memory);
  if (now > memory->peak && thread_need != TR_NEED_SAVE_COPY) memory->peak = now;
  return true;
}

static void set_credit_locked(stripe_t *stripe, size_t credit) {
  atomic_store_explicit(&stripe->credit, credit, memory_order_relaxed);
}

// Fails if the budget is nearly used up.
static bool try_reserve_locked(stripe_t *stripe, size_t size) {
  tr_memory_t *memory = stripe->memory;
  size_t credit = stripe->credit;
  if (size <= credit) {
    set_credit_locked(stripe, credit - size);
    return true;
  }
  if (size > memory->limit) return false;
  bool has_spare = draw(memory, size - credit + CREDIT);
  if (!has_spare && !draw(memory, size - credit)) return false;
  set_credit_locked(stripe, has_spare ? CREDIT : 0);
  return true;
}

static void unreserve_locked(stripe_t *stripe, size_t size) {
  size_t credit = stripe->credit + size;
  size_t kept = credit > 2 * (size_t)CREDIT ? CREDIT : credit;
  set_credit_locked(stripe, kept);
  if (kept < credit) stripe->memory->drawn -= credit - kept;
}

static tr_status_t recall_credit_and_reserve(tr_memory_t *memory, size_t size) {
  TR_FOR_EACH_STRIPE (stripe, memory->stripes) {
    tr_lock(&stripe->mutex);
    memory->drawn -= atomic_exchange(&stripe->credit, 0);
  }
  bool fits = draw(memory, size);
  size_t in_use = memory->drawn;
  TR_FOR_EACH_STRIPE (stripe, memory->stripes) tr_unlock(&stripe->mutex);
  if (fits) return TR_OK;
  return tr_error(TR_RESOURCE_EXHAUSTED, "cannot allocate %zu bytes: %zu of the memory limit of %zu are in use", size,
                  in_use, memory->limit);
}

static tr_status_t reserve(stripe_t *stripe, size_t size, bool is_buffer) {
  tr_lock(&stripe->mutex);
  bool fits = try_reserve_locked(stripe, size);
  stripe->buffer_count += is_buffer;
  tr_unlock(&stripe->mutex);
  if (fits) return TR_OK;
  tr_status_t status = recall_credit_and_reserve(stripe->memory, size);
  if (status && is_buffer) {
    tr_lock(&stripe->mutex);
    stripe->buffer_count--;
    tr_unlock(&stripe->mutex);
  }
  return status;
}

tr_status_t tr_memory_reserve(tr_memory_t *memory, size_t size) {
  return memory ? reserve(own_stripe(memory), size, false) : TR_OK;
}

void tr_memory_unreserve(tr_memory_t *memory, size_t size) {
  if (!memory) return;
  stripe_t *stripe = own_stripe(memory);
  tr_lock(&stripe->mutex);
  unreserve_locked(stripe, size);
  tr_unlock(&stripe->mutex);
}

// ---- The pool ----

static int top_bit(size_t size) { return 63 - __builtin_clzll(size); }

static size_t capacity_for(size_t size) {
  int kept_bits = size < MIN_HUGE_SIZE ? CLASS_BITS : HUGE_ROUNDING_BITS;
  return ((size - 1) | (((size_t)1 << (top_bit(size) - kept_bits)) - 1)) + 1;
}

static size_t class_of(size_t capacity) {
  size_t fraction = capacity >> (top_bit(capacity) - CLASS_BITS) & ((1 << CLASS_BITS) - 1);
  return (size_t)top_bit(capacity) << CLASS_BITS | fraction;
}

static void set_pool_locked(stripe_t *stripe, size_t size_class, buffer_t *first) {
  atomic_store_explicit(&stripe->pool[size_class], first, memory_order_relaxed);
}

// Only the classes of huge blocks have several capacities.
static buffer_t *take_from_stripe(stripe_t *stripe, size_t capacity) {
  size_t size_class = class_of(capacity);
  if (!stripe->pool[size_class]) return NULL;
  tr_lock(&stripe->mutex);
  buffer_t *first = stripe->pool[size_class], **link = &first;
  while (*link && (*link)->capacity != capacity) link = &(*link)->next_free;
  buffer_t *buffer = *link;
  if (buffer) *link = buffer->next_free;
  set_pool_locked(stripe, size_class, first);
  tr_unlock(&stripe->mutex);
  return buffer;
}

// A thread takes the blocks of other threads before it allocates, so the pool does not grow with their number.
static buffer_t *take_pooled(tr_memory_t *memory, size_t capacity) {
  for (size_t i = 0, own = tr_stripe_of_thread(); i < TR_LOCK_STRIPE_COUNT; i++) {
    buffer_t *buffer = take_from_stripe(&memory->stripes[(own + i) % TR_LOCK_STRIPE_COUNT], capacity);
    if (!buffer) continue;
    memory->pooled_size -= capacity;
    return buffer;
  }
  return NULL;
}

static bool put_in_pool_locked(stripe_t *stripe, buffer_t *buffer) {
  tr_memory_t *memory = stripe->memory;
  if (buffer->capacity < MIN_POOLED_SIZE) return false;
  if (!add_within(&memory->pooled_size, buffer->capacity, memory->limit / POOL_SHARE_OF_LIMIT)) return false;
  buffer->is_stale = false;
  buffer->next_free = stripe->pool[class_of(buffer->capacity)];
  set_pool_locked(stripe, class_of(buffer->capacity), buffer);
  return true;
}

// Moves the stale blocks of one pool to the list `stale`, and marks the others as stale.
static void age_pool_locked(stripe_t *stripe, size_t size_class, buffer_t **stale) {
  buffer_t *first = stripe->pool[size_class];
  for (buffer_t **link = &first, *buffer; (buffer = *link);) {
    if (buffer->is_stale) {
      *link = buffer->next_free;
      buffer->next_free = *stale;
      *stale = buffer;
    } else {
      buffer->is_stale = true;
      link = &buffer->next_free;
    }
  }
  set_pool_locked(stripe, size_class, first);
}

bool tr_memory_trim(tr_memory_t *memory) {
  // Steps may be waiting for a save, and their need must not be forgotten meanwhile.
  if (!memory->hold_count) memory->former_peak = atomic_exchange(&memory->peak, drawn_without_copies(memory));
  buffer_t *stale = NULL;
  TR_FOR_EACH_STRIPE (stripe, memory->stripes) {
    tr_lock(&stripe->mutex);
    for (size_t size_class = 0; size_class < CLASS_COUNT; size_class++) age_pool_locked(stripe, size_class, &stale);
    tr_unlock(&stripe->mutex);
  }
  for (buffer_t *next; stale; stale = next) {
    next = stale->next_free;
    memory->pooled_size -= stale->capacity;
    tr_free(stale);
  }
  return memory->pooled_size > 0;
}

// ---- Buffers ----

static void *data_of(buffer_t *buffer) {
  char *end_of_header = (char *)(buffer + 1);
  return end_of_header + (-(uintptr_t)end_of_header & (TR_BUFFER_ALIGNMENT - 1));
}

// Undoes the reservation of a buffer, and returns whether the pool has taken its block, which may be NULL.
static bool give_back(stripe_t *stripe, size_t capacity, buffer_t *block) {
  tr_lock(&stripe->mutex);
  unreserve_locked(stripe, capacity);
  bool is_pooled = block && put_in_pool_locked(stripe, block);
  bool releases_memory = --stripe->buffer_count == 0 && stripe->keeps_memory;
  tr_unlock(&stripe->mutex);
  if (releases_memory) tr_release(&stripe->memory->storage);
  return is_pooled;
}

static void destroy_buffer(tr_object_t *object) {
  buffer_t *buffer = (buffer_t *)object;
  tr_object_t **elements = data_of(buffer);
  for (size_t i = 0; i < buffer->object_count; i++) tr_release(elements[i]);
  ASAN_POISON_MEMORY_REGION(elements, buffer->capacity);
  if (buffer->save_state & COUNTED_AS_COPY)
    tr_memory_count_save_copy(buffer->stripe->memory, -(ptrdiff_t)buffer->capacity);
  if (!buffer->stripe || !give_back(buffer->stripe, buffer->capacity, buffer)) tr_free(buffer);
}

static const tr_class_t buffer_class = {"buffer", destroy_buffer};

// Huge pages spare a fresh block most of its page faults, and the lookups in an embedding table most of their TLB
// misses. Only those that lie wholly inside the block are asked for, so they waste no memory.
static void ask_for_huge_pages(char *block, size_t size) {
  const size_t page_size = (size_t)2 << 20;
  size_t skipped = -(uintptr_t)block % page_size;
  if (size >= skipped + page_size) madvise(block + skipped, (size - skipped) / page_size * page_size, MADV_HUGEPAGE);
}

// If the allocator has no memory, this frees the blocks in the pool of `memory`, which may be NULL, and tries again.
static buffer_t *allocate(tr_memory_t *memory, size_t capacity) {
  size_t size = sizeof(buffer_t) + TR_BUFFER_ALIGNMENT + capacity;
  buffer_t *buffer = tr_alloc(size);
  if (!buffer && memory && tr_memory_trim(memory)) {
    tr_memory_trim(memory);
    buffer = tr_alloc(size);
  }
  if (buffer) ask_for_huge_pages((char *)buffer, size);
  return buffer;
}

tr_status_t tr_buffer_create(tr_memory_t *memory, size_t size, bool holds_objects, tr_object_t **out_buffer,
                             void **out_data) {
  if (size > SIZE_MAX / 4) return tr_error(TR_RESOURCE_EXHAUSTED, "cannot allocate %zu bytes", size);
  if (size < TR_MIN_COUNTED_SIZE) memory = NULL;
  bool is_pooled = memory && size >= MIN_POOLED_SIZE;
  size_t capacity = is_pooled ? capacity_for(size) : size;
  stripe_t *stripe = memory ? own_stripe(memory) : NULL;
  if (stripe) TR_TRY(reserve(stripe, capacity, true));
  buffer_t *buffer = is_pooled ? take_pooled(memory, capacity) : NULL;
  if (!buffer) buffer = allocate(is_pooled ? memory : NULL, capacity);
  if (!buffer) {
    if (stripe) give_back(stripe, capacity, NULL);
    return tr_status_annotate(tr_out_of_memory(), "cannot allocate %zu bytes", size);
  }
  tr_object_init(&buffer->object, &buffer_class);
  atomic_init(&buffer->save_state, 0);
  buffer->stripe = stripe;
  buffer->capacity = capacity;
  buffer->object_count = holds_objects ? size / sizeof(tr_object_t *) : 0;
  *out_buffer = &buffer->object;
  *out_data = data_of(buffer);
  ASAN_POISON_MEMORY_REGION(buffer + 1, TR_BUFFER_ALIGNMENT + capacity);
  ASAN_UNPOISON_MEMORY_REGION(*out_data, size);
  if (holds_objects) memset(*out_data, 0, size);
  return TR_OK;
}

// ---- Copies for saves ----

void tr_memory_set_need(tr_need_t need) { thread_need = need; }

bool tr_memory_is_saving(const tr_memory_t *memory) { return memory->hold_count > 0; }

size_t tr_memory_save_copies(const tr_memory_t *memory) { return memory->save_copies; }

void tr_memory_count_save_copy(tr_memory_t *memory, ptrdiff_t size) {
  memory->save_copies += (size_t)size;
  tr_heap_move_limit(size);
}

// Returns NULL unless `owner` is a buffer that counts against a budget.
static buffer_t *as_counted_buffer(const tr_object_t *owner) {
  buffer_t *buffer = owner && owner->type == &buffer_class ? (buffer_t *)owner : NULL;
  return buffer && buffer->stripe ? buffer : NULL;
}

static void count_if_copy(buffer_t *buffer) {
  unsigned state = buffer->save_state;
  if (state >= ONE_HOLD && state & SUPERSEDED &&
      !(atomic_fetch_or(&buffer->save_state, COUNTED_AS_COPY) & COUNTED_AS_COPY))
    tr_memory_count_save_copy(buffer->stripe->memory, (ptrdiff_t)buffer->capacity);
}

void tr_memory_hold(tr_memory_t *memory, tr_object_t *owner) {
  memory->hold_count++;
  buffer_t *buffer = as_counted_buffer(owner);
  if (!buffer) return;
  buffer->save_state += ONE_HOLD;
  count_if_copy(buffer);
}

void tr_memory_end_hold(tr_memory_t *memory, tr_object_t *owner) {
  buffer_t *buffer = as_counted_buffer(owner);
  if (buffer) buffer->save_state -= ONE_HOLD;
  memory->hold_count--;
}

bool tr_buffer_is_held(const tr_object_t *owner) {
  const buffer_t *buffer = as_counted_buffer(owner);
  return buffer && buffer->save_state >= ONE_HOLD;
}

void tr_buffer_supersede(tr_object_t *owner) {
  buffer_t *buffer = as_counted_buffer(owner);
  if (!buffer) return;
  buffer->save_state |= SUPERSEDED;
  count_if_copy(buffer);
}

void tr_buffer_reinstate(tr_object_t *owner) {
  buffer_t *buffer = as_counted_buffer(owner);
  if (buffer && buffer->save_state && atomic_exchange(&buffer->save_state, 0) & COUNTED_AS_COPY)
    tr_memory_count_save_copy(buffer->stripe->memory, -(ptrdiff_t)buffer->capacity);
}
