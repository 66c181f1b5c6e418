#include "io/checkpoint/replacement.h"

tr_status_t tr_replacement_begin(const tr_files_t *files, tr_str_t prefix, tr_replacement_t *out_replacement) {
  *out_replacement = (tr_replacement_t){.files = *files, .prefix = prefix};
  tr_path_t path;
  TR_TRY(tr_bundle_index_path(prefix, &path));
  return tr_temp_file_create(files, &path, &out_replacement->index);
}

tr_status_t tr_replacement_plan(tr_replacement_t *replacement, tr_catalog_t *catalog) {
  TR_AUTO_CATALOG old = {0};
  tr_status_t status = tr_catalog_load(&old, &replacement->files, replacement->prefix);
  tr_code_t code = tr_status_code(status);
  bool cannot_be_restored = code == TR_NOT_FOUND || code == TR_DATA_LOSS || code == TR_INVALID_ARGUMENT ||
                            code == TR_UNIMPLEMENTED || code == TR_PERMISSION_DENIED;
  if (status && !cannot_be_restored) return status;
  tr_status_free(status);
  replacement->old_count = old.shard_count;
  replacement->new_count = catalog->shard_count;
  replacement->staged_count = catalog->shard_count += old.shard_count == catalog->shard_count;
  return tr_catalog_store(catalog, &replacement->files, &replacement->index);
}

tr_status_t tr_replacement_path(const tr_replacement_t *replacement, int32_t shard, tr_path_t *out_path) {
  return tr_bundle_data_path(replacement->prefix, shard, replacement->staged_count, out_path);
}

static tr_status_t add_empty_file(const tr_replacement_t *replacement) {
  tr_path_t path;
  TR_TRY(tr_replacement_path(replacement, replacement->new_count, &path));
  TR_AUTO_FILE file = {0};
  return tr_file_open_to_append(&replacement->files, &path, &file);
}

tr_status_t tr_bundle_remove_data(const tr_files_t *files, tr_str_t prefix, int32_t count) {
  for (int32_t shard = 0; shard < count; shard++) {
    tr_path_t path;
    TR_TRY(tr_bundle_data_path(prefix, shard, count, &path));
    tr_files_remove(files, &path);
  }
  return TR_OK;
}

static tr_status_t give_usual_names(const tr_replacement_t *replacement, tr_catalog_t *catalog) {
  tr_files_t files = replacement->files;
  files.cancel = NULL;
  for (int32_t shard = 0; shard < replacement->new_count; shard++) {
    tr_path_t staged;
    tr_path_t usual;
    TR_TRY(tr_replacement_path(replacement, shard, &staged));
    TR_TRY(tr_bundle_data_path(replacement->prefix, shard, replacement->new_count, &usual));
    TR_TRY(tr_files_link(&files, &staged, &usual));
  }
  catalog->shard_count = replacement->new_count;
  TR_AUTO_TEMP_FILE index = {0};
  TR_TRY(tr_temp_file_create(&files, &replacement->index.path, &index));
  tr_temp_file_set_start(&index, replacement->index.start);
  TR_TRY(tr_catalog_store(catalog, &files, &index));
  TR_TRY(tr_temp_file_publish(&files, &index));
  return tr_bundle_remove_data(&replacement->files, replacement->prefix, replacement->staged_count);
}

tr_status_t tr_replacement_commit(tr_replacement_t *replacement, tr_catalog_t *catalog) {
  bool is_staged = replacement->staged_count != replacement->new_count;
  if (is_staged) TR_TRY(add_empty_file(replacement));
  TR_TRY(tr_temp_file_publish(&replacement->files, &replacement->index));
  // The checkpoint is now saved, so a failure of the clean-up is ignored.
  tr_status_free(is_staged ? give_usual_names(replacement, catalog)
                           : tr_bundle_remove_data(&replacement->files, replacement->prefix, replacement->old_count));
  return TR_OK;
}
