#include "io/checkpoint/shards.h"

#include "io/checkpoint/catalog.h"

tr_status_t tr_shard_create(const tr_files_t *files, tr_str_t prefix, int32_t shard, int32_t shard_count,
                            tr_temp_file_t *out_file) {
  tr_path_t path;
  TR_TRY(tr_bundle_data_path(prefix, shard, shard_count, &path));
  return tr_temp_file_create(files, &path, out_file);
}

tr_status_t tr_shard_publish(const tr_files_t *files, tr_temp_file_t *file) {
  TR_TRY(tr_temp_file_finish(files, file));
  return tr_temp_file_publish(files, file);
}

tr_status_t tr_shards_commit(const tr_files_t *files, tr_str_t prefix, const tr_tensor_t *indexes) {
  TR_AUTO_CATALOG catalog = {0};
  for (int64_t i = 0; i < indexes->count; i++)
    TR_TRY(tr_status_annotate(tr_catalog_parse(&catalog, tr_tensor_string(indexes, i)), "shard %d", (int)i));
  tr_path_t path;
  TR_TRY(tr_bundle_index_path(prefix, &path));
  TR_AUTO_TEMP_FILE index = {0};
  TR_TRY(tr_temp_file_create(files, &path, &index));
  TR_TRY(tr_catalog_store(&catalog, files, &index));
  return tr_temp_file_publish(files, &index);
}
