// A TensorList is a variant whose items are the elements of the list. An element that has not been set is an empty
// tensor. In memory, the variant's metadata is a tr_tensor_list_header_t. On the wire, it has TensorFlow's layout.
#pragma once

#include "proto/message.h"
#include "proto/tensor.pb-c.h"
#include "tensor/elements.h"

#define TR_TENSOR_LIST_NAME "tensorflow::TensorList"

typedef struct {
  tr_dtype_t dtype;
  int32_t rank;       // `rank` and `dims` are the partial shape of the elements.
  int64_t max_count;  // The most elements that the list may have, or -1 for no limit.
  int64_t dims[];
} tr_tensor_list_header_t;

// Returns an empty list, or NULL if there is no memory.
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

// Returns the metadata in TensorFlow's layout. It lists the unset elements, so only those that are set are sent with
// it. `arena` must be guarded.
tr_str_t tr_tensor_list_encode_metadata(const tr_variant_t *list, tr_arena_t *arena);

// Makes the list that metadata in TensorFlow's layout describes. The caller stores the `set_count` elements that came
// with it as the first items, and then calls tr_tensor_list_place_items.
tr_status_t tr_tensor_list_decode(tr_memory_t *memory, tr_str_t metadata, int64_t set_count, tr_variant_t **out_list);

// Moves the elements of a list from tr_tensor_list_decode to their real positions, and checks their dtypes. `metadata`
// is the same as in that call.
tr_status_t tr_tensor_list_place_items(tr_variant_t *list, tr_str_t metadata);
