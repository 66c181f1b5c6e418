// Datasets that keep many elements in memory: shuffle and cache.
#include "kernels/data/shuffle.h"

#include "base/alloc.h"
#include "base/buf.h"
#include "kernels/common/arguments.h"
#include "kernels/data/family.h"
#include "kernels/random/philox.h"

enum { BUFFER_SIZE, SEED, SEED2, PASS_COUNT };

// Each pass that reshuffles takes its seeds from the next two words of a stream.
typedef struct stream {
  struct stream *next;
  uint64_t place;
  tr_draws_t draws;
} stream_t;

typedef struct {
  tr_object_t object;
  tr_philox_t origin;
  tr_mutex_t mutex;  // Guards the streams.
  stream_t *streams;
} seeds_t;

static void destroy_seeds(tr_object_t *object) {
  for (stream_t *stream = ((seeds_t *)object)->streams, *next; stream; stream = next) {
    next = stream->next;
    tr_free(stream);
  }
  tr_free(object);
}

static tr_status_t prepare_shuffle(tr_dataset_t *dataset) {
  static const tr_class_t type = {"seeds", destroy_seeds};
  if (dataset->settings[BUFFER_SIZE] == TR_UNKNOWN_CARDINALITY) dataset->settings[BUFFER_SIZE] = INT64_MAX;
  TR_TRY(tr_dataset_check_positive(dataset, BUFFER_SIZE, false));
  dataset->settings[PASS_COUNT] = 1;
  seeds_t *seeds = TR_NEW(seeds_t);
  if (!(dataset->shared = (tr_object_t *)seeds)) return tr_out_of_memory();
  tr_object_init(&seeds->object, &type);
  seeds->origin = tr_philox_seeded(dataset->settings[SEED], dataset->settings[SEED2]);
  return tr_dataset_keep_cardinality(dataset);
}

static stream_t *stream_locked(seeds_t *seeds, uint64_t place) {
  stream_t *stream = seeds->streams;
  while (stream && stream->place != place) stream = stream->next;
  if (stream || !(stream = TR_NEW(stream_t))) return stream;
  *stream = (stream_t){seeds->streams, place, {.philox = seeds->origin}};
  return seeds->streams = stream;
}

// As in TensorFlow, a shuffle with seeds and no generator has a stream for each place where it is used.
static tr_status_t seed_pass(const tr_iterator_t *iterator, tr_philox_t *out_philox) {
  const tr_dataset_t *dataset = iterator->dataset;
  seeds_t *seeds = (seeds_t *)dataset->shared;
  *out_philox = seeds->origin;
  if (!dataset->spec->flag) return TR_OK;
  bool is_seeded = dataset->settings[SEED] || dataset->settings[SEED2];
  bool is_by_place = is_seeded && !tr_dataset_arguments(dataset, "seed_generator").count;
  tr_lock(&seeds->mutex);
  stream_t *stream = stream_locked(seeds, is_by_place ? iterator->place : 0);
  uint32_t seed = stream ? tr_draw_word(&stream->draws) : 0;
  if (stream) *out_philox = tr_philox_seeded(seed, tr_draw_word(&stream->draws));
  tr_unlock(&seeds->mutex);
  return stream ? TR_OK : tr_out_of_memory();
}

enum { MAX_BUFFERED_PASSES = 4 };

// When it repeats its input, it reads the next passes into the buffer while it gives the elements of the first.
// `position` counts the passes that it has begun to read.
typedef struct {
  tr_iterator_t iterator;
  int64_t pass_count;
  tr_buf_t buffer;  // Of elements; those before `start` are gone.
  size_t start;
  size_t sizes[MAX_BUFFERED_PASSES];  // How many of the elements belong to each pass.
  int buffered_passes;
  bool has_had_element;
  tr_draws_t draws;
} shuffler_t;

static tr_status_t open_shuffler(tr_iterator_t *iterator) {
  shuffler_t *shuffler = (shuffler_t *)iterator;
  shuffler->pass_count = 1;
  return seed_pass(iterator, &shuffler->draws.philox);
}

static size_t end_of(const shuffler_t *shuffler) { return shuffler->buffer.size / sizeof(tr_element_t *); }

// Consumes `element`.
static tr_status_t add_to_buffer(shuffler_t *shuffler, tr_element_t *element) {
  TR_AUTO_ELEMENT *owned = element;
  TR_TRY(tr_element_charge(element, tr_iterator_memory(&shuffler->iterator)));
  if (shuffler->start > end_of(shuffler) / 2) {
    size_t gone = shuffler->start * sizeof(tr_element_t *);
    memmove(shuffler->buffer.data, shuffler->buffer.data + gone, shuffler->buffer.size -= gone);
    shuffler->start = 0;
  }
  tr_element_t **slot = tr_buf_extend(&shuffler->buffer, sizeof(tr_element_t *));
  if (slot) *slot = tr_element_take(&owned);
  return tr_buf_status(&shuffler->buffer);
}

