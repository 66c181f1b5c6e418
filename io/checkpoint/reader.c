#include "base/alloc.h"
#include "io/checkpoint/bundle.h"
#include "io/checkpoint/payload.h"
#include "io/checkpoint/stored_parts.h"
#include "io/checkpoint/v1.h"
#include "tensor/proto.h"

#define LABEL "restoring '%.*s' from '%s'"

enum { MAX_OPEN_SHARDS = 2048 };

struct tr_bundle_reader {
  tr_files_t files;
  tr_path_t prefix;
  tr_catalog_t catalog;
  tr_file_info_t index;  // As it was before it was read.
  tr_file_t data;        // The shard that was read last. There may be more shards than a process can have open.
  int32_t data_shard;
  tr_table_t shared_files;  // The shards that stored tensors keep open. An entry's hash is its shard's number.
  tr_v1_checkpoint_t *v1;   // NULL unless the checkpoint has that format.
};

static tr_status_t stat_index(const tr_bundle_reader_t *reader, tr_file_info_t *out_info) {
  tr_path_t path;
  TR_TRY(tr_bundle_index_path(tr_str(reader->prefix.text), &path));
  return tr_files_stat(&reader->files, &path, out_info);
}

bool tr_bundle_is_outdated(const tr_bundle_reader_t *reader) {
  tr_file_info_t now;
  tr_status_t status = stat_index(reader, &now);
  bool is_outdated = !status && strcmp(now.version, reader->index.version) != 0;
  tr_status_free(status);
  return is_outdated;
}

// Consumes `absence`, the error about the index. A file of another format is often one of a newer checkpoint's files.
static tr_status_t open_v1(tr_bundle_reader_t *reader, tr_status_t absence) {
  tr_status_t status = tr_v1_checkpoint_open(&reader->files, &reader->prefix, &reader->catalog, &reader->v1);
  if (!status && !reader->v1) return absence;
  tr_status_free(absence);
  if (tr_status_code(status) != TR_DATA_LOSS) return status;
  return tr_status_append(status, "; for a checkpoint that has an .index file, give the prefix that its files share");
}

tr_status_t tr_bundle_open(const tr_files_t *files, tr_str_t prefix, tr_bundle_reader_t **out_reader) {
  *out_reader = NULL;
  tr_bundle_reader_t *reader = TR_NEW(tr_bundle_reader_t);
  if (!reader) return tr_out_of_memory();
  reader->files = *files;
  tr_status_t status = tr_path_make(prefix, "", &reader->prefix);
  if (!status) status = stat_index(reader, &reader->index);
  if (!status) status = tr_catalog_load(&reader->catalog, files, prefix);
  if (tr_status_code(status) == TR_NOT_FOUND) status = open_v1(reader, status);
  if (status) {
    tr_bundle_close(reader);
    return status;
  }
  *out_reader = reader;
  return TR_OK;
}

void tr_bundle_close(tr_bundle_reader_t *reader) {
  if (!reader) return;
  tr_v1_checkpoint_close(reader->v1);
  tr_catalog_deinit(&reader->catalog);
  tr_file_close(&reader->data);
  for (tr_entry_t *entry = tr_table_next(&reader->shared_files, NULL), *next; entry; entry = next) {
    next = tr_table_next(&reader->shared_files, entry);
    tr_release(&TR_CONTAINER_OF(entry, tr_shared_file_t, entry)->object);
  }
  tr_table_deinit(&reader->shared_files);
  tr_free(reader);
}

static tr_status_t damaged_index(const tr_bundle_reader_t *reader, const char *problem) {
  return tr_error(TR_DATA_LOSS, "'%s%s' is damaged: %s", reader->prefix.text, reader->v1 ? "" : ".index", problem);
}

static tr_status_t read_shape(const tr_bundle_reader_t *reader, const tr_bundle_entry_t *entry,
                              int64_t out_dims[TR_MAX_RANK], tr_shape_t *out_shape) {
  int64_t count;
  tr_status_t status = tr_shape_from_proto(entry->shape, out_dims, out_shape);
  if (!status) status = tr_shape_count(*out_shape, &count);
  tr_status_t result = status ? damaged_index(reader, tr_status_message(status)) : TR_OK;
  tr_status_free(status);
  return result;
}

