// A TensorMap is a variant whose items alternate between a key and its value. Tryst keeps the pairs sorted by key, and
// records in the metadata that they are. TensorFlow leaves the metadata empty.
#pragma once

#include "tensor/elements.h"

#define TR_TENSOR_MAP_NAME "tensorflow::TensorMap"

// Returns an empty map, or NULL if there is no memory.
tr_variant_t *tr_tensor_map_create(void);

// Returns whether the map has `key`. Gives the index of the item that holds the key, or at which it would be inserted.
bool tr_tensor_map_search(const tr_variant_t *map, const tr_tensor_t *key, int64_t *out_index);

// Gives the index of the item that holds the value of `key`. If the key is new, it is added with an empty value.
tr_status_t tr_tensor_map_place(tr_variant_t *map, tr_memory_t *memory, const tr_tensor_t *key, int64_t *out_index);