static bool wants_more(const shuffler_t *shuffler) {
  const tr_iterator_t *iterator = &shuffler->iterator;
  size_t count = end_of(shuffler) - shuffler->start;
  bool has_more_passes = shuffler->pass_count < 0 ? shuffler->has_had_element || !iterator->position
                                                  : iterator->position < shuffler->pass_count;
  return (iterator->input || has_more_passes) && (shuffler->buffered_passes < MAX_BUFFERED_PASSES || !count) &&
         (int64_t)count < iterator->dataset->settings[BUFFER_SIZE];
}

static tr_status_t drop_first_pass(shuffler_t *shuffler) {
  memmove(shuffler->sizes, shuffler->sizes + 1, (size_t)--shuffler->buffered_passes * sizeof *shuffler->sizes);
  shuffler->draws = (tr_draws_t){0};
  return seed_pass(&shuffler->iterator, &shuffler->draws.philox);
}

static tr_status_t begin_pass(shuffler_t *shuffler) {
  if (shuffler->buffered_passes == MAX_BUFFERED_PASSES) TR_TRY(drop_first_pass(shuffler));
  TR_TRY(tr_iterator_open_input(&shuffler->iterator, &shuffler->iterator.input, 0));
  shuffler->sizes[shuffler->buffered_passes++] = 0;
  shuffler->iterator.position++;
  return TR_OK;
}

// Gives the end once the buffer is as full as it can be.
static tr_next_t fill_buffer(shuffler_t *shuffler) {
  tr_iterator_t *iterator = &shuffler->iterator;
  while (wants_more(shuffler)) {
    tr_status_t status = iterator->input ? TR_OK : begin_pass(shuffler);
    tr_next_t next = status ? tr_next_failure(status) : tr_iterator_pull(iterator);
    if (tr_next_is_end(next)) {
      tr_iterator_close_input(iterator);
      continue;
    }
    if (!next.element) return next;
    if ((status = add_to_buffer(shuffler, next.element))) return tr_next_failure(status);
    shuffler->sizes[shuffler->buffered_passes - 1]++;
    shuffler->has_had_element = true;
  }
  return TR_END;
}

// As in TensorFlow, the oldest element takes the place of the chosen one.
static tr_next_t next_shuffled(tr_iterator_t *iterator) {
  shuffler_t *shuffler = (shuffler_t *)iterator;
  tr_next_t filling = fill_buffer(shuffler);
  if (!tr_next_is_end(filling) || end_of(shuffler) == shuffler->start) return filling;
  while (!shuffler->sizes[0]) {
    tr_status_t status = drop_first_pass(shuffler);
    if (status) return tr_next_failure(status);
  }
  size_t count = shuffler->sizes[0]--;
  tr_element_t **elements = (tr_element_t **)shuffler->buffer.data + shuffler->start++;
  size_t chosen = tr_draw_word(&shuffler->draws) % count;
  tr_next_t next = {.element = elements[chosen]};
  elements[chosen] = elements[0];
  return next;
}

static void destroy_shuffler(tr_iterator_t *iterator) {
  shuffler_t *shuffler = (shuffler_t *)iterator;
  for (size_t i = shuffler->start; i < end_of(shuffler); i++)
    tr_element_destroy(((tr_element_t **)shuffler->buffer.data)[i]);
  tr_buf_deinit(&shuffler->buffer);
}

static const tr_dataset_kind_t shuffle = {.flag_attr = "reshuffle_each_iteration",
                                          .settings = {"buffer_size", "seed", "seed2"},
                                          .shown_settings = 4,
                                          .prepare = prepare_shuffle,
                                          .iterator_size = sizeof(shuffler_t),
                                          .open = open_shuffler,
                                          .next = next_shuffled,
                                          .destroy_iterator = destroy_shuffler};

// Without a limit on its buffer, a shuffle would read passes that are not yet needed.
bool tr_shuffle_take_over_repeating(tr_iterator_t *iterator, int64_t count) {
  const tr_dataset_t *dataset = iterator->dataset;
  if (dataset->spec->kind != &shuffle || !dataset->spec->flag || dataset->settings[BUFFER_SIZE] == INT64_MAX)
    return false;
  ((shuffler_t *)iterator)->pass_count = count;
  return true;
}