static tr_status_t open_data(const tr_bundle_reader_t *reader, const tr_bundle_entry_t *entry, tr_file_t *out_data) {
  tr_path_t path;
  TR_TRY(tr_bundle_data_path(tr_str(reader->prefix.text), entry->shard_id, reader->catalog.shard_count, &path));
  return tr_file_open(&reader->files, &path, out_data);
}

static tr_status_t read_entry(tr_bundle_reader_t *reader, const tr_bundle_entry_t *entry, tr_shape_t shape,
                              tr_tensor_t *out_tensor) {
  if (!reader->data.path || reader->data_shard != entry->shard_id) {
    tr_file_close(&reader->data);
    TR_TRY(open_data(reader, entry, &reader->data));
    reader->data_shard = entry->shard_id;
  }
  return tr_payload_read(&reader->files, &reader->data, NULL, entry, shape, out_tensor);
}

// Gives the entry that holds one of a tensor's stored slices. `key` gets its key, if the tensor has slices.
static tr_status_t find_piece(const tr_bundle_reader_t *reader, tr_str_t name, const tr_slice_t *piece, tr_buf_t *key,
                              const tr_bundle_entry_t **out_entry) {
  const tr_bundle_entry_t *whole = *out_entry = tr_catalog_find(&reader->catalog, name);
  if (!whole->n_slices) return TR_OK;
  tr_slice_append_key(piece, name, key);
  TR_TRY(tr_buf_status(key));
  *out_entry = tr_catalog_find(&reader->catalog, tr_buf_str(key));
  return *out_entry && (*out_entry)->dtype == whole->dtype ? TR_OK : damaged_index(reader, "a slice is missing");
}

// Gets a stored slice, and the part of it that is wanted.
typedef tr_status_t piece_fn(tr_bundle_reader_t *reader, tr_str_t name, const tr_slice_t *piece,
                             const tr_slice_t *shared, void *context);

// The name and the dtype have been checked, and `shape` is the one that was saved.
static tr_status_t for_each_piece(tr_bundle_reader_t *reader, tr_str_t name, tr_shape_t shape, const tr_slice_t *wanted,
                                  piece_fn *visit, void *context) {
  TR_REQUIRE(tr_shape_equal(tr_slice_whole(wanted), shape), "it was saved with shape %s, not %s", TR_SHAPE_TEXT(shape),
             TR_SHAPE_TEXT(tr_slice_whole(wanted)));
  const tr_bundle_entry_t *whole = tr_catalog_find(&reader->catalog, name);
  int64_t missing = tr_shape_product(tr_slice_shape(wanted), 0, shape.rank);
  for (size_t i = 0; i < TR_MAX(whole->n_slices, 1); i++) {
    tr_slice_t piece;
    tr_slice_all(shape, &piece);
    if (whole->n_slices && !tr_slice_from_proto(whole->slices[i], shape, &piece))
      return damaged_index(reader, "a slice lies outside its tensor");
    tr_slice_t shared;
    int64_t count = tr_slice_intersect(&piece, wanted, &shared);
    if (count == 0) continue;
    if (count > missing) return damaged_index(reader, "slices overlap");
    missing -= count;
    TR_TRY(visit(reader, name, &piece, &shared, context));
  }
  TR_REQUIRE(missing == 0, "the slices that were saved do not cover what is asked for");
  return TR_OK;
}

typedef struct {
  tr_piece_fn *visit;
  void *context;
} visitor_t;

static tr_status_t read_piece(tr_bundle_reader_t *reader, tr_str_t name, const tr_slice_t *piece,
                              const tr_slice_t *shared, void *context) {
  const visitor_t *visitor = context;
  TR_AUTO_BUF key = {0};
  const tr_bundle_entry_t *entry;
  TR_TRY(find_piece(reader, name, piece, &key, &entry));
  TR_AUTO_TENSOR values = {0};
  TR_TRY(reader->v1 && key.size
             ? tr_v1_checkpoint_read(reader->v1, tr_buf_str(&key), entry, tr_slice_shape(piece), &values)
             : read_entry(reader, entry, tr_slice_shape(piece), &values));
  return visitor->visit(visitor->context, piece, &values, shared);
}

static tr_status_t visit_pieces(tr_bundle_reader_t *reader, tr_str_t name, tr_shape_t shape, const tr_slice_t *wanted,
                                tr_piece_fn *visit, void *context) {
  return for_each_piece(reader, name, shape, wanted, read_piece, &(visitor_t){visit, context});
}

