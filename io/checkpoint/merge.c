// Makes one checkpoint of several parts. On a local disk, the parts and the merged prefix are all locked meanwhile. In
// an object store, the data files are copied, and the merge fails if a part has changed by the end of that.
#include "base/alloc.h"
#include "io/checkpoint/bundle.h"
#include "io/checkpoint/replacement.h"
#include "io/checkpoint/store_save.h"
#include "io/files/lock.h"
#include "io/s3/upload.h"

enum { MERGED_LOCK, FIRST_PART_LOCK };

typedef struct {
  tr_str_t prefix;
  int32_t shard_count;  // Zero if the part is missing.
  uint64_t step_id;
  tr_s3_object_t index;  // Only in an object store: as it was before it was read.
} part_t;

typedef struct {
  const tr_files_t *files;
  tr_str_t prefix;
  bool is_in_store;
  unsigned flags;
  part_t *parts;
  int64_t part_count;
  tr_catalog_t catalog;
  tr_replacement_t replacement;
  tr_lock_set_t locks;
  tr_store_save_t store_save;
} merge_t;

static void deinit_merge(merge_t *merge) {
  tr_lock_set_deinit(&merge->locks);
  tr_replacement_deinit(&merge->replacement);
  tr_store_save_deinit(&merge->store_save);
  tr_catalog_deinit(&merge->catalog);
  tr_free(merge->parts);
}

static tr_status_t lock_all(merge_t *merge) {
  TR_TRY(tr_lock_set_init(&merge->locks, FIRST_PART_LOCK + merge->part_count));
  TR_TRY(tr_lock_set_add(&merge->locks, merge->files, &merge->replacement.index.path));
  for (int64_t i = 0; i < merge->part_count; i++) {
    tr_path_t index;
    TR_TRY(tr_bundle_index_path(merge->parts[i].prefix, &index));
    TR_TRY(tr_lock_set_add(&merge->locks, merge->files, &index));
  }
  return tr_lock_set_acquire(&merge->locks, merge->files);
}

// Adds one part to the catalog, and makes sure that its data files are there to be moved.
static tr_status_t gather(merge_t *merge, int64_t position) {
  part_t *part = &merge->parts[position];
  int32_t first = merge->catalog.shard_count;
  tr_status_t status = merge->is_in_store || tr_lock_set_covers(&merge->locks, FIRST_PART_LOCK + position)
                           ? tr_catalog_load(&merge->catalog, merge->files, part->prefix)
                           : tr_error(TR_NOT_FOUND, "the folder of '%.*s.index' is missing", TR_STR_ARGS(part->prefix));
  if (tr_status_code(status) == TR_NOT_FOUND) {
    tr_status_t missing = merge->flags & TR_MERGE_ALLOWS_MISSING ? TR_OK : tr_invalid("%s", tr_status_message(status));
    tr_status_free(status);
    return missing;
  }
  TR_TRY(status);
  part->shard_count = merge->catalog.shard_count - first;
  part->step_id = merge->catalog.step_id;
  merge->catalog.step_id = 0;
  for (int32_t i = 0; i < part->shard_count && !merge->is_in_store; i++) {
    tr_path_t path;
    TR_TRY(tr_bundle_data_path(part->prefix, i, part->shard_count, &path));
    TR_AUTO_FILE file = {0};
    TR_TRY(tr_file_open(merge->files, &path, &file));
  }
  return TR_OK;
}

// Merging parts from two different saves would give a checkpoint that looks valid, but holds a state that never
// existed.
static tr_status_t refuse_other_saves(const merge_t *merge) {
  bool has_saved = merge->flags & TR_MERGE_FOLLOWS_SAVES;
  const part_t *foreign = NULL;
  for (const part_t *part = merge->parts; part < merge->parts + merge->part_count; part++) {
    if (!part->step_id) continue;
    has_saved |= part->step_id == merge->files->step_id;
    if (part->step_id != merge->files->step_id) foreign = part;
  }
  if (!has_saved || !foreign) return TR_OK;
  return tr_error(TR_ABORTED,
                  "'%.*s' was written by another save to '%.*s', so this save leaves that checkpoint as it is",
                  TR_STR_ARGS(foreign->prefix), TR_STR_ARGS(merge->prefix));
}