typedef struct {
  tr_object_t object;
  _Atomic(tr_element_t *) elements;  // Set once, by the first pass to reach the end.
} cache_t;

static void destroy_cache(tr_object_t *object) {
  tr_element_destroy(((cache_t *)object)->elements);
  tr_free(object);
}

static tr_status_t prepare_cache(tr_dataset_t *dataset) {
  static const tr_class_t type = {"cache", destroy_cache};
  tr_str_t filename;
  TR_TRY(tr_dataset_string(dataset, "filename", &filename));
  if (filename.size) return tr_error(TR_UNIMPLEMENTED, "a dataset can be cached in memory, but not in a file");
  if (!(dataset->shared = (tr_object_t *)TR_NEW(cache_t))) return tr_out_of_memory();
  tr_object_init(dataset->shared, &type);
  return tr_dataset_keep_cardinality(dataset);
}

typedef struct {
  tr_iterator_t iterator;
  enum { READING, WRITING, PASSING } mode;
  const tr_element_t *unread;
  tr_element_list_t written;
} cacher_t;

// Keeps a copy of the element, and fills the cache after the last one. A pass that has lost one fills nothing.
static tr_next_t write_through(cacher_t *cacher, tr_next_t next) {
  const tr_dataset_t *dataset = cacher->iterator.dataset;
  if (next.element) {
    tr_next_t copy = tr_next_sharing(next.element->items, next.element->count);
    tr_status_t status =
        copy.element ? tr_element_list_push(&cacher->written, tr_iterator_memory(&cacher->iterator), copy.element)
                     : copy.failure;
    if (status) {
      cacher->mode = PASSING;
      tr_element_list_clear(&cacher->written);
      return tr_next_of(next.element, status);
    }
  }
  if (tr_next_is_end(next) || cacher->written.count == dataset->cardinality) {
    cacher->mode = PASSING;
    if (atomic_compare_exchange_strong(&((cache_t *)dataset->shared)->elements, &(tr_element_t *){NULL},
                                       cacher->written.first))
      cacher->written.first = NULL;
  }
  return next;
}

static tr_status_t open_cacher(tr_iterator_t *iterator) {
  cacher_t *cacher = (cacher_t *)iterator;
  cacher->unread = ((cache_t *)iterator->dataset->shared)->elements;
  cacher->mode = cacher->unread ? READING : WRITING;
  return cacher->unread ? TR_OK : tr_iterator_open_input(iterator, &iterator->input, 0);
}

static tr_next_t next_cached(tr_iterator_t *iterator) {
  cacher_t *cacher = (cacher_t *)iterator;
  if (cacher->mode == PASSING) return tr_iterator_pull(iterator);
  if (cacher->mode == WRITING) return write_through(cacher, tr_iterator_pull(iterator));
  const tr_element_t *element = cacher->unread;
  if (!element) return TR_END;
  cacher->unread = element->next;
  return tr_next_sharing(element->items, element->count);
}

static void destroy_cacher(tr_iterator_t *iterator) { tr_element_list_clear(&((cacher_t *)iterator)->written); }

static const tr_dataset_kind_t cache = {.prepare = prepare_cache,
                                        .iterator_size = sizeof(cacher_t),
                                        .open = open_cacher,
                                        .next = next_cached,
                                        .destroy_iterator = destroy_cacher};

// The handle names nothing: a dataset keeps its own seeds or its own cache.
static tr_status_t make_dummy_handle(tr_call_t *call) {
  static const tr_class_t type = {"dummy", NULL};
  return tr_resources_make_handle(call->context->resources, tr_str(""), tr_str(""), &type, &call->outputs[0]);
}

#define SEEDED "(input_dataset: variant, buffer_size: int64, seed: int64, seed2: int64"
#define SHUFFLES TR_TO_DATASET "; reshuffle_each_iteration: bool = true", TR_DATASET_KERNEL(&shuffle)

const tr_kernel_def_t tr_dataset_shuffle_kernels[] = {
    {"ShuffleDataset" SEEDED SHUFFLES},
    {"stateful ShuffleDatasetV3" SEEDED ", seed_generator: resource" SHUFFLES},
    {"CacheDataset(input_dataset: variant, filename: string" TR_TO_DATASET, TR_DATASET_KERNEL(&cache)},
    {"stateful CacheDatasetV2(input_dataset: variant, filename: string, cache: resource" TR_TO_DATASET,
     TR_DATASET_KERNEL(&cache)},
    {"stateful DummySeedGenerator() -> (handle: resource)", .compute = make_dummy_handle},
    {"stateful DummyMemoryCache() -> (handle: resource)", .compute = make_dummy_handle},
    {0},
};
