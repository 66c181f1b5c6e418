// How the memory budget (tensor/memory.h) treats the copies that training makes while a save holds the originals.
// Thread-safe.
//
// Such copies must never make a step fail. So they are refused before they take the room that steps have lately needed.
// If a step needs more than that and cannot wait, it may pass the limit by the size of the copies.
#pragma once

#include "tensor/memory.h"

// What the allocations of a thread are for.
typedef enum {
  TR_NEED_AT_ONCE,    // The default. A refusal would fail a step.
  TR_NEED_CAN_WAIT,   // After a refusal the caller tries again later.
  TR_NEED_SAVE_COPY,  // Likewise, and the memory is needed only because a save holds the original.
} tr_need_t;

// Applies to the calling thread's allocations until the next call.
void tr_memory_set_need(tr_need_t need);

// Whether any save holds a buffer.
bool tr_memory_is_saving(const tr_memory_t *memory);

// The bytes that would be free if saves had not caused copies.
size_t tr_memory_save_copies(const tr_memory_t *memory);

// Adds to those bytes, for memory from tr_memory_reserve. `size` is negative when that is given back.
void tr_memory_count_save_copy(tr_memory_t *memory, ptrdiff_t size);

// In these functions `owner` is the owner of a tensor's elements. It need not be a buffer from tr_buffer_create.
void tr_memory_hold(tr_memory_t *memory, tr_object_t *owner);
void tr_memory_end_hold(tr_memory_t *memory, tr_object_t *owner);
bool tr_buffer_is_held(const tr_object_t *owner);

// A variable has left this buffer for another. If a save holds it, now or later, it counts as a save's copy until it is
// destroyed or reinstated.
void tr_buffer_supersede(tr_object_t *owner);

// A variable is the buffer's only owner.
void tr_buffer_reinstate(tr_object_t *owner);
