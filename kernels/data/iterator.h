// A position in a dataset. Only a poll of its pipeline may touch it; see pipeline.h.
#pragma once

#include "kernels/data/pipeline.h"
#include "kernels/data/rewrites.h"

// A dataset's function applied to one element. Counted.
typedef struct tr_application {
  tr_background_work_t background;
  tr_next_t result;
  tr_element_t *input;
  struct tr_application *next;  // For the iterator.

  tr_function_call_t call;
  tr_random_scope_t random_scope;
  tr_background_lifetime_t lifetime;
  tr_dataset_t *dataset;
  tr_element_t *args;
} tr_application_t;

struct tr_iterator {
  tr_dataset_t *dataset;
  tr_pipeline_t *pipeline;
  int64_t position;  // For the kind to count with.
  tr_iterator_t *input;
  tr_application_t *application;
  tr_list_t link;
  // Names its place in its pipeline, and is the same in each pass. It is zero unless TensorFlow would have made a copy
  // of the dataset for that place.
  uint64_t place;
  unsigned rewrites;  // The set of tr_rewrite_t that apply to its dataset.
  int depth;
  bool has_ended;
};

// These open the iterator, and with it its inputs.
tr_status_t tr_iterator_create_root(tr_pipeline_t *pipeline, tr_dataset_t *dataset, unsigned rewrites,
                                    tr_iterator_t **out_iterator);
tr_status_t tr_iterator_create_nested(const tr_iterator_t *parent, tr_dataset_t *dataset, tr_iterator_t **out_iterator);
void tr_iterator_destroy(tr_iterator_t *iterator);

// After the end, it goes on answering so. After a failure it goes on with the next element.
tr_next_t tr_iterator_next(tr_iterator_t *iterator);

// Makes `*child` from the dataset's input `index`. A seeded shuffle takes its seeds then, so it matters when that is.
tr_status_t tr_iterator_open_input(tr_iterator_t *iterator, tr_iterator_t **child, int32_t index);

// The next element of `*child`, which is first opened if it is NULL.
tr_next_t tr_iterator_pull_from(tr_iterator_t *iterator, tr_iterator_t **child, int32_t index);

static inline tr_next_t tr_iterator_pull(tr_iterator_t *iterator) {
  return tr_iterator_pull_from(iterator, &iterator->input, 0);
}

// The next pull starts anew.
void tr_iterator_close_input(tr_iterator_t *iterator);

static inline tr_device_t *tr_iterator_device(const tr_iterator_t *iterator) {
  return tr_pipeline_context(iterator->pipeline)->device;
}

static inline tr_memory_t *tr_iterator_memory(const tr_iterator_t *iterator) {
  return tr_iterator_device(iterator)->memory;
}

// Consumes `input`, which is not the end. Calls the dataset's function on `state`, the element and the captured
// arguments. Without a function or an element, `input` itself is the result. NULL if there is no memory.
tr_application_t *tr_application_start(tr_iterator_t *iterator, tr_tensors_t state, tr_next_t input);

// As tr_application_start, for any of the dataset's functions, and with `captured` for its captured arguments.
// Only a function that `is_final` goes on once the pipeline has been closed.
tr_application_t *tr_application_start_with(tr_iterator_t *iterator, tr_function_t *function, tr_tensors_t state,
                                            tr_next_t input, tr_tensors_t captured, bool is_final);

// Pulls an element and gives the function's result for it. With a result, `*out_input` gets the element, if asked.
tr_next_t tr_iterator_apply(tr_iterator_t *iterator, tr_tensors_t state, tr_element_t **out_input);

// As tr_iterator_apply, for the application that is in the iterator already.
tr_next_t tr_iterator_await(tr_iterator_t *iterator, tr_element_t **out_input);
