// A task keeps one copy of each large constant, however many plans and functions have it. Constants are found by their
// contents, and dropped when the last reference to them is. Thread-safe.
#pragma once

#include "base/table.h"
#include "proto/tensor.pb-c.h"
#include "tensor/tensor.h"

// A smaller constant is not shared.
enum { TR_MIN_SHARED_CONSTANT_BYTES = 16 << 10 };

// Reference-counted, as a tr_object_t. Its constants keep it alive.
typedef struct tr_constants tr_constants_t;

// Reference-counted. It keeps a reference to its buffer, so no tensor that shares the buffer is ever writable.
typedef struct {
  tr_object_t object;
  tr_tensor_t value;  // Strings, or plain elements whose dtype and shape mean nothing.
  tr_constants_t *pool;
  tr_entry_t entry;
} tr_constant_t;

// Returns NULL if there is no memory.
tr_constants_t *tr_constants_create(tr_memory_t *memory);

// Gives a new reference to the constant that has these bytes.
tr_status_t tr_constant_of_bytes(tr_constants_t *pool, tr_str_t bytes, tr_constant_t **out_constant);

// Only for a constant from tr_constant_of_bytes.
static inline tr_str_t tr_constant_bytes(const tr_constant_t *constant) {
  return (tr_str_t){tr_tensor_data(&constant->value), tr_tensor_bytes(&constant->value)};
}

// Replaces the buffer of a large tensor with that of an equal constant, if there is one. Gives a new reference to the
// constant, or NULL if the tensor is not of a kind that is shared.
tr_status_t tr_constant_share(tr_constants_t *pool, tr_tensor_t *value, tr_constant_t **out_constant);

// Does what tr_tensor_from_proto does. If the value is shared, this also gives a new reference to its constant, and
// otherwise NULL. Others can share the value for as long as that reference is kept.
tr_status_t tr_constant_from_proto(tr_constants_t *pool, const Tensorflow__TensorProto *proto, tr_tensor_t *out_value,
                                   tr_constant_t **out_constant);
