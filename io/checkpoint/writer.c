#include <fnmatch.h>

#include "base/alloc.h"
#include "io/checkpoint/encoder.h"
#include "io/checkpoint/replacement.h"
#include "io/checkpoint/store_save.h"
#include "io/files/lock.h"
#include "tensor/strings.h"

typedef struct tr_bundle_writer {
  tr_replacement_t replacement;  // For a local prefix.
  tr_store_save_t store_save;    // For one in an object store.
  tr_encoder_t *encoder;
  tr_temp_file_t data;
  bool is_overtaken;  // A later save has aborted the upload, so nothing is left to do.
} writer_t;

void tr_bundle_writer_close(tr_bundle_writer_t *writer) {
  if (!writer) return;
  tr_replacement_deinit(&writer->replacement);
  tr_encoder_destroy(writer->encoder);
  tr_temp_file_deinit(&writer->data);
  tr_store_save_deinit(&writer->store_save);
  tr_free(writer);
}

// TensorFlow's savers write the shards of every save to PREFIX under the same temporary names, and then merge them.
static bool is_temporary_part(const tr_path_t *index) {
  if (tr_path_is_in_store(index->text) && fnmatch("*.part-[0-9]*-of-[0-9]*.index", index->text, 0) == 0) return true;
  return fnmatch("*_temp/part-[0-9]*-of-[0-9]*.index", index->text, 0) == 0;
}

tr_status_t tr_bundle_writer_open(const tr_files_t *files, tr_str_t prefix, tr_bundle_writer_t **out_writer) {
  writer_t *writer = *out_writer = TR_NEW(writer_t);
  if (!writer || !(writer->encoder = tr_encoder_create())) return tr_out_of_memory();
  tr_path_t path;
  TR_TRY(tr_bundle_data_path(prefix, 0, 1, &path));
  if (tr_path_is_in_store(path.text)) {
    TR_TRY(tr_store_save_begin(files, prefix, &writer->store_save));
    TR_TRY(tr_store_save_reserve(files, &writer->store_save, 1));
    return tr_store_save_create_data(files, &writer->store_save, 0, &writer->data);
  }
  TR_TRY(tr_replacement_begin(files, prefix, &writer->replacement));
  return tr_temp_file_create(files, &path, &writer->data);
}

tr_status_t tr_bundle_writer_add(const tr_files_t *files, tr_bundle_writer_t *writer, const tr_bundle_item_t *items,
                                 int count) {
  if (writer->is_overtaken) return TR_OK;
  for (int i = 0; i < count; i++) TR_TRY(tr_encoder_add(writer->encoder, &items[i]));
  TR_TRY(tr_memory_check_room(files->memory, tr_encoder_catalog(writer->encoder)->arena.total_size));
  tr_status_t status = tr_encoder_drain(writer->encoder, files, &writer->data);
  if (!status || !writer->store_save.start) return status;
  TR_TRY(tr_store_save_excuse(files, &writer->store_save, status));
  writer->is_overtaken = true;
  return TR_OK;
}

tr_status_t tr_bundle_writer_add_source(const tr_files_t *files, tr_bundle_writer_t *writer, tr_str_t name,
                                        tr_element_source_t *source) {
  if (!writer->is_overtaken) TR_TRY(tr_encoder_add_source(writer->encoder, name, source));
  return tr_bundle_writer_add(files, writer, NULL, 0);
}

static tr_status_t commit_in_store(const tr_files_t *files, writer_t *writer) {
  tr_store_save_t *save = &writer->store_save;
  TR_TRY(tr_temp_file_finish(files, &writer->data));
  TR_TRY(tr_store_save_publish_data(files, save, 0, &writer->data));
  tr_catalog_t *catalog = tr_encoder_catalog(writer->encoder);
  if (is_temporary_part(&save->index_path)) catalog->step_id = files->step_id;
  return tr_store_save_commit(files, save, catalog);
}

// The tensors are written before the lock is taken, so a slow or frozen save does not hold up its retry.
static tr_status_t commit_locally(const tr_files_t *files, writer_t *writer) {
  tr_replacement_t *replacement = &writer->replacement;
  TR_TRY(tr_temp_file_finish(files, &writer->data));
  tr_catalog_t *catalog = tr_encoder_catalog(writer->encoder);
  if (is_temporary_part(&replacement->index.path)) catalog->step_id = files->step_id;

  TR_AUTO_LOCK_SET lock = {0};
  TR_TRY(tr_lock_path(files, &replacement->index.path, &lock));
  if (tr_temp_file_is_overtaken(&replacement->index)) return TR_OK;
  TR_TRY(tr_replacement_plan(replacement, catalog));
  TR_TRY(tr_replacement_path(replacement, 0, &writer->data.path));
  TR_TRY(tr_temp_file_publish(files, &writer->data));
  return tr_replacement_commit(replacement, catalog);
}

tr_status_t tr_bundle_writer_commit(const tr_files_t *files, tr_bundle_writer_t *writer) {
  if (writer->is_overtaken) return TR_OK;
  if (!writer->store_save.start) return commit_locally(files, writer);
  return tr_store_save_excuse(files, &writer->store_save, commit_in_store(files, writer));
}

tr_status_t tr_bundle_write(const tr_files_t *files, tr_str_t prefix, const tr_bundle_item_t *items, int count) {
  tr_bundle_writer_t *writer;
  tr_status_t status = tr_bundle_writer_open(files, prefix, &writer);
  if (!status) status = tr_bundle_writer_add(files, writer, items, count);
  if (!status) status = tr_bundle_writer_commit(files, writer);
  tr_bundle_writer_close(writer);
  return status;
}
