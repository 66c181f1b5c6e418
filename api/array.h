// The library's array, which wraps a tensor.
#pragma once

#include "api/api.h"
#include "api/wrapped_memory.h"
#include "tensor/tensor.h"

struct tryst_array {
  tr_tensor_t tensor;
  tr_wrapped_memory_t *wrapped;  // The program's memory, if the array was made over some.
};

// Moves `*tensor` into a new array. The tensor is released if this fails.
tr_status_t tr_array_of_tensor(tr_tensor_t *tensor, tryst_array_t **out_array);

// Destroys each array and sets its pointer to NULL. `arrays` may be NULL.
void tr_arrays_clear(tryst_array_t **arrays, size_t count);
