// Where tensors' buffers come from: a budget, and a pool of large blocks, which would otherwise pay for page
// faults each time. Thread-safe. Buffers keep it alive.
#pragma once

#include "base/object.h"
#include "base/status.h"

enum { TR_BUFFER_ALIGNMENT = 64, TR_MIN_COUNTED_SIZE = 1 << 10 };

typedef struct tr_memory tr_memory_t;

tr_status_t tr_memory_create(size_t limit, tr_memory_t **out_memory);
tr_memory_t *tr_memory_retain(tr_memory_t *memory);
void tr_memory_release(tr_memory_t *memory);

size_t tr_memory_limit(const tr_memory_t *memory);
size_t tr_memory_in_use(const tr_memory_t *memory);

// Counts bytes that are held outside buffers. RESOURCE_EXHAUSTED past the limit. NULL has no limit.
tr_status_t tr_memory_reserve(tr_memory_t *memory, size_t size);
void tr_memory_unreserve(tr_memory_t *memory, size_t size);

// Frees the pooled blocks that have not been used since the last call. Returns whether any remain.
bool tr_memory_trim(tr_memory_t *memory);

// Makes a buffer of `size` aligned bytes. If `holds_objects`, they start as null pointers to objects, which are
// released with the buffer. Buffers below a kibibyte are not counted. `memory` may be NULL.
tr_status_t tr_buffer_create(tr_memory_t *memory, size_t size, bool holds_objects, tr_object_t **out_buffer,
                             void **out_data);