static tr_status_t annotate(const tr_bundle_reader_t *reader, tr_str_t name, tr_status_t status) {
  return tr_status_annotate(status, LABEL, TR_STR_ARGS(name), reader->prefix.text);
}

int32_t tr_bundle_shard_count(const tr_bundle_reader_t *reader) { return reader->catalog.shard_count; }

bool tr_bundle_has(const tr_bundle_reader_t *reader, tr_str_t name) { return tr_catalog_find(&reader->catalog, name); }

bool tr_bundle_next_tensor(const tr_bundle_reader_t *reader, int32_t *position, tr_str_t *out_name,
                           tr_dtype_t *out_dtype) {
  while (*position < reader->catalog.entries.count) {
    const tr_catalog_item_t *item = &reader->catalog.entries.items[(*position)++];
    if (!item->key.size || !*item->key.data) continue;  // The key of a slice starts with a zero byte.
    *out_name = item->key;
    *out_dtype = (tr_dtype_t)item->entry->dtype;
    return true;
  }
  return false;
}

tr_status_t tr_bundle_shape(const tr_bundle_reader_t *reader, tr_str_t name, tr_dtype_t dtype,
                            int64_t out_dims[TR_MAX_RANK], tr_shape_t *out_shape) {
  const tr_bundle_entry_t *whole = tr_catalog_find(&reader->catalog, name);
  if (!whole)
    return tr_error(TR_NOT_FOUND, "Key %.*s not found in checkpoint '%s'", TR_STR_ARGS(name), reader->prefix.text);
  if ((tr_dtype_t)whole->dtype == dtype) return annotate(reader, name, read_shape(reader, whole, out_dims, out_shape));
  return annotate(reader, name,
                  tr_invalid("it was saved as %s, not %s", tr_dtype_name(whole->dtype), tr_dtype_name(dtype)));
}

tr_status_t tr_bundle_visit(tr_bundle_reader_t *reader, tr_str_t name, const tr_slice_t *wanted, tr_dtype_t dtype,
                            tr_piece_fn *visit, void *context) {
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape = {0};
  TR_TRY(tr_bundle_shape(reader, name, dtype, dims, &shape));
  return annotate(reader, name, visit_pieces(reader, name, shape, wanted, visit, context));
}

// A slice that is being put together from the stored pieces that overlap it.
typedef struct {
  tr_memory_t *memory;
  tr_slice_t wanted;
  tr_tensor_t result;
} assembly_t;

static tr_status_t add_piece(void *context, const tr_slice_t *piece, tr_tensor_t *values, const tr_slice_t *shared) {
  assembly_t *assembly = context;
  tr_shape_t shape = tr_slice_shape(&assembly->wanted);
  if (tr_shape_equal(tr_slice_shape(shared), shape) && tr_shape_equal(tr_slice_shape(piece), shape)) {
    tr_tensor_move(values, &assembly->result);
    return TR_OK;
  }
  if (!tr_tensor_is_set(&assembly->result))
    TR_TRY(tr_tensor_create_zeros(assembly->memory, values->dtype, shape, &assembly->result));
  tr_slice_copy(shared, piece, values, &assembly->wanted, &assembly->result);
  return TR_OK;
}

tr_status_t tr_bundle_read(tr_bundle_reader_t *reader, tr_str_t name, tr_str_t slice, tr_dtype_t dtype,
                           tr_tensor_t *out_tensor) {
  *out_tensor = (tr_tensor_t){0};
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape = {0};
  TR_TRY(tr_bundle_shape(reader, name, dtype, dims, &shape));
  assembly_t assembly = {.memory = reader->files.memory};
  tr_slice_all(shape, &assembly.wanted);
  tr_status_t status = slice.size ? tr_slice_parse(slice, &assembly.wanted) : TR_OK;
  if (!status) status = visit_pieces(reader, name, shape, &assembly.wanted, add_piece, &assembly);
  if (!status && !tr_tensor_is_set(&assembly.result))  // The slice has no elements.
    status = tr_tensor_create(NULL, dtype, tr_slice_shape(&assembly.wanted), &assembly.result);
  if (!status) tr_tensor_move(&assembly.result, out_tensor);
  tr_tensor_release(&assembly.result);
  return annotate(reader, name, status);
}

