// A TensorMap is a variant whose items are its keys and values in turn. Tryst keeps them sorted by key, and marks
// that in the metadata, which TensorFlow leaves empty.
#pragma once

#include "tensor/elements.h"

#define TR_TENSOR_MAP_NAME "tensorflow::TensorMap"

// An empty map. NULL if there is no memory.
tr_variant_t *tr_tensor_map_create(void);

// Whether the map has `key`, and the item at which it is or belongs.
bool tr_tensor_map_search(const tr_variant_t *map, const tr_tensor_t *key, int64_t *out_index);

// Gives the item that holds the value of `key`. If the key is new it is added, and that item is empty.
tr_status_t tr_tensor_map_place(tr_variant_t *map, tr_memory_t *memory, const tr_tensor_t *key, int64_t *out_index);
