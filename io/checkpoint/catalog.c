#include "io/checkpoint/catalog.h"

#include <stdio.h>
#include <stdlib.h>

#include "io/checkpoint/sorted_table.h"
#include "proto/message.h"
#include "tensor/proto.h"

enum { FORMAT_VERSION = 1 };

tr_status_t tr_bundle_data_path(tr_str_t prefix, int32_t shard, int32_t shard_count, tr_path_t *out_path) {
  char suffix[48];
  snprintf(suffix, sizeof suffix, ".data-%05d-of-%05d", shard, shard_count);
  return tr_path_make(prefix, suffix, out_path);
}

const tr_bundle_entry_t *tr_catalog_find(const tr_catalog_t *catalog, tr_str_t key) {
  int32_t index = tr_index_get(&catalog->by_key, key);
  return index < 0 ? NULL : catalog->entries.items[index].entry;
}

static tr_status_t add_slices(tr_arena_t *arena, tr_catalog_item_t *item, const tr_bundle_entry_t *more) {
  tr_bundle_entry_t *entry = item->entry;
  TR_REQUIRE(entry->n_slices && more->n_slices, "it is saved twice");
  int64_t dims[2][TR_MAX_RANK];
  tr_shape_t shapes[2];
  TR_TRY(tr_shape_from_proto(entry->shape, dims[0], &shapes[0]));
  TR_TRY(tr_shape_from_proto(more->shape, dims[1], &shapes[1]));
  TR_REQUIRE(entry->dtype == more->dtype && tr_shape_equal(shapes[0], shapes[1]),
             "its slices belong to a %s tensor of shape %s and a %s tensor of shape %s", tr_dtype_name(entry->dtype),
             TR_SHAPE_TEXT(shapes[0]), tr_dtype_name(more->dtype), TR_SHAPE_TEXT(shapes[1]));
  if (entry->n_slices + more->n_slices > item->slice_capacity) {
    item->slice_capacity = 2 * (entry->n_slices + more->n_slices);
    void *larger = TR_ARENA_NEW(arena, void *, item->slice_capacity);
    entry->slices = memcpy(larger, entry->slices, entry->n_slices * sizeof(void *));
  }
  for (size_t i = 0; i < more->n_slices; i++) entry->slices[entry->n_slices++] = more->slices[i];
  return TR_OK;
}

tr_status_t tr_catalog_add(tr_catalog_t *catalog, tr_str_t key, tr_bundle_entry_t *entry) {
  int32_t index = tr_index_get(&catalog->by_key, key);
  if (index >= 0) {
    const char *name = catalog->entries.items[index].key.data;  // A slice's key has a zero before the name.
    return tr_status_annotate(add_slices(&catalog->arena, &catalog->entries.items[index], entry), "tensor '%s'",
                              name + (*name == '\0'));
  }
  key.data = tr_arena_strdup(&catalog->arena, key);
  tr_index_add(&catalog->by_key, &catalog->arena, key, catalog->entries.count);
  TR_PUSH(&catalog->arena, &catalog->entries, (tr_catalog_item_t){.key = key, .entry = entry});
  return TR_OK;
}

typedef struct {
  tr_catalog_t *catalog;
  tr_str_t bytes;
  tr_sorted_rows_t rows;
} table_job_t;

tr_status_t tr_checkpoint_unpack(const ProtobufCMessageDescriptor *descriptor, tr_str_t bytes, tr_arena_t *arena,
                                 void *out_message) {
  tr_status_t status = tr_message_unpack(descriptor, bytes, arena, out_message);
  if (tr_status_code(status) != TR_INVALID_ARGUMENT) return status;
  tr_status_free(status);
  return tr_error(TR_DATA_LOSS, "a %s is malformed", descriptor->short_name);
}

tr_status_t tr_catalog_read_header(const tr_sorted_rows_t *rows, tr_catalog_t *catalog, int32_t *out_shard_count) {
  if (rows->count == 0 || rows->items[0].key.size) return tr_error(TR_DATA_LOSS, "it has no header");
  Tensorflow__BundleHeaderProto *header;
  TR_TRY(tr_checkpoint_unpack(&tensorflow__bundle_header_proto__descriptor, rows->items[0].value, &catalog->arena,
                              &header));
  if (header->endianness || (header->version && header->version->min_consumer > FORMAT_VERSION)) {
    return tr_error(TR_UNIMPLEMENTED, "it is big-endian, or of a format after version %d", FORMAT_VERSION);
  }
  *out_shard_count = header->num_shards;
  catalog->step_id = header->step_id;
  return TR_OK;
}

