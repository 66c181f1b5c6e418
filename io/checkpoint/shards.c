#include "io/checkpoint/shards.h"

#include "io/checkpoint/listing.h"

tr_status_t tr_shard_create(const tr_files_t *files, tr_str_t prefix, int32_t shard, int32_t shard_count,
                            tr_temp_file_t *out_file) {
  tr_path_t path;
  TR_TRY(tr_bundle_data_path(prefix, shard, shard_count, &path));
  return tr_temp_file_create(files, &path, out_file);
}

tr_status_t tr_shard_publish(const tr_files_t *files, tr_temp_file_t *file) {
  TR_TRY(tr_temp_file_finish(files, file));
  return tr_temp_file_publish_new(files, file);
}

tr_status_t tr_shard_find(const tr_files_t *files, tr_str_t prefix, int32_t shard, int32_t shard_count) {
  tr_path_t path;
  TR_TRY(tr_bundle_data_path(prefix, shard, shard_count, &path));
  tr_file_info_t info;
  TR_TRY(tr_files_stat(files, &path, &info));
  return info.exists ? TR_OK : tr_error(TR_NOT_FOUND, "'%s' is missing", path.text);
}

static tr_status_t add_alias(tr_catalog_t *catalog, const tr_bundle_alias_t *alias) {
  const tr_bundle_entry_t *entry = tr_catalog_find(catalog, alias->key);
  if (!entry || entry->n_slices) return TR_OK;
  tr_status_t status = tr_catalog_list(catalog, alias->name, alias->slice, (tr_bundle_entry_t *)entry);
  if (tr_status_code(status) != TR_INVALID_ARGUMENT) return status;
  tr_status_free(status);
  return TR_OK;
}

tr_status_t tr_shards_commit(const tr_files_t *files, tr_str_t prefix, const tr_tensor_t *indexes,
                             const tr_bundle_alias_t *aliases, int32_t alias_count) {
  TR_AUTO_CATALOG catalog = {0};
  for (int64_t i = 0; i < indexes->count; i++)
    TR_TRY(tr_status_annotate(tr_catalog_parse(&catalog, tr_tensor_string(indexes, i)), "shard %d", (int)i));
  for (int32_t i = 0; i < alias_count; i++) TR_TRY(add_alias(&catalog, &aliases[i]));
  tr_path_t path;
  TR_TRY(tr_bundle_index_path(prefix, &path));
  TR_AUTO_TEMP_FILE index = {0};
  TR_TRY(tr_temp_file_create(files, &path, &index));
  TR_TRY(tr_catalog_store(&catalog, files, &index));
  return tr_temp_file_publish_new(files, &index);
}
