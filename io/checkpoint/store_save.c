#include "io/checkpoint/store_save.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "io/s3/upload.h"

enum { MAX_ROUNDS = 64, RESERVATION_SIZE = 25 };

static tr_wait_limit_t limit_of(const tr_files_t *files) { return (tr_wait_limit_t){.cancel = files->cancel}; }

tr_status_t tr_store_save_begin(const tr_files_t *files, tr_str_t prefix, tr_store_save_t *out_save) {
  *out_save = (tr_store_save_t){.prefix = prefix, .start = tr_wall_time()};
  TR_TRY(tr_bundle_index_path(prefix, &out_save->index_path));
  TR_TRY(tr_files_admit_entry(files, &out_save->index_path));
  TR_TRY(tr_s3_stat(limit_of(files), out_save->index_path.text, &out_save->index));
  // A save comes after the checkpoint that it has seen, even if a wrong clock has given that a later start.
  int64_t earlier = out_save->index.stamp.start;
  if (earlier >= out_save->start) out_save->start = earlier + 1 + (int64_t)(tr_random_id() % TR_MICROSECOND);
  return TR_OK;
}

typedef struct {
  int32_t shard;
  int32_t count;
} data_file_t;

// Appends a data_file_t for each data file at the prefix.
static tr_status_t list_data(const tr_files_t *files, tr_str_t prefix, tr_buf_t *out_files) {
  tr_path_t stem;
  tr_path_t folder;
  TR_TRY(tr_path_make(prefix, ".data-", &stem));
  tr_path_folder(&stem, &folder);
  const char *name_start = strrchr(stem.text, '/') + 1;
  TR_AUTO_BUF names = {0};
  TR_TRY(tr_files_list(files, &folder, name_start, &names));
  for (tr_str_t rest = tr_buf_str(&names); rest.size;) {
    tr_str_t name = tr_str_split(&rest, '\0');
    data_file_t file;
    if (tr_str_consume(&name, name_start) && tr_str_to_index(tr_str_split(&name, '-'), &file.shard) &&
        tr_str_consume(&name, "of-") && tr_str_to_index(name, &file.count) && file.shard < file.count &&
        file.count <= TR_MAX_CHECKPOINT_SHARDS)
      tr_buf_append(out_files, &file, sizeof file);
  }
  return tr_buf_status(out_files);
}

static bool has_count(const tr_buf_t *data_files, int32_t count) {
  for (size_t i = 0; i < data_files->size / sizeof(data_file_t); i++) {
    if (((const data_file_t *)data_files->data)[i].count == count) return true;
  }
  return false;
}

static tr_status_t try_to_reserve(const tr_files_t *files, tr_store_save_t *save, int32_t count) {
  tr_path_t path;
  TR_TRY(tr_bundle_data_path(save->prefix, 0, count, &path));
  tr_s3_write_t write = {path.text, tr_s3_new_stamp(save->start), &(tr_s3_object_t){0}};
  char text[RESERVATION_SIZE + 1];  // The id gives it an ETag of its own.
  snprintf(text, sizeof text, "reserved %016" PRIx64, write.stamp.id);
  save->shard_count = count;
  return tr_s3_put(limit_of(files), &write, tr_str(text), &save->reservation);
}

tr_status_t tr_store_save_reserve(const tr_files_t *files, tr_store_save_t *save, int32_t count) {
  TR_AUTO_BUF present = {0};
  TR_TRY(list_data(files, save->prefix, &present));
  save->has_seen_others = present.size > 0;
  for (int round = 1;; round++, count++) {
    while (has_count(&present, count)) count++;
    tr_status_t status = try_to_reserve(files, save, count);
    if (tr_status_code(status) != TR_ABORTED || round == MAX_ROUNDS) return status;
    tr_status_free(status);
    save->shard_count = 0;
    save->has_seen_others = true;
  }
}

tr_status_t tr_store_save_create_data(const tr_files_t *files, const tr_store_save_t *save, int32_t shard,
                                      tr_temp_file_t *out_data) {
  tr_path_t path;
  TR_TRY(tr_bundle_data_path(save->prefix, shard, save->shard_count, &path));
  TR_TRY(tr_temp_file_create(files, &path, out_data));
  tr_s3_upload_set_start(out_data->upload, save->start);
  return TR_OK;
}

tr_status_t tr_store_save_publish_data(const tr_files_t *files, const tr_store_save_t *save, int32_t shard,
                                       tr_temp_file_t *data) {
  return tr_s3_upload_publish(limit_of(files), data->upload, shard ? &(tr_s3_object_t){0} : &save->reservation);
}

static void abort_uploads(const tr_files_t *files, tr_str_t prefix, int32_t count) {
  tr_status_t status = TR_OK;
  for (int32_t shard = 0; !status && shard < count; shard++) {
    tr_path_t path;
    tr_path_t folder;
    if ((status = tr_bundle_data_path(prefix, shard, count, &path))) break;
    tr_path_folder(&path, &folder);
    status = tr_files_abort_uploads(files, &folder, strrchr(path.text, '/') + 1);
  }
  tr_status_free(status);
}

