// A TensorList is a variant whose items are the list's elements; those that have not been set are empty. In memory
// its metadata is the header below. On the wire it has TensorFlow's layout.
#pragma once

#include "proto/message.h"
#include "proto/tensor.pb-c.h"
#include "tensor/elements.h"

#define TR_TENSOR_LIST_NAME "tensorflow::TensorList"

typedef struct {
  tr_dtype_t dtype;
  int32_t rank;       // With `dims`, the partial shape of the elements.
  int64_t max_count;  // -1 for no limit.
  int64_t dims[];
} tr_tensor_list_header_t;

// An empty list. NULL if there is no memory.
tr_variant_t *tr_tensor_list_create(tr_dtype_t dtype, tr_shape_t element_shape, int64_t max_count);

static inline bool tr_variant_is_list(const tr_variant_t *variant) {
  return variant && strcmp(variant->type_name, TR_TENSOR_LIST_NAME) == 0;
}

static inline const tr_tensor_list_header_t *tr_tensor_list_header(const tr_variant_t *list) {
  return (const void *)list->metadata.data;
}

static inline tr_shape_t tr_tensor_list_shape(const tr_variant_t *list) {
  return (tr_shape_t){tr_tensor_list_header(list)->rank, tr_tensor_list_header(list)->dims};
}

// The wire's metadata, which goes with only the elements that are set. `arena` is guarded.
tr_str_t tr_tensor_list_encode_metadata(const tr_variant_t *list, tr_arena_t *arena);

// Makes the list that the wire's metadata describes, whose first `set_count` items the caller is to fill in.
// tr_tensor_list_place_items, given the same metadata, then moves them to their places.
tr_status_t tr_tensor_list_decode(tr_memory_t *memory, tr_str_t metadata, int64_t set_count, tr_variant_t **out_list);
tr_status_t tr_tensor_list_place_items(tr_variant_t *list, tr_str_t metadata);
