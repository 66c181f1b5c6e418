// Datasets whose function makes further datasets.
#include "kernels/data/interleave.h"

#include "base/buf.h"
#include "kernels/data/family.h"
#include "kernels/data/iterator.h"

enum { CYCLE_LENGTH, BLOCK_LENGTH, PARALLEL_CALLS };

// Consumes a function's result, which is not the end.
static tr_status_t open_result(tr_iterator_t *iterator, tr_next_t result, tr_iterator_t **out_child) {
  TR_TRY(result.failure);
  TR_AUTO_ELEMENT *element = result.element;
  TR_REQUIRE(element->count == 1, "function '%s' must return one dataset", iterator->dataset->recipe->function->name);
  tr_dataset_t *dataset;
  TR_TRY(tr_dataset_in(element->items, &dataset));
  return tr_iterator_create(iterator->pipeline, iterator->depth + 1, dataset, out_child);
}

// `position` counts within the block.
typedef struct {
  tr_iterator_t iterator;
  tr_buf_t cycle;  // Of iterators, or NULL. It grows to the cycle's length as they are opened.
  size_t index;
  int64_t open_count;
  bool has_input_ended;
} interleave_t;

static size_t slot_count(const interleave_t *interleave) { return interleave->cycle.size / sizeof(tr_iterator_t *); }

static void move_on(interleave_t *interleave) {
  const int64_t *settings = interleave->iterator.dataset->settings;
  int64_t length = settings[CYCLE_LENGTH];
  if (length == TR_AUTOTUNE) {
    length = tr_streams_count(tr_iterator_device(&interleave->iterator)->streams);
    if (settings[PARALLEL_CALLS] > 0) length = TR_MIN(length, settings[PARALLEL_CALLS]);
  }
  if (interleave->has_input_ended) length = (int64_t)slot_count(interleave);
  interleave->index = (interleave->index + 1) % (size_t)length;
  interleave->iterator.position = 0;
}

static tr_next_t next_interleaved(tr_iterator_t *iterator) {
  interleave_t *interleave = (interleave_t *)iterator;
  while (!interleave->has_input_ended || interleave->open_count) {
    if (interleave->index == slot_count(interleave))
      tr_buf_append(&interleave->cycle, &(tr_iterator_t *){NULL}, sizeof(tr_iterator_t *));
    if (interleave->cycle.failed) return tr_next_failure(tr_out_of_memory());
    tr_iterator_t **child = (tr_iterator_t **)interleave->cycle.data + interleave->index;
    if (*child) {
      tr_next_t next = tr_iterator_next(*child);
      if (next.element && ++iterator->position == iterator->dataset->settings[BLOCK_LENGTH]) move_on(interleave);
      if (!tr_next_is_end(next)) return next;
      tr_iterator_destroy(*child);
      *child = NULL;
      interleave->open_count--;
      move_on(interleave);
    } else if (interleave->has_input_ended) {
      move_on(interleave);
    } else {
      tr_next_t result = tr_iterator_apply(iterator, (tr_tensors_t){0}, NULL);
      if (result.is_pending) return result;
      interleave->has_input_ended = tr_next_is_end(result);
      tr_status_t status = interleave->has_input_ended ? TR_OK : open_result(iterator, result, child);
      if (status) return tr_next_failure(status);
      interleave->open_count += *child != NULL;
    }
  }
  return TR_END;
}

static void destroy_interleave(tr_iterator_t *iterator) {
  interleave_t *interleave = (interleave_t *)iterator;
  for (size_t i = 0; i < slot_count(interleave); i++)
    tr_iterator_destroy(((tr_iterator_t **)interleave->cycle.data)[i]);
  tr_buf_deinit(&interleave->cycle);
}

// A flat map is a cycle of one.
static tr_status_t prepare_interleave(tr_dataset_t *dataset) {
  TR_TRY(tr_dataset_check_positive(dataset, CYCLE_LENGTH, true));
  TR_TRY(tr_dataset_check_positive(dataset, BLOCK_LENGTH, false));
  if (!dataset->settings[CYCLE_LENGTH]) dataset->settings[CYCLE_LENGTH] = 1;
  return tr_dataset_check_positive(dataset, PARALLEL_CALLS, true);
}

static const tr_dataset_kind_t interleave = {.function_attr = "f",
                                             .settings = {"cycle_length", "block_length", "num_parallel_calls"},
                                             .prepare = prepare_interleave,
                                             .iterator_size = sizeof(interleave_t),
                                             .next = next_interleaved,
                                             .destroy_iterator = destroy_interleave};

// A factory that fails is tried again at the next element.
static tr_next_t next_from_factory(tr_iterator_t *iterator) {
  if (iterator->input) return tr_iterator_next(iterator->input);
  if (!iterator->application)
    iterator->application = tr_application_start(iterator, (tr_tensors_t){0}, tr_next_sharing(NULL, 0));
  tr_next_t result = tr_iterator_await(iterator, NULL);
  if (result.is_pending) return result;
  tr_status_t status = open_result(iterator, result, &iterator->input);
  return status ? tr_next_failure(status) : tr_iterator_next(iterator->input);
}

const tr_dataset_kind_t tr_factory_dataset = {.function_attr = "dataset_factory", .next = next_from_factory};

#define CYCLES TR_WITH_CAPTURES ", cycle_length: int64, block_length: int64"
#define BUFFERS ", buffer_output_elements: int64, prefetch_input_elements: int64"
#define CALLS ", num_parallel_calls: int64"
#define INTERLEAVES TR_TO_DATASET TR_FUNCTION_ATTRS

const tr_kernel_def_t tr_dataset_interleave_kernels[] = {
    {"FlatMapDataset" TR_WITH_CAPTURES INTERLEAVES, TR_DATASET_KERNEL(&interleave)},
    {"InterleaveDataset" CYCLES INTERLEAVES, TR_DATASET_KERNEL(&interleave)},
    {"ParallelInterleaveDatasetV2" CYCLES CALLS INTERLEAVES "; sloppy: bool = false", TR_DATASET_KERNEL(&interleave)},
    {"ParallelInterleaveDatasetV3" CYCLES CALLS INTERLEAVES TR_DETERMINISTIC, TR_DATASET_KERNEL(&interleave)},
    {"ParallelInterleaveDatasetV4" CYCLES BUFFERS CALLS INTERLEAVES TR_DETERMINISTIC, TR_DATASET_KERNEL(&interleave)},
    {0},
};
