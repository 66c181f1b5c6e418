// Parses a batch of Example or SequenceExample messages into tensors.
#pragma once

#include "executor/kernel.h"

typedef enum { TR_SPARSE_FEATURE, TR_DENSE_FEATURE, TR_RAGGED_FEATURE } tr_feature_layout_t;

// What is wanted of one feature, and where its tensors go. Those that do not apply are NULL.
typedef struct {
  tr_str_t key;
  tr_dtype_t dtype;  // String, float or int64.
  tr_feature_layout_t layout;
  bool is_list;  // One of a SequenceExample's feature lists, with values for each of its steps.

  // For dense features:
  tr_shape_t shape;             // Fully known. Of one example, or of one step or row.
  bool has_rows;                // An example has any number of rows, and shorter ones are padded with `fallback`.
  const tr_tensor_t *fallback;  // For an example that lacks the feature. With no elements, none may. Not for lists.
  bool may_be_absent;           // For lists.

  tr_dtype_t splits_dtype;  // For ragged features.

  tr_tensor_t *out_values;
  tr_tensor_t *out_indices;      // Sparse.
  tr_tensor_t *out_shape;        // Sparse.
  tr_tensor_t *out_lengths;      // Optional, for dense lists: the steps of each example.
  tr_tensor_t *out_splits;       // Ragged: where the values of each example start, or its steps.
  tr_tensor_t *out_step_splits;  // Ragged lists: where the values of each step start.
} tr_feature_t;

typedef struct {
  const tr_tensor_t *messages;  // A vector of strings, or a scalar for results without a batch dimension.
  const tr_tensor_t *names;     // Optional, for errors.
  bool are_sequences;
  const tr_feature_t *features;
  int feature_count;
} tr_examples_t;

// The caller releases the features' tensors, also after a failure.
tr_status_t tr_examples_parse(const tr_call_t *call, const tr_examples_t *examples);
