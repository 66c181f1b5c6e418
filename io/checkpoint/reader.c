#include <sys/stat.h>

#include "base/alloc.h"
#include "io/checkpoint/bundle.h"
#include "io/checkpoint/payload.h"
#include "tensor/proto.h"

struct tr_bundle_reader {
  tr_files_t files;
  tr_path_t prefix;
  tr_catalog_t catalog;
  struct stat index;  // As it was before it was read.
  tr_file_t data;     // The shard that was read last. There may be more shards than a process can have open.
  int32_t data_shard;
};

// Zeros if there is no index.
static struct stat stat_index(const tr_bundle_reader_t *reader) {
  tr_path_t path;
  struct stat info;
  tr_status_t status = tr_bundle_index_path(tr_str(reader->prefix.text), &path);
  bool is_there = !status && stat(path.text, &info) == 0;
  tr_status_free(status);
  return is_there ? info : (struct stat){0};
}

bool tr_bundle_is_outdated(const tr_bundle_reader_t *reader) {
  struct stat now = stat_index(reader);
  return now.st_ino != reader->index.st_ino || memcmp(&now.st_mtim, &reader->index.st_mtim, sizeof now.st_mtim) != 0;
}

// Explains two common mistakes: giving one of a checkpoint's files as its prefix, and giving a checkpoint of the old
// format, which is a single file.
static tr_status_t explain_absence(const tr_bundle_reader_t *reader, tr_status_t status) {
  if (tr_status_code(status) != TR_NOT_FOUND) return status;
  TR_AUTO_FILE file = {0};
  tr_status_free(tr_file_open(&reader->files, &reader->prefix, &file));
  if (!file.path) return status;
  return tr_status_append(status,
                          "; '%s' is a file: give the prefix that a checkpoint's files share, or if it is a V1 "
                          "checkpoint, save it again as V2",
                          file.path);
}

tr_status_t tr_bundle_open(const tr_files_t *files, tr_str_t prefix, tr_bundle_reader_t **out_reader) {
  *out_reader = NULL;
  tr_bundle_reader_t *reader = TR_NEW(tr_bundle_reader_t);
  if (!reader) return tr_out_of_memory();
  reader->files = *files;
  tr_status_t status = tr_path_make(prefix, "", &reader->prefix);
  if (!status) reader->index = stat_index(reader);
  if (!status) status = explain_absence(reader, tr_catalog_load(&reader->catalog, files, prefix));
  if (status) {
    tr_bundle_close(reader);
    return status;
  }
  *out_reader = reader;
  return TR_OK;
}

void tr_bundle_close(tr_bundle_reader_t *reader) {
  if (!reader) return;
  tr_catalog_deinit(&reader->catalog);
  tr_file_close(&reader->data);
  tr_free(reader);
}

