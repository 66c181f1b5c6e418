// The library's array, which wraps a tensor.
#pragma once

#include "api/api.h"
#include "tensor/tensor.h"

struct tryst_array {
  tr_tensor_t tensor;
  struct tr_wrapped_memory *wrapped;  // The program's memory, if the array was made over some.
};

// Moves `*tensor` into a new array. The tensor is released if this fails.
tr_status_t tr_array_of_tensor(tr_tensor_t *tensor, tryst_array_t **out_array);

// Destroys each array and sets its pointer to NULL. `arrays` may be NULL.
void tr_arrays_clear(tryst_array_t **arrays, size_t count);

// Consumes an array's reference to the program's memory, which may be NULL. Call it after releasing the array's tensor.
void tr_wrapped_memory_release(struct tr_wrapped_memory *memory);

// Gives back to the program all memory whose array has been destroyed, and which no tensor uses any more.
void tr_arrays_release_lingering(void);
