#include "kernels/data/files/source.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "kernels/common/files.h"
#include "tensor/strings.h"

enum { ELEMENTS_PER_CHUNK = 1024, BYTES_PER_CHUNK = 1 << 20 };

typedef struct tr_source_work {
  tr_background_work_t background;
  tr_work_t work;
  const tr_source_format_t *format;
  tr_source_reader_t reader;
  bool is_open;
  tr_chunk_t chunk;
} work_t;

static void close_file(work_t *work) {
  tr_source_reader_t *reader = &work->reader;
  tr_input_close(reader->input);
  tr_release(reader->object);
  tr_buf_deinit(&reader->bytes);
  *reader = (tr_source_reader_t){.dataset = reader->dataset,
                                 .context = reader->context,
                                 .files = reader->files,
                                 .cursor = {.file = reader->cursor.file + 1, .total = reader->cursor.total}};
  work->is_open = false;
}

static tr_status_t open_file(work_t *work) {
  tr_source_reader_t *reader = &work->reader;
  TR_TRY(work->format->open(reader, &work->chunk.is_last));
  work->is_open = true;
  uint64_t offset = (uint64_t)reader->cursor.offset;
  if (!reader->input || offset <= tr_input_position(reader->input)) return TR_OK;
  TR_TRY(tr_input_skip(&reader->files, reader->input, offset - tr_input_position(reader->input)));
  if (tr_input_position(reader->input) == offset) return TR_OK;
  return tr_error(TR_DATA_LOSS, "the iterator was saved at byte %" PRIu64 " of '%s', which has become shorter", offset,
                  tr_input_name(reader->input));
}

static size_t bytes_in(const tr_element_t *element) {
  size_t size = 0;
  for (const tr_tensor_t *item = element->items; item < element->items + element->count; item++)
    size += tr_tensor_bytes(item) + (item->dtype == TR_STRING ? tr_tensor_uncounted_bytes(item) : 0);
  return size;
}

static tr_status_t read_string(work_t *work, bool *out_has_read, size_t *size) {
  tr_chunk_t *chunk = &work->chunk;
  tr_str_t text = {0};
  TR_TRY(work->format->read_string(&work->reader, &text));
  if (!(*out_has_read = text.data)) return TR_OK;
  if (!chunk->count) TR_TRY(tr_tensor_create(NULL, TR_STRING, TR_SHAPE(ELEMENTS_PER_CHUNK), &chunk->strings));
  *size += text.size;
  return tr_string_store(work->reader.files.memory, &chunk->strings, chunk->count, text);
}

static tr_status_t read_element(work_t *work, tr_element_t **place, size_t *size) {
  tr_source_reader_t *reader = &work->reader;
  uint64_t position = reader->input ? tr_input_position(reader->input) : 0;
  TR_AUTO_ELEMENT *element = NULL;
  TR_TRY(work->format->read(reader, &element));
  if (element) *size += reader->input ? tr_input_position(reader->input) - position : bytes_in(element);
  *place = tr_element_take(&element);
  return TR_OK;
}

static tr_status_t read_elements(work_t *work) {
  tr_chunk_t *chunk = &work->chunk;
  tr_element_t **place = &chunk->elements;
  for (size_t size = 0; size < BYTES_PER_CHUNK && chunk->count < ELEMENTS_PER_CHUNK;) {
    if (!work->is_open) TR_TRY(open_file(work));
    if (chunk->is_last) break;
    bool has_read = false;
    TR_TRY(work->format->read ? read_element(work, place, &size) : read_string(work, &has_read, &size));
    if (has_read || *place) {
      if (*place) place = &(*place)->next;
      chunk->count++;
      work->reader.cursor.total++;
    } else {
      close_file(work);
    }
  }
  return TR_OK;
}

static void read_chunk(tr_work_t *stream_work) {
  work_t *work = TR_CONTAINER_OF(stream_work, work_t, work);
  tr_source_reader_t *reader = &work->reader;
  work->chunk = (tr_chunk_t){.start = reader->cursor};
  reader->survives_failure = false;
  work->chunk.failure = read_elements(work);
  if (work->chunk.failure && !reader->survives_failure) close_file(work);
  if (reader->input) reader->cursor.offset = (int64_t)tr_input_position(reader->input);
  work->chunk.end = reader->cursor;
  tr_background_work_end(&work->background);
}

static void clear_chunk(tr_chunk_t *chunk) {
  tr_element_destroy(chunk->elements);
  tr_tensor_release(&chunk->strings);
  tr_status_free(chunk->failure);
}

static void destroy_work(tr_object_t *object) {
  work_t *work = (work_t *)object;
  close_file(work);
  clear_chunk(&work->chunk);
  tr_dataset_release((tr_dataset_t *)work->reader.dataset);
  tr_free(work);
}