// Removes the data files of the saves that started before `start`. Going backwards, it gives up each number last.
static tr_status_t remove_older_data(const tr_files_t *files, tr_str_t prefix, int64_t start, int32_t own_count) {
  TR_AUTO_BUF present = {0};
  TR_TRY(list_data(files, prefix, &present));
  for (size_t i = present.size / sizeof(data_file_t); i-- > 0;) {
    data_file_t file = ((const data_file_t *)present.data)[i];
    if (file.count == own_count) continue;
    tr_path_t path;
    tr_s3_object_t object;
    TR_TRY(tr_bundle_data_path(prefix, file.shard, file.count, &path));
    TR_TRY(tr_s3_stat(limit_of(files), path.text, &object));
    if (!object.exists || object.stamp.start >= start) continue;
    if (!file.shard && object.size == RESERVATION_SIZE) abort_uploads(files, prefix, file.count);
    TR_TRY(tr_s3_remove(limit_of(files), path.text, &object));
  }
  return TR_OK;
}

static tr_status_t add_empty_files(const tr_files_t *files, const tr_store_save_t *save, int32_t first) {
  for (int32_t shard = first; shard < save->shard_count; shard++) {
    TR_AUTO_TEMP_FILE empty = {0};
    TR_TRY(tr_store_save_create_data(files, save, shard, &empty));
    TR_TRY(tr_store_save_publish_data(files, save, shard, &empty));
  }
  return TR_OK;
}

// A later save may have removed this one's data, and then have been removed itself, as the parts of a merge are.
static tr_status_t check_own_data(const tr_files_t *files, const tr_store_save_t *save) {
  tr_path_t path;
  tr_s3_object_t object;
  TR_TRY(tr_bundle_data_path(save->prefix, 0, save->shard_count, &path));
  TR_TRY(tr_s3_stat(limit_of(files), path.text, &object));
  return object.stamp.start == save->start ? TR_OK : tr_error(TR_ABORTED, "another writer has removed '%s'", path.text);
}

tr_status_t tr_store_save_commit(const tr_files_t *files, tr_store_save_t *save, tr_catalog_t *catalog) {
  TR_TRY(add_empty_files(files, save, catalog->shard_count));
  catalog->shard_count = save->shard_count;
  TR_AUTO_TEMP_FILE index = {0};
  TR_TRY(tr_temp_file_create(files, &save->index_path, &index));
  tr_s3_upload_set_start(index.upload, save->start);
  TR_TRY(tr_catalog_store(catalog, files, &index));
  for (int round = 1;; round++) {
    TR_TRY(check_own_data(files, save));
    save->may_be_committed = true;
    tr_status_t status = tr_s3_upload_publish(limit_of(files), index.upload, &save->index);
    if (!status) break;
    if (tr_status_code(status) != TR_ABORTED || round == MAX_ROUNDS) return status;
    tr_status_free(status);
    save->has_seen_others = true;
    TR_TRY(tr_s3_stat(limit_of(files), save->index_path.text, &save->index));
    save->may_be_committed = save->index.stamp.start <= save->start;
    if (!save->may_be_committed) return TR_OK;
  }
  // The checkpoint is now saved, so a failure of the clean-up is ignored.
  if (save->has_seen_others) tr_status_free(remove_older_data(files, save->prefix, save->start, save->shard_count));
  return TR_OK;
}

tr_status_t tr_store_save_excuse(const tr_files_t *files, const tr_store_save_t *save, tr_status_t status) {
  if (tr_status_code(status) != TR_ABORTED) return status;
  tr_s3_object_t index = {0};
  tr_status_free(tr_s3_stat(limit_of(files), save->index_path.text, &index));
  if (index.stamp.start <= save->start) return status;
  tr_status_free(status);
  return TR_OK;
}

static tr_status_t remove_own_data(const tr_store_save_t *save) {
  tr_wait_limit_t limit = tr_s3_clean_up_limit();
  for (int32_t shard = save->shard_count; shard-- > 0;) {
    tr_path_t path;
    tr_s3_object_t object;
    TR_TRY(tr_bundle_data_path(save->prefix, shard, save->shard_count, &path));
    TR_TRY(tr_s3_stat(limit, path.text, &object));
    if (object.stamp.start == save->start) TR_TRY(tr_s3_remove(limit, path.text, &object));
  }
  return TR_OK;
}

void tr_store_save_deinit(tr_store_save_t *save) {
  if (!save->may_be_committed) tr_status_free(remove_own_data(save));
  save->shard_count = 0;
}

void tr_store_remove_checkpoint(const tr_files_t *files, tr_str_t prefix, const tr_s3_object_t *index) {
  tr_path_t path;
  tr_s3_object_t present;
  tr_status_t status = tr_bundle_index_path(prefix, &path);
  if (!status) status = tr_s3_stat(limit_of(files), path.text, &present);
  if (!status && !tr_s3_is_same_version(&present, index)) return;
  if (!status) status = tr_s3_remove(limit_of(files), path.text, index);
  if (!status) status = remove_older_data(files, prefix, index->stamp.start + 1, 0);
  tr_status_free(status);
}
