#include "tensor/memory.h"

#include <sanitizer/asan_interface.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"
#include "base/sync.h"

enum {
  MIN_POOLED_SIZE = 1 << 16,
  CLASS_BITS = 2,  // Four size classes for each power of two, so at most a fifth of a block is wasted.
  CLASS_COUNT = 64 << CLASS_BITS,
  POOL_SHARE_OF_LIMIT = 8,
};

typedef struct buffer {
  tr_object_t object;
  tr_memory_t *memory;  // NULL if it is not counted.
  size_t capacity;
  union {
    size_t object_count;  // While in use.
    bool is_stale;        // While pooled.
  };
  struct buffer *next_free;
} buffer_t;

struct tr_memory {
  tr_object_t object;
  size_t limit;
  atomic_size_t in_use;  // Relaxed: it orders nothing.
  tr_mutex_t mutex;      // Guards `pooled_size` and `pool`.
  size_t pooled_size;
  buffer_t *pool[CLASS_COUNT];
};

static void destroy_memory(tr_object_t *object) {
  tr_memory_t *memory = (tr_memory_t *)object;
  while (tr_memory_trim(memory)) continue;
  tr_free(memory);
}

tr_status_t tr_memory_create(size_t limit, tr_memory_t **out_memory) {
  static const tr_class_t type = {"memory", destroy_memory};
  tr_memory_t *memory = *out_memory = TR_NEW(tr_memory_t);
  if (!memory) return tr_out_of_memory();
  tr_object_init(&memory->object, &type);
  memory->limit = TR_MIN(limit, SIZE_MAX / 4);
  return TR_OK;
}

tr_memory_t *tr_memory_retain(tr_memory_t *memory) { return (tr_memory_t *)tr_retain((tr_object_t *)memory); }

void tr_memory_release(tr_memory_t *memory) { tr_release((tr_object_t *)memory); }

size_t tr_memory_limit(const tr_memory_t *memory) { return memory->limit; }

size_t tr_memory_in_use(const tr_memory_t *memory) {
  return atomic_load_explicit(&memory->in_use, memory_order_relaxed);
}

tr_status_t tr_memory_reserve(tr_memory_t *memory, size_t size) {
  if (!memory) return TR_OK;
  size_t in_use = tr_memory_in_use(memory);
  do {
    if (size > memory->limit - in_use) {
      return tr_error(TR_RESOURCE_EXHAUSTED, "cannot allocate %zu bytes: %zu of the memory limit of %zu are in use",
                      size, in_use, memory->limit);
    }
  } while (!atomic_compare_exchange_weak_explicit(&memory->in_use, &in_use, in_use + size, memory_order_relaxed,
                                                  memory_order_relaxed));
  return TR_OK;
}

void tr_memory_unreserve(tr_memory_t *memory, size_t size) {
  if (memory) atomic_fetch_sub_explicit(&memory->in_use, size, memory_order_relaxed);
}

bool tr_memory_trim(tr_memory_t *memory) {
  buffer_t *stale = NULL;
  tr_lock(&memory->mutex);
  for (int i = 0; i < CLASS_COUNT; i++) {
    for (buffer_t **link = &memory->pool[i], *buffer; (buffer = *link);) {
      if (buffer->is_stale) {
        *link = buffer->next_free;
        memory->pooled_size -= buffer->capacity;
        buffer->next_free = stale;
        stale = buffer;
      } else {
        buffer->is_stale = true;
        link = &buffer->next_free;
      }
    }
  }
  bool some_remain = memory->pooled_size > 0;
  tr_unlock(&memory->mutex);
  for (buffer_t *next; stale; stale = next) {
    next = stale->next_free;
    tr_free(stale);
  }
  return some_remain;
}

static int top_bit(size_t size) { return 63 - __builtin_clzll(size); }

static size_t round_up_to_class(size_t size) {
  return ((size - 1) | (((size_t)1 << (top_bit(size) - CLASS_BITS)) - 1)) + 1;
}