static void read_ahead(work_t *work, const tr_iterator_t *iterator) {
  tr_background_work_begin(&work->background, iterator->pipeline);
  tr_streams_submit(tr_iterator_device(iterator)->env->blocking_streams, &work->work);
}

static tr_status_t start_reading(tr_source_t *source, tr_iterator_t *iterator, const tr_source_format_t *format) {
  static const tr_class_t type = {"file reader", destroy_work};
  work_t *work = source->work = TR_NEW(work_t);
  if (!work) return tr_out_of_memory();
  tr_object_init(&work->background.object, &type);
  work->work.run = read_chunk;
  work->format = format;
  const tr_context_t *context = tr_pipeline_context(iterator->pipeline);
  work->reader = (tr_source_reader_t){.dataset = tr_dataset_retain(iterator->dataset),
                                      .context = context,
                                      .files = tr_files_of(context),
                                      .cursor = source->chunk.start};
  read_ahead(work, iterator);
  return TR_OK;
}

static tr_next_t take_element(tr_chunk_t *chunk, int64_t index) {
  tr_element_t *element = chunk->elements;
  if (element) {
    chunk->elements = tr_element_take(&element->next);
    return (tr_next_t){.element = element};
  }
  if (!(element = tr_element_create(1))) return tr_next_failure(tr_out_of_memory());
  tr_status_t status = tr_tensor_create(NULL, TR_STRING, TR_SCALAR, element->items);
  if (status) return tr_next_of(element, status);
  tr_object_t **string = (tr_object_t **)tr_tensor_element(&chunk->strings, index);
  tr_tensor_set_object(element->items, 0, *string);
  *string = NULL;
  return (tr_next_t){.element = element};
}

static tr_next_t take(tr_source_t *source, tr_iterator_t *iterator) {
  tr_chunk_t *chunk = &source->chunk;
  while (source->taken == chunk->count && !chunk->failure) {
    if (chunk->is_last) return TR_END;
    if (source->work->background.is_running) return TR_PENDING;
    clear_chunk(chunk);
    *chunk = source->work->chunk;
    source->work->chunk = (tr_chunk_t){0};
    source->taken = 0;
    if (!chunk->is_last) read_ahead(source->work, iterator);
  }
  if (source->taken < chunk->count) return take_element(chunk, source->taken++);
  tr_tensor_release(&chunk->strings);
  tr_next_t next = tr_next_failure(chunk->failure);
  *chunk = (tr_chunk_t){.start = chunk->end, .is_last = chunk->is_last};
  source->taken = 0;
  return next;
}

// A saved source starts after the last failure that it gave. So one that comes while it skips is new, and is given.
tr_next_t tr_source_next(tr_source_t *source, tr_iterator_t *iterator, const tr_source_format_t *format) {
  tr_status_t status = source->work ? TR_OK : start_reading(source, iterator, format);
  if (status) return tr_next_failure(status);
  for (;; source->to_skip--) {
    tr_next_t next = take(source, iterator);
    if (next.failure) source->to_skip = 0;
    if (!source->to_skip || !next.element) return next;
    tr_next_drop(next);
  }
}

void tr_source_transfer(tr_source_t *source, tr_state_t *state) {
  const int64_t far = INT64_MAX / 2;
  int64_t to_skip = tr_state_count(state, "taken", source->taken + source->to_skip, far);
  if (state->is_restoring) {
    tr_source_deinit(source);
    source->to_skip = to_skip;
  }
  tr_cursor_t *start = &source->chunk.start;
  tr_state_int(state, "file", &start->file, 0, far);
  tr_state_int(state, "offset", &start->offset, 0, far);
  tr_state_int(state, "record", &start->record, 0, far);
  tr_state_int(state, "total", &start->total, 0, far);
}

void tr_source_deinit(tr_source_t *source) {
  tr_release((tr_object_t *)source->work);
  clear_chunk(&source->chunk);
  *source = (tr_source_t){0};
}

tr_status_t tr_files_exist(const tr_files_t *files, const tr_path_t *path, bool *out_exists) {
  tr_file_info_t info;
  *out_exists = false;
  TR_TRY(tr_files_stat(files, path, &info));
  *out_exists = info.exists;
  return TR_OK;
}

static tr_source_t *source_of(tr_iterator_t *iterator) { return &((tr_source_iterator_t *)iterator)->source; }

tr_next_t tr_source_iterator_next(tr_iterator_t *iterator) {
  const tr_source_kind_t *kind = (const tr_source_kind_t *)iterator->dataset->spec->kind;
  return tr_source_next(source_of(iterator), iterator, &kind->format);
}

void tr_source_iterator_destroy(tr_iterator_t *iterator) { tr_source_deinit(source_of(iterator)); }

void tr_source_iterator_transfer(tr_iterator_t *iterator, tr_state_t *state) {
  tr_source_transfer(source_of(iterator), state);
}