static tr_status_t gather_all(merge_t *merge) {
  for (int64_t i = 0; i < merge->part_count; i++) TR_TRY(gather(merge, i));
  TR_REQUIRE(merge->catalog.shard_count, "none of the checkpoints to merge into '%.*s' exists",
             TR_STR_ARGS(merge->prefix));
  return refuse_other_saves(merge);
}

// With hard links the parts stay whole, so a merge that is cut short can be run again.
static tr_status_t stage_data(const merge_t *merge) {
  int32_t staged = 0;
  for (const part_t *part = merge->parts; part < merge->parts + merge->part_count; part++) {
    for (int32_t shard = 0; shard < part->shard_count; shard++) {
      tr_path_t from;
      tr_path_t to;
      TR_TRY(tr_bundle_data_path(part->prefix, shard, part->shard_count, &from));
      TR_TRY(tr_replacement_path(&merge->replacement, staged++, &to));
      tr_status_t status = tr_files_link(merge->files, &from, &to);
      if (!status) continue;
      tr_status_free(status);
      TR_TRY(tr_files_rename(merge->files, &from, &to));
    }
  }
  return TR_OK;
}

static bool is_merged_prefix(const merge_t *merge, int64_t position) {
  return merge->locks.locks[FIRST_PART_LOCK + position].first == MERGED_LOCK;
}

// If the merged prefix is itself one of the parts, it was read under the lock. Such a merge comes after any other save,
// and so cannot be overtaken.
static bool is_overtaken(const merge_t *merge) {
  for (int64_t i = 0; i < merge->part_count; i++) {
    if (is_merged_prefix(merge, i)) return false;
  }
  return tr_temp_file_is_overtaken(&merge->replacement.index);
}

static tr_status_t remove_parts(const merge_t *merge) {
  for (int64_t i = 0; i < merge->part_count; i++) {
    const part_t *part = &merge->parts[i];
    if (!part->shard_count || is_merged_prefix(merge, i)) continue;
    tr_path_t index;
    TR_TRY(tr_bundle_index_path(part->prefix, &index));
    tr_files_remove(merge->files, &index);
    TR_TRY(tr_bundle_remove_data(merge->files, part->prefix, part->shard_count));
  }
  return TR_OK;
}

static tr_status_t merge_locally(merge_t *merge) {
  TR_TRY(tr_replacement_begin(merge->files, merge->prefix, &merge->replacement));
  TR_TRY(lock_all(merge));
  TR_TRY(gather_all(merge));
  if (!is_overtaken(merge)) {
    TR_TRY(tr_replacement_plan(&merge->replacement, &merge->catalog));
    TR_TRY(stage_data(merge));
    TR_TRY(tr_replacement_commit(&merge->replacement, &merge->catalog));
  }
  return remove_parts(merge);
}

static tr_wait_limit_t limit_of(const merge_t *merge) { return (tr_wait_limit_t){.cancel = merge->files->cancel}; }

static tr_status_t stat_index(const merge_t *merge, const part_t *part, tr_s3_object_t *out_index) {
  tr_path_t path;
  TR_TRY(tr_bundle_index_path(part->prefix, &path));
  TR_TRY(tr_files_admit_entry(merge->files, &path));
  return tr_s3_stat(limit_of(merge), path.text, out_index);
}

static tr_status_t copy_data_file(const merge_t *merge, const part_t *part, int32_t shard, int32_t merged_shard) {
  tr_path_t path;
  tr_s3_object_t source;
  TR_TRY(tr_bundle_data_path(part->prefix, shard, part->shard_count, &path));
  TR_TRY(tr_s3_stat(limit_of(merge), path.text, &source));
  if (!source.exists) return tr_error(TR_NOT_FOUND, "cannot open '%s': there is no such object", path.text);
  TR_AUTO_TEMP_FILE copy = {0};
  TR_TRY(tr_store_save_create_data(merge->files, &merge->store_save, merged_shard, &copy));
  TR_TRY(tr_s3_upload_copy(limit_of(merge), copy.upload, path.text, &source));
  return tr_store_save_publish_data(merge->files, &merge->store_save, merged_shard, &copy);
}

