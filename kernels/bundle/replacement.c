#include "kernels/bundle/replacement.h"

tr_status_t tr_replacement_begin(const tr_files_t *files, tr_str_t prefix, int32_t shard_count,
                                 tr_replacement_t *out_replacement) {
  TR_AUTO_CATALOG old = {0};
  tr_status_t status = tr_catalog_load(&old, files, prefix);
  bool may_be_sound = tr_status_code(status) == TR_RESOURCE_EXHAUSTED;
  if (may_be_sound) return status;
  tr_status_free(status);
  *out_replacement =
      (tr_replacement_t){*files, prefix, old.shard_count, shard_count, shard_count + (old.shard_count == shard_count)};
  return TR_OK;
}

tr_status_t tr_replacement_path(const tr_replacement_t *replacement, int32_t shard, tr_path_t *out_path) {
  return tr_bundle_data_path(replacement->prefix, shard, replacement->staged_count, out_path);
}

tr_status_t tr_replacement_draft(const tr_replacement_t *replacement, tr_catalog_t *catalog, tr_draft_t *out_index) {
  catalog->shard_count = replacement->staged_count;
  return tr_catalog_store(catalog, &replacement->files, replacement->prefix, out_index);
}

static tr_status_t add_empty_file(const tr_replacement_t *replacement) {
  tr_path_t path;
  TR_TRY(tr_replacement_path(replacement, replacement->new_count, &path));
  TR_AUTO_FILE file = {0};
  return tr_file_open_to_append(&replacement->files, &path, &file);
}

static tr_status_t remove_data_files(const tr_replacement_t *replacement, int32_t count) {
  for (int32_t shard = 0; shard < count; shard++) {
    tr_path_t path;
    TR_TRY(tr_bundle_data_path(replacement->prefix, shard, count, &path));
    tr_files_tidy(&replacement->files, &path);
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
  TR_AUTO_DRAFT index = {0};
  TR_TRY(tr_catalog_store(catalog, &files, replacement->prefix, &index));
  TR_TRY(tr_draft_publish(&files, &index));
  return remove_data_files(replacement, replacement->staged_count);
}

tr_status_t tr_replacement_commit(const tr_replacement_t *replacement, tr_catalog_t *catalog, tr_draft_t *index) {
  bool is_staged = replacement->staged_count != replacement->new_count;
  if (is_staged) TR_TRY(add_empty_file(replacement));
  TR_TRY(tr_draft_publish(&replacement->files, index));
  // The checkpoint is saved, whatever becomes of the rest.
  tr_status_free(is_staged ? give_usual_names(replacement, catalog)
                           : remove_data_files(replacement, replacement->old_count));
  return TR_OK;
}
