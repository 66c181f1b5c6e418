#pragma once

#include "api/api.h"
#include "tensor/tensor.h"

struct tryst_array {
  tr_tensor_t tensor;
};

// Consumes `*tensor`, also if it fails.
tr_status_t tr_array_of_tensor(tr_tensor_t *tensor, tryst_array_t **out_array);

// Destroys each one and leaves NULL in its place.
void tr_arrays_clear(tryst_array_t **arrays, size_t count);