// A part's data files stay as they are for as long as its index does.
static tr_status_t copy_part(const merge_t *merge, const part_t *part, int32_t first_shard) {
  tr_status_t status = TR_OK;
  for (int32_t shard = part->shard_count; !status && shard-- > 0;)
    status = copy_data_file(merge, part, shard, first_shard + shard);
  if (tr_status_code(status) == TR_UNAVAILABLE) return status;
  tr_s3_object_t index;
  tr_status_t check = stat_index(merge, part, &index);
  bool is_unchecked = check;
  tr_status_keep_first(&status, check);
  // Only another save removes the data of a temporary part.
  bool is_spoilt = tr_status_code(status) == TR_NOT_FOUND && part->step_id;
  if (is_unchecked || (tr_s3_is_same_version(&index, &part->index) && !is_spoilt)) return status;
  tr_status_free(status);
  return tr_error(TR_ABORTED, "another save has replaced '%.*s', so this save leaves '%.*s' as it is",
                  TR_STR_ARGS(part->prefix), TR_STR_ARGS(merge->prefix));
}

static tr_status_t copy_and_commit(merge_t *merge) {
  int32_t shard = merge->catalog.shard_count;
  TR_TRY(tr_store_save_reserve(merge->files, &merge->store_save, shard));
  for (int64_t i = merge->part_count; i-- > 0;) {
    shard -= merge->parts[i].shard_count;
    if (merge->parts[i].shard_count) TR_TRY(copy_part(merge, &merge->parts[i], shard));
  }
  return tr_store_save_commit(merge->files, &merge->store_save, &merge->catalog);
}

static tr_status_t merge_in_store(merge_t *merge) {
  TR_TRY(tr_store_save_begin(merge->files, merge->prefix, &merge->store_save));
  for (int64_t i = 0; i < merge->part_count; i++) TR_TRY(stat_index(merge, &merge->parts[i], &merge->parts[i].index));
  TR_TRY(gather_all(merge));
  TR_TRY(tr_store_save_excuse(merge->files, &merge->store_save, copy_and_commit(merge)));
  for (const part_t *part = merge->parts; part < merge->parts + merge->part_count; part++) {
    tr_path_t index;
    TR_TRY(tr_bundle_index_path(part->prefix, &index));
    if (part->shard_count && strcmp(index.text, merge->store_save.index_path.text) != 0)
      tr_store_remove_checkpoint(merge->files, part->prefix, &part->index);
  }
  return TR_OK;
}

tr_status_t tr_bundle_merge(const tr_files_t *files, const tr_tensor_t *prefixes, tr_str_t merged_prefix,
                            unsigned flags) {
  TR_CLEANUP(deinit_merge) merge_t merge = {files, merged_prefix, .flags = flags, .part_count = prefixes->count};
  if (!(merge.parts = tr_alloc_array((size_t)merge.part_count, sizeof *merge.parts))) return tr_out_of_memory();
  tr_path_t path;
  TR_TRY(tr_bundle_index_path(merged_prefix, &path));
  merge.is_in_store = tr_path_is_in_store(path.text);
  for (int64_t i = 0; i < merge.part_count; i++) {
    merge.parts[i].prefix = tr_tensor_string(prefixes, i);
    TR_TRY(tr_bundle_index_path(merge.parts[i].prefix, &path));
    TR_REQUIRE(tr_path_is_in_store(path.text) == merge.is_in_store,
               "cannot merge '%.*s' into '%.*s': only one of them is in an object store",
               TR_STR_ARGS(merge.parts[i].prefix), TR_STR_ARGS(merged_prefix));
  }
  return merge.is_in_store ? merge_in_store(&merge) : merge_locally(&merge);
}