static buffer_t **pool_for(tr_memory_t *memory, size_t capacity) {
  size_t fraction = capacity >> (top_bit(capacity) - CLASS_BITS) & ((1 << CLASS_BITS) - 1);
  return &memory->pool[(size_t)top_bit(capacity) << CLASS_BITS | fraction];
}

static buffer_t *take_pooled(tr_memory_t *memory, size_t capacity) {
  tr_lock(&memory->mutex);
  buffer_t **pool = pool_for(memory, capacity);
  buffer_t *buffer = *pool;
  if (buffer) {
    *pool = buffer->next_free;
    memory->pooled_size -= capacity;
  }
  tr_unlock(&memory->mutex);
  return buffer;
}

static bool put_in_pool(tr_memory_t *memory, buffer_t *buffer) {
  tr_lock(&memory->mutex);
  bool fits = memory->pooled_size + buffer->capacity <= memory->limit / POOL_SHARE_OF_LIMIT;
  if (fits) {
    buffer_t **pool = pool_for(memory, buffer->capacity);
    buffer->is_stale = false;
    buffer->next_free = *pool;
    *pool = buffer;
    memory->pooled_size += buffer->capacity;
  }
  tr_unlock(&memory->mutex);
  return fits;
}

static void *data_of(buffer_t *buffer) {
  char *end_of_header = (char *)(buffer + 1);
  return end_of_header + (-(uintptr_t)end_of_header & (TR_BUFFER_ALIGNMENT - 1));
}

static void destroy_buffer(tr_object_t *object) {
  buffer_t *buffer = (buffer_t *)object;
  tr_object_t **elements = data_of(buffer);
  for (size_t i = 0; i < buffer->object_count; i++) tr_release(elements[i]);
  ASAN_POISON_MEMORY_REGION(elements, buffer->capacity);
  tr_memory_t *memory = buffer->memory;
  tr_memory_unreserve(memory, buffer->capacity);
  if (!memory || buffer->capacity < MIN_POOLED_SIZE || !put_in_pool(memory, buffer)) tr_free(buffer);
  tr_memory_release(memory);
}

// If the allocator has no memory, this frees the blocks in the pool of `memory`, which may be NULL, and tries again.
static buffer_t *allocate(tr_memory_t *memory, size_t capacity) {
  size_t size = sizeof(buffer_t) + TR_BUFFER_ALIGNMENT + capacity;
  buffer_t *buffer = tr_alloc(size);
  if (!buffer && memory && tr_memory_trim(memory)) {
    tr_memory_trim(memory);
    buffer = tr_alloc(size);
  }
  return buffer;
}

tr_status_t tr_buffer_create(tr_memory_t *memory, size_t size, bool holds_objects, tr_object_t **out_buffer,
                             void **out_data) {
  static const tr_class_t type = {"buffer", destroy_buffer};
  if (size > SIZE_MAX / 4) return tr_error(TR_RESOURCE_EXHAUSTED, "cannot allocate %zu bytes", size);
  if (size < TR_MIN_COUNTED_SIZE) memory = NULL;
  bool is_pooled = memory && size >= MIN_POOLED_SIZE;
  size_t capacity = is_pooled ? round_up_to_class(size) : size;
  TR_TRY(tr_memory_reserve(memory, capacity));
  buffer_t *buffer = is_pooled ? take_pooled(memory, capacity) : NULL;
  if (!buffer) buffer = allocate(is_pooled ? memory : NULL, capacity);
  if (!buffer) {
    tr_memory_unreserve(memory, capacity);
    return tr_status_annotate(tr_out_of_memory(), "cannot allocate %zu bytes", size);
  }
  tr_object_init(&buffer->object, &type);
  buffer->memory = tr_memory_retain(memory);
  buffer->capacity = capacity;
  buffer->object_count = holds_objects ? size / sizeof(tr_object_t *) : 0;
  *out_buffer = &buffer->object;
  *out_data = data_of(buffer);
  ASAN_POISON_MEMORY_REGION(buffer + 1, TR_BUFFER_ALIGNMENT + capacity);
  ASAN_UNPOISON_MEMORY_REGION(*out_data, size);
  if (holds_objects) memset(*out_data, 0, size);
  return TR_OK;
}
