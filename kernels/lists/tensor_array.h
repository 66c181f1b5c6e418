// A TensorArray: slots that are each written once and then read. In the array that holds its gradients, writes to a
// slot add up, and a slot that was not written reads as zeros.
#pragma once

#include "base/sync.h"
#include "kernels/common/batch.h"

typedef struct {
  tr_tensor_t value;  // With no elements of its own unless `has_elements`: then only its shape counts.
  bool has_elements;
  bool was_read;
  bool was_cleared;
} tr_array_slot_t;

typedef struct {
  tr_dtype_t dtype;
  bool is_dynamic;
  bool clears_after_read;
  bool has_identical_shapes;
  bool is_gradient;
} tr_array_options_t;

typedef struct {
  tr_object_t object;
  tr_mutex_t mutex;  // Guards the rest.
  tr_array_options_t options;
  tr_storage_t slots;
  int64_t count;
  int64_t split_count;  // The number of pieces of the last split, which a gradient concatenates.
  bool is_closed;
  bool has_sums;  // Writes have been added up, which leaves no way to take their gradients.
  struct tr_array_gradient *gradients;
  tr_dims_t element_shape;
} tr_tensor_array_t;

extern const tr_class_t tr_tensor_array_class;

// Sets the first output to the handle of a new array.
tr_status_t tr_tensor_array_create(tr_call_t *call, tr_array_options_t options, tr_shape_t element_shape,
                                   int64_t count);

// The rest need the lock.

// Sets the first output to the handle of the array's gradients for `source`, which are made at the first call.
// Their elements have `leading_shape` in front of the array's own shapes.
tr_status_t tr_tensor_array_gradient(tr_call_t *call, tr_tensor_array_t *array, const char *source,
                                     tr_shape_t leading_shape);

// Moves `*value` in. The dtype has been checked.
tr_status_t tr_tensor_array_write(const tr_call_t *call, tr_tensor_array_t *array, int64_t index, tr_tensor_t *value);
tr_status_t tr_tensor_array_read(const tr_call_t *call, tr_tensor_array_t *array, int64_t index,
                                 tr_tensor_t *out_value);
void tr_tensor_array_close(tr_tensor_array_t *array);