static void destroy_shared_file(tr_object_t *object) {
  tr_file_close(&((tr_shared_file_t *)object)->file);
  tr_free(object);
}

// The file is borrowed from the reader.
static tr_status_t open_shared_file(tr_bundle_reader_t *reader, const tr_bundle_entry_t *entry,
                                    tr_shared_file_t **out_file) {
  static const tr_class_t type = {"data file", destroy_shared_file};
  tr_entry_t *known = tr_table_find(&reader->shared_files, (uint64_t)entry->shard_id);
  tr_shared_file_t *file = *out_file =
      known ? TR_CONTAINER_OF(known, tr_shared_file_t, entry) : TR_NEW(tr_shared_file_t);
  if (!file) return tr_out_of_memory();
  if (!known) {
    tr_object_init(&file->object, &type);
    tr_table_insert(&reader->shared_files, &file->entry, (uint64_t)entry->shard_id);
  }
  return file->file.path ? TR_OK : open_data(reader, entry, &file->file);
}

typedef struct {
  tr_slice_t wanted;
  size_t part_count;
  tr_stored_t *stored;
} location_t;

static tr_status_t count_part(TR_UNUSED tr_bundle_reader_t *reader, TR_UNUSED tr_str_t name,
                              TR_UNUSED const tr_slice_t *piece, TR_UNUSED const tr_slice_t *shared, void *context) {
  ((location_t *)context)->part_count++;
  return TR_OK;
}

static tr_status_t add_part(tr_bundle_reader_t *reader, tr_str_t name, const tr_slice_t *piece,
                            const tr_slice_t *shared, void *context) {
  const location_t *location = context;
  TR_AUTO_BUF key = {0};
  const tr_bundle_entry_t *entry;
  TR_TRY(find_piece(reader, name, piece, &key, &entry));
  tr_shared_file_t *data;
  TR_TRY(open_shared_file(reader, entry, &data));
  TR_TRY(tr_payload_check_size(&data->file, entry, tr_slice_shape(piece)));
  bool is_apart;
  TR_TRY(tr_stored_add_part(location->stored, data, entry, piece, shared, &location->wanted, &is_apart));
  return is_apart ? TR_OK : damaged_index(reader, "slices overlap");
}

static tr_status_t locate(tr_bundle_reader_t *reader, tr_str_t name, tr_dtype_t dtype, tr_shape_t shape,
                          size_t min_size, location_t *location) {
  TR_TRY(for_each_piece(reader, name, shape, &location->wanted, count_part, location));
  // A small slice of a large tensor is read in blocks too, or the stored slice that it lies in would be in memory
  // whole.
  if ((double)tr_shape_product(shape, 0, shape.rank) * tr_dtype_size(dtype) < (double)min_size ||
      !location->part_count || location->part_count > TR_MAX_STORED_PARTS ||
      reader->shared_files.count + TR_MIN(location->part_count, (size_t)reader->catalog.shard_count) > MAX_OPEN_SHARDS)
    return TR_OK;
  TR_AUTO_BUF label = {0};
  tr_buf_printf(&label, LABEL, TR_STR_ARGS(name), reader->prefix.text);
  TR_TRY(tr_buf_status(&label));
  location->stored = tr_stored_create(&reader->files, dtype, tr_slice_shape(&location->wanted), label.data);
  if (!location->stored) return tr_out_of_memory();
  return for_each_piece(reader, name, shape, &location->wanted, add_part, location);
}

tr_status_t tr_bundle_locate(tr_bundle_reader_t *reader, tr_str_t name, tr_str_t slice, tr_dtype_t dtype,
                             size_t min_size, tr_stored_t **out_stored) {
  *out_stored = NULL;
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape = {0};
  TR_TRY(tr_bundle_shape(reader, name, dtype, dims, &shape));
  if (reader->v1 || tr_dtype_in(dtype, TR_OBJECTS) || shape.rank > TR_MAX_STORED_RANK) return TR_OK;
  location_t location = {0};
  tr_slice_all(shape, &location.wanted);
  tr_status_t status = slice.size ? tr_slice_parse(slice, &location.wanted) : TR_OK;
  if (!status) status = locate(reader, name, dtype, shape, min_size, &location);
  *out_stored = location.stored;
  return annotate(reader, name, status);
}

