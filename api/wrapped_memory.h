// The program's own memory, as the owner of a tensor's elements. Thread-safe.
//
// A kernel overwrites an input whose buffer has no other owner. So an array's reference to wrapped memory is kept until
// it is the only one left, even after the array has been destroyed. Until then the memory "lingers".
#pragma once

#include "base/object.h"

typedef struct tr_wrapped_memory {
  tr_object_t object;
  void (*release)(void *context);  // Optional. It gives the memory back to the program.
  void *context;
  struct tr_wrapped_memory *next;  // Among those that linger.
} tr_wrapped_memory_t;

// Gives an array's reference, or NULL if there is no memory.
tr_wrapped_memory_t *tr_wrapped_memory_create(void);

// Consumes an array's reference, which may be NULL. Call it after releasing the array's tensor.
void tr_wrapped_memory_release(tr_wrapped_memory_t *memory);

// Gives back all lingering memory that no tensor uses any more.
void tr_wrapped_memory_sweep(void);
