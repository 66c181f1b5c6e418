#include "base/alloc.h"
#include "kernels/bundle/bundle.h"
#include "kernels/bundle/payload.h"
#include "kernels/bundle/replacement.h"
#include "tensor/proto.h"

typedef struct {
  const tr_files_t *files;
  const tr_bundle_item_t *items;
  int count;
  tr_catalog_t catalog;
  tr_draft_t data;
  int64_t data_size;
  tr_buf_t slice_key;
} writer_t;

static void deinit_writer(writer_t *writer) {
  tr_catalog_deinit(&writer->catalog);
  tr_draft_deinit(&writer->data);
  tr_buf_deinit(&writer->slice_key);
}

static tr_bundle_entry_t *new_entry(writer_t *writer, tr_dtype_t dtype, tr_shape_t shape) {
  tr_bundle_entry_t *entry = tr_message_new(&tensorflow__bundle_entry_proto__descriptor, &writer->catalog.arena);
  entry->dtype = (Tensorflow__DataType)dtype;
  entry->shape = tr_shape_to_proto(shape, &writer->catalog.arena);
  return entry;
}

static tr_status_t write_tensor(writer_t *writer, tr_str_t key, const tr_tensor_t *tensor) {
  tr_bundle_entry_t *entry = new_entry(writer, tensor->dtype, tr_tensor_shape(tensor));
  TR_TRY(tr_catalog_add(&writer->catalog, key, entry));
  TR_TRY(tr_payload_write(writer->files, &writer->data, tensor, entry));
  entry->offset = writer->data_size;
  writer->data_size += entry->size;
  return TR_OK;
}

static tr_status_t write_item(writer_t *writer, const tr_bundle_item_t *item) {
  TR_REQUIRE(item->name.size && item->name.data[0], "a tensor in a checkpoint needs a name");
  if (!item->slice.size) return write_tensor(writer, item->name, item->tensor);
  tr_slice_t slice;
  TR_TRY(tr_slice_parse(item->slice, &slice));
  TR_REQUIRE(tr_shape_equal(tr_slice_shape(&slice), tr_tensor_shape(item->tensor)),
             "the slice '%.*s' of '%.*s' does not have its tensor's shape %s", TR_STR_ARGS(item->slice),
             TR_STR_ARGS(item->name), TR_TENSOR_SHAPE_TEXT(item->tensor));
  if (tr_shape_equal(tr_slice_shape(&slice), tr_slice_whole(&slice))) {
    return write_tensor(writer, item->name, item->tensor);
  }
  tr_bundle_entry_t *whole = new_entry(writer, item->tensor->dtype, tr_slice_whole(&slice));
  whole->n_slices = 1;
  whole->slices = TR_ARENA_NEW(&writer->catalog.arena, Tensorflow__TensorSliceProto *, 1);
  whole->slices[0] = tr_slice_to_proto(&slice, &writer->catalog.arena);
  TR_TRY(tr_catalog_add(&writer->catalog, item->name, whole));
  writer->slice_key.size = 0;
  tr_slice_append_key(&slice, item->name, &writer->slice_key);
  TR_TRY(tr_buf_status(&writer->slice_key));
  return write_tensor(writer, tr_buf_str(&writer->slice_key), item->tensor);
}

static tr_status_t write_items(void *context) {
  writer_t *writer = context;
  for (int i = 0; i < writer->count; i++) TR_TRY(write_item(writer, &writer->items[i]));
  return tr_draft_finish(writer->files, &writer->data);
}

tr_status_t tr_bundle_write(const tr_files_t *files, tr_str_t prefix, const tr_bundle_item_t *items, int count) {
  TR_CLEANUP(deinit_writer) writer_t writer = {.files = files, .items = items, .count = count};
  tr_replacement_t replacement;
  TR_TRY(tr_replacement_begin(files, prefix, 1, &replacement));
  tr_path_t path;
  TR_TRY(tr_replacement_path(&replacement, 0, &path));
  TR_TRY(tr_draft_create(files, &path, &writer.data));
  TR_TRY(tr_arena_guard(&writer.catalog.arena, write_items, &writer));
  TR_AUTO_DRAFT index = {0};
  TR_TRY(tr_replacement_draft(&replacement, &writer.catalog, &index));
  TR_TRY(tr_draft_publish(files, &writer.data));
  return tr_replacement_commit(&replacement, &writer.catalog, &index);
}

// Adds one checkpoint to `catalog`, and makes sure that its data files are there to be moved.
static tr_status_t gather(tr_catalog_t *catalog, const tr_files_t *files, tr_str_t prefix, bool allow_missing,
                          int32_t *out_shard_count) {
  int32_t first = catalog->shard_count;
  tr_status_t status = tr_catalog_load(catalog, files, prefix);
  if (tr_status_code(status) == TR_NOT_FOUND) {
    tr_status_t missing = allow_missing ? TR_OK : tr_invalid("%s", tr_status_message(status));
    tr_status_free(status);
    return missing;
  }
  TR_TRY(status);
  *out_shard_count = catalog->shard_count - first;
  for (int32_t i = 0; i < *out_shard_count; i++) {
    tr_path_t path;
    TR_TRY(tr_bundle_data_path(prefix, i, *out_shard_count, &path));
    TR_AUTO_FILE file = {0};
    TR_TRY(tr_file_open(files, &path, &file));
  }
  return TR_OK;
}

tr_status_t tr_bundle_merge(const tr_files_t *files, const tr_tensor_t *prefixes, tr_str_t merged_prefix,
                            bool allow_missing) {
  TR_AUTO_CATALOG catalog = {0};
  TR_AUTO_FREE int32_t *shard_counts = tr_alloc_array((size_t)prefixes->count, sizeof *shard_counts);
  if (!shard_counts) return tr_out_of_memory();
  for (int64_t i = 0; i < prefixes->count; i++) {
    TR_TRY(gather(&catalog, files, tr_tensor_string(prefixes, i), allow_missing, &shard_counts[i]));
  }
  TR_REQUIRE(catalog.shard_count, "none of the checkpoints to merge into '%.*s' exists", TR_STR_ARGS(merged_prefix));
  tr_replacement_t replacement;
  TR_TRY(tr_replacement_begin(files, merged_prefix, catalog.shard_count, &replacement));
  TR_AUTO_DRAFT index = {0};
  TR_TRY(tr_replacement_draft(&replacement, &catalog, &index));

  tr_path_t from;
  tr_path_t to;
  int32_t moved = 0;
  for (int64_t i = 0; i < prefixes->count; i++) {
    for (int32_t shard = 0; shard < shard_counts[i]; shard++) {
      TR_TRY(tr_bundle_data_path(tr_tensor_string(prefixes, i), shard, shard_counts[i], &from));
      TR_TRY(tr_replacement_path(&replacement, moved++, &to));
      TR_TRY(tr_files_rename(files, &from, &to));
    }
    TR_TRY(tr_path_make(tr_tensor_string(prefixes, i), ".index", &from));
    tr_files_tidy(files, &from);
  }
  return tr_replacement_commit(&replacement, &catalog, &index);
}