static tr_status_t damaged_index(const tr_bundle_reader_t *reader, const char *problem) {
  return tr_error(TR_DATA_LOSS, "'%s.index' is damaged: %s", reader->prefix.text, problem);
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

static tr_status_t read_entry(tr_bundle_reader_t *reader, const tr_bundle_entry_t *entry, tr_shape_t shape,
                              tr_tensor_t *out_tensor) {
  if (!reader->data.path || reader->data_shard != entry->shard_id) {
    tr_file_close(&reader->data);
    tr_path_t path;
    TR_TRY(tr_bundle_data_path(tr_str(reader->prefix.text), entry->shard_id, reader->catalog.shard_count, &path));
    TR_TRY(tr_file_open(&reader->files, &path, &reader->data));
    reader->data_shard = entry->shard_id;
  }
  return tr_payload_read(&reader->files, &reader->data, entry, shape, out_tensor);
}

// A slice that is being put together from the stored pieces that overlap it.
typedef struct {
  tr_bundle_reader_t *reader;
  tr_str_t name;
  const tr_bundle_entry_t *whole;
  tr_slice_t wanted;
  int64_t missing;
  tr_tensor_t result;
} assembly_t;

static tr_status_t find_piece(const assembly_t *assembly, const tr_slice_t *piece,
                              const tr_bundle_entry_t **out_entry) {
  TR_AUTO_BUF key = {0};
  tr_slice_append_key(piece, assembly->name, &key);
  TR_TRY(tr_buf_status(&key));
  const tr_bundle_entry_t *entry = tr_catalog_find(&assembly->reader->catalog, tr_buf_str(&key));
  if (!entry || entry->dtype != assembly->whole->dtype) return damaged_index(assembly->reader, "a slice is missing");
  *out_entry = entry;
  return TR_OK;
}

static tr_status_t add_piece(assembly_t *assembly, const tr_slice_t *piece) {
  tr_slice_t shared;
  int64_t count = tr_slice_intersect(piece, &assembly->wanted, &shared);
  if (count == 0) return TR_OK;
  if (count > assembly->missing) return damaged_index(assembly->reader, "slices overlap");
  assembly->missing -= count;
  const tr_bundle_entry_t *entry = assembly->whole;
  if (entry->n_slices) TR_TRY(find_piece(assembly, piece, &entry));
  TR_AUTO_TENSOR stored = {0};
  TR_TRY(read_entry(assembly->reader, entry, tr_slice_shape(piece), &stored));
  tr_shape_t shape = tr_slice_shape(&assembly->wanted);
  if (count == stored.count && tr_shape_equal(tr_slice_shape(piece), shape)) {
    tr_tensor_move(&stored, &assembly->result);
    return TR_OK;
  }
  if (!tr_tensor_is_set(&assembly->result)) {
    TR_TRY(tr_tensor_create_zeros(assembly->reader->files.memory, stored.dtype, shape, &assembly->result));
  }
  tr_slice_copy(&shared, piece, &stored, &assembly->wanted, &assembly->result);
  return TR_OK;
}

static tr_status_t assemble(assembly_t *assembly, tr_str_t slice) {
  const tr_bundle_entry_t *whole = assembly->whole;
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(read_shape(assembly->reader, whole, dims, &shape));
  tr_slice_t piece;
  tr_slice_all(shape, &piece);
  tr_slice_all(shape, &assembly->wanted);
  if (slice.size) TR_TRY(tr_slice_parse(slice, &assembly->wanted));
  TR_REQUIRE(tr_shape_equal(tr_slice_whole(&assembly->wanted), shape), "it was saved with shape %s, not %s",
             TR_SHAPE_TEXT(shape), TR_SHAPE_TEXT(tr_slice_whole(&assembly->wanted)));
  assembly->missing = tr_shape_product(tr_slice_shape(&assembly->wanted), 0, shape.rank);
  if (assembly->missing == 0) {
    return tr_tensor_create(NULL, (tr_dtype_t)whole->dtype, tr_slice_shape(&assembly->wanted), &assembly->result);
  }
  if (whole->n_slices == 0) return add_piece(assembly, &piece);
  for (size_t i = 0; i < whole->n_slices; i++) {
    if (!tr_slice_from_proto(whole->slices[i], shape, &piece)) {
      return damaged_index(assembly->reader, "a slice lies outside its tensor");
    }
    TR_TRY(add_piece(assembly, &piece));
  }
  TR_REQUIRE(assembly->missing == 0, "the slices that were saved do not cover what is asked for");
  return TR_OK;
}

bool tr_bundle_has(const tr_bundle_reader_t *reader, tr_str_t name) { return tr_catalog_find(&reader->catalog, name); }

tr_status_t tr_bundle_read(tr_bundle_reader_t *reader, tr_str_t name, tr_str_t slice, tr_dtype_t dtype,
                           tr_tensor_t *out_tensor) {
  *out_tensor = (tr_tensor_t){0};
  assembly_t assembly = {.reader = reader, .name = name, .whole = tr_catalog_find(&reader->catalog, name)};
  if (!assembly.whole) {
    return tr_error(TR_NOT_FOUND, "Key %.*s not found in checkpoint '%s'", TR_STR_ARGS(name), reader->prefix.text);
  }
  tr_status_t status =
      (tr_dtype_t)assembly.whole->dtype == dtype
          ? assemble(&assembly, slice)
          : tr_invalid("it was saved as %s, not %s", tr_dtype_name(assembly.whole->dtype), tr_dtype_name(dtype));
  if (!status) tr_tensor_move(&assembly.result, out_tensor);
  tr_tensor_release(&assembly.result);
  return tr_status_annotate(status, "restoring '%.*s' from '%s'", TR_STR_ARGS(name), reader->prefix.text);
}