static tr_status_t parse_index(void *context) {
  table_job_t *job = context;
  tr_catalog_t *catalog = job->catalog;
  TR_TRY(tr_sorted_table_parse(job->bytes, &catalog->arena, &job->rows));
  int32_t shard_count = 0;
  TR_TRY(tr_catalog_read_header(&job->rows, catalog, &shard_count));
  if (shard_count < 0 || shard_count > TR_MAX_CHECKPOINT_SHARDS - catalog->shard_count) {
    return tr_error(TR_DATA_LOSS, "it claims %d data files", shard_count);
  }
  for (int i = 1; i < job->rows.count; i++) {
    tr_bundle_entry_t *entry;
    TR_TRY(tr_checkpoint_unpack(&tensorflow__bundle_entry_proto__descriptor, job->rows.items[i].value, &catalog->arena,
                                &entry));
    if (entry->shard_id < 0 || entry->shard_id >= shard_count) {
      return tr_error(TR_DATA_LOSS, "an entry lies in data file %d of %d", entry->shard_id, shard_count);
    }
    if (!entry->n_slices) entry->shard_id += catalog->shard_count;
    TR_TRY(tr_catalog_add(catalog, job->rows.items[i].key, entry));
  }
  catalog->shard_count += shard_count;
  return TR_OK;
}

tr_status_t tr_catalog_parse(tr_catalog_t *catalog, tr_str_t index) {
  return tr_arena_guard(&catalog->arena, parse_index, &(table_job_t){.catalog = catalog, .bytes = index});
}

tr_status_t tr_catalog_load(tr_catalog_t *catalog, const tr_files_t *files, tr_str_t prefix) {
  tr_path_t path;
  TR_TRY(tr_bundle_index_path(prefix, &path));
  TR_AUTO_TENSOR contents = {0};
  TR_TRY(tr_tensor_create(NULL, TR_STRING, TR_SCALAR, &contents));
  TR_TRY(tr_file_read_all(files, &path, &contents, 0));
  return tr_status_annotate(tr_catalog_parse(catalog, tr_tensor_string(&contents, 0)), "checkpoint index '%s'",
                            path.text);
}

static void add_row(table_job_t *job, tr_str_t key, const void *message) {
  tr_arena_t *arena = &job->catalog->arena;
  void *value = tr_arena_alloc(arena, protobuf_c_message_get_packed_size(message));
  TR_PUSH(arena, &job->rows, (tr_sorted_row_t){key, {value, protobuf_c_message_pack(message, value)}});
}

static int compare_rows(const void *a, const void *b) {
  return tr_key_compare(((const tr_sorted_row_t *)a)->key, ((const tr_sorted_row_t *)b)->key);
}

static tr_status_t make_rows(void *context) {
  table_job_t *job = context;
  Tensorflow__VersionDef version = TENSORFLOW__VERSION_DEF__INIT;
  version.producer = FORMAT_VERSION;
  Tensorflow__BundleHeaderProto header = TENSORFLOW__BUNDLE_HEADER_PROTO__INIT;
  header.num_shards = job->catalog->shard_count;
  header.version = &version;
  header.step_id = job->catalog->step_id;
  add_row(job, tr_str(""), &header);
  for (int i = 0; i < job->catalog->entries.count; i++) {
    add_row(job, job->catalog->entries.items[i].key, job->catalog->entries.items[i].entry);
  }
  qsort(job->rows.items, (size_t)job->rows.count, sizeof(tr_sorted_row_t), compare_rows);
  return TR_OK;
}

tr_status_t tr_catalog_encode(tr_catalog_t *catalog, tr_buf_t *out_index) {
  table_job_t job = {.catalog = catalog};
  TR_TRY(tr_arena_guard(&catalog->arena, make_rows, &job));
  tr_sorted_table_build(&job.rows, out_index);
  return tr_buf_status(out_index);
}

tr_status_t tr_catalog_store(tr_catalog_t *catalog, const tr_files_t *files, tr_temp_file_t *index) {
  TR_AUTO_BUF bytes = {0};
  TR_TRY(tr_catalog_encode(catalog, &bytes));
  TR_TRY(tr_temp_file_append(files, index, tr_buf_str(&bytes)));
  return tr_temp_file_finish(files, index);
}