struct tr_bundle_stream {
  tr_bundle_reader_t *reader;
  tr_str_t name;
  tr_dtype_t dtype;
  tr_slice_t wanted;
  int64_t position;
  tr_file_t data;
  tr_payload_t payload;
  tr_tensor_t whole;  // Set instead of `payload` if no entry holds just what is wanted.
};

// Gives the entry that holds `wanted` and nothing else, or NULL.
static tr_status_t find_exact_entry(const tr_bundle_reader_t *reader, tr_str_t name, tr_shape_t shape,
                                    const tr_slice_t *wanted, const tr_bundle_entry_t **out_entry) {
  const tr_bundle_entry_t *whole = tr_catalog_find(&reader->catalog, name);
  *out_entry = NULL;
  if (reader->v1 || !tr_shape_equal(tr_slice_whole(wanted), shape)) return TR_OK;
  if (!whole->n_slices) {
    if (tr_shape_equal(tr_slice_shape(wanted), shape)) *out_entry = whole;
    return TR_OK;
  }
  TR_AUTO_BUF key = {0};
  tr_slice_append_key(wanted, name, &key);
  const tr_bundle_entry_t *entry = tr_catalog_find(&reader->catalog, tr_buf_str(&key));
  if (entry && entry->dtype == whole->dtype) *out_entry = entry;
  return tr_buf_status(&key);
}

static tr_status_t open_payload(tr_bundle_stream_t *stream, const tr_bundle_entry_t *entry) {
  const tr_bundle_reader_t *reader = stream->reader;
  TR_TRY(open_data(reader, entry, &stream->data));
  return tr_payload_open(&reader->files, &stream->data, NULL, entry, tr_slice_shape(&stream->wanted), &stream->payload);
}

tr_status_t tr_bundle_stream_open(tr_bundle_reader_t *reader, tr_str_t name, tr_str_t slice, tr_dtype_t dtype,
                                  tr_bundle_stream_t **out_stream) {
  tr_bundle_stream_t *stream = *out_stream = TR_NEW(tr_bundle_stream_t);
  if (!stream) return tr_out_of_memory();
  *stream = (tr_bundle_stream_t){reader, name, .dtype = dtype};
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape = {0};
  TR_TRY(tr_bundle_shape(reader, name, dtype, dims, &shape));
  tr_slice_all(shape, &stream->wanted);
  if (slice.size) TR_TRY(annotate(reader, name, tr_slice_parse(slice, &stream->wanted)));
  const tr_bundle_entry_t *entry;
  TR_TRY(find_exact_entry(reader, name, shape, &stream->wanted, &entry));
  return entry ? annotate(reader, name, open_payload(stream, entry))
               : tr_bundle_read(reader, name, slice, dtype, &stream->whole);
}

void tr_bundle_stream_close(tr_bundle_stream_t *stream) {
  if (!stream) return;
  tr_payload_close(&stream->payload);
  tr_file_close(&stream->data);
  tr_tensor_release(&stream->whole);
  tr_free(stream);
}

tr_shape_t tr_bundle_stream_shape(const tr_bundle_stream_t *stream) { return tr_slice_shape(&stream->wanted); }

static tr_status_t next_piece(tr_bundle_stream_t *stream, size_t size, tr_tensor_t *out_piece) {
  if (tr_tensor_is_set(&stream->whole)) {
    int64_t count = TR_MAX((int64_t)(size / tr_dtype_size(stream->dtype)), 1);
    count = TR_MIN(count, stream->whole.count - stream->position);
    return tr_tensor_view(&stream->whole, stream->position, TR_SHAPE(count), out_piece);
  }
  TR_TRY(tr_tensor_create(stream->reader->files.memory, stream->dtype,
                          TR_SHAPE(tr_payload_count(&stream->payload, size)), out_piece));
  tr_status_t status = tr_payload_next(&stream->payload, out_piece);
  if (status) tr_tensor_release(out_piece);
  return status;
}

tr_status_t tr_bundle_stream_next(tr_bundle_stream_t *stream, size_t size, int64_t *out_first, tr_tensor_t *out_piece,
                                  bool *out_is_last) {
  TR_TRY(annotate(stream->reader, stream->name, next_piece(stream, size, out_piece)));
  *out_first = stream->position;
  stream->position += out_piece->count;
  *out_is_last = stream->position == tr_shape_product(tr_bundle_stream_shape(stream), 0, stream->wanted.rank);
  return TR_OK;
}
