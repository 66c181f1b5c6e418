#include "graph/model/kept_entries.h"

#include "base/alloc.h"

enum { PIECE_SIZE = 1 << 20 };

// The elements of a stored tensor.
typedef struct {
  tr_element_source_t source;
  int64_t dims[TR_MAX_RANK];
  tr_bundle_reader_t *reader;
  tr_str_t name;
  tr_bundle_stream_t *stream;
} stored_t;

static tr_status_t read_stored(tr_element_source_t *source, int64_t first, tr_tensor_t *out_piece) {
  stored_t *stored = (stored_t *)source;
  if (first == 0) {
    tr_bundle_stream_close(stored->stream);
    TR_TRY(tr_bundle_stream_open(stored->reader, stored->name, tr_str(""), source->dtype, &stored->stream));
  }
  return tr_bundle_stream_next(stored->stream, PIECE_SIZE, &first, out_piece, &(bool){0});
}

static void destroy_stored(tr_object_t *object) {
  tr_bundle_stream_close(((stored_t *)object)->stream);
  tr_free(object);
}

static tr_status_t add_entry(tr_bundle_reader_t *reader, tr_str_t name, tr_dtype_t dtype, tr_encoder_t *encoder) {
  static const tr_class_t type = {"stored tensor", destroy_stored};
  TR_REQUIRE(tr_dtype_in(dtype, TR_ALL_DTYPES), "'%.*s' has an unknown dtype", TR_STR_ARGS(name));
  stored_t *stored = TR_NEW(stored_t);
  if (!stored) return tr_out_of_memory();
  *stored = (stored_t){{.dtype = dtype, .read = read_stored}, .reader = reader, .name = name};
  tr_object_init(&stored->source.object, &type);
  tr_status_t status = tr_bundle_shape(reader, name, dtype, stored->dims, &stored->source.shape);
  if (!status) status = tr_encoder_add_source(encoder, name, &stored->source);
  tr_release(&stored->source.object);
  return status;
}

static bool next_kept(const tr_bundle_reader_t *reader, const tr_index_t *saved_names, int32_t *position,
                      tr_str_t *out_name, tr_dtype_t *out_dtype) {
  while (tr_bundle_next_tensor(reader, position, out_name, out_dtype)) {
    if (tr_index_get(saved_names, *out_name) < 0) return true;
  }
  return false;
}

bool tr_has_kept_entries(const tr_bundle_reader_t *reader, const tr_index_t *saved_names) {
  return next_kept(reader, saved_names, &(int32_t){0}, &(tr_str_t){0}, &(tr_dtype_t){0});
}

tr_status_t tr_copy_kept_entries(tr_bundle_reader_t *reader, const tr_index_t *saved_names, tr_encoder_t *encoder,
                                 const tr_files_t *files, tr_temp_file_t *file) {
  tr_str_t name;
  tr_dtype_t dtype;
  for (int32_t position = 0; next_kept(reader, saved_names, &position, &name, &dtype);)
    TR_TRY(add_entry(reader, name, dtype, encoder));
  return tr_encoder_drain(encoder, files, file);
}
