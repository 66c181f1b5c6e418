#include "io/checkpoint/v1.h"

#include "base/alloc.h"
#include "io/checkpoint/slice.h"
#include "io/checkpoint/sorted_table.h"
#include "io/files/match.h"
#include "proto/message.h"
#include "tensor/proto.h"
#include "tensor/strings.h"

enum { FORMAT_VERSION = 1 };

typedef struct {
  const char *path;
  tr_sorted_rows_t blocks;
} shard_t;

// The block that was read last. Small slices share a block, and are usually read one after another.
typedef struct {
  const tr_sorted_row_t *listing;  // Its row in the shard's `blocks`. NULL unless it has been read whole.
  tr_arena_t arena;
  tr_tensor_t bytes;
  tr_sorted_rows_t rows;
} block_t;

struct tr_v1_checkpoint {
  const tr_files_t *files;
  tr_catalog_t *catalog;
  tr_buf_t paths;  // Each ends with a zero byte.
  tr_buf_t key;    // Scratch space, which a failed allocation from the arena must not leak.
  TR_VECTOR(shard_t) shards;
  tr_file_t file;  // The shard that was read last. There may be more shards than a process can have open.
  const char *file_path;
  block_t block;
};

static tr_status_t damaged(const char *problem) { return tr_error(TR_DATA_LOSS, "%s", problem); }

static void drop_block(block_t *block) {
  tr_arena_deinit(&block->arena);
  tr_tensor_release(&block->bytes);
  *block = (block_t){0};
}

static tr_status_t open_shard(tr_v1_checkpoint_t *checkpoint, const shard_t *shard) {
  if (checkpoint->file.path && checkpoint->file_path == shard->path) return TR_OK;
  tr_file_close(&checkpoint->file);
  checkpoint->file_path = shard->path;
  tr_path_t path;
  TR_TRY(tr_path_make(tr_str(shard->path), "", &path));
  return tr_file_open(checkpoint->files, &path, &checkpoint->file);
}

static tr_status_t read_block(void *context) {
  tr_v1_checkpoint_t *checkpoint = context;
  block_t *block = &checkpoint->block;
  return tr_sorted_table_read_block(checkpoint->files, &checkpoint->file, block->listing->value, &block->arena,
                                    &block->bytes, &block->rows);
}

// Gives the message that the shard has under `key`, in `arena`.
static tr_status_t read_row(tr_v1_checkpoint_t *checkpoint, const shard_t *shard, tr_str_t key, tr_arena_t *arena,
                            Tensorflow__SavedTensorSlices **out_message) {
  block_t *block = &checkpoint->block;
  const tr_sorted_row_t *listing = tr_sorted_rows_seek(&shard->blocks, key);
  if (listing && listing != block->listing) {
    drop_block(block);
    TR_TRY(open_shard(checkpoint, shard));
    block->listing = listing;
    tr_status_t status = tr_arena_guard(&block->arena, read_block, checkpoint);
    if (status) block->listing = NULL;
    TR_TRY(status);
  }
  const tr_sorted_row_t *row = listing ? tr_sorted_rows_seek(&block->rows, key) : NULL;
  if (!row || !tr_str_equal(row->key, key)) return damaged(key.size ? "a slice is missing" : "it has no header");
  TR_TRY(tr_memory_check_room(checkpoint->files->memory, row->value.size));
  return tr_checkpoint_unpack(&tensorflow__saved_tensor_slices__descriptor, row->value, arena, out_message);
}

static tr_status_t add_tensor(tr_v1_checkpoint_t *checkpoint, const Tensorflow__SavedSliceMeta *meta) {
  tr_catalog_t *catalog = checkpoint->catalog;
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  tr_status_t status = tr_shape_from_proto(meta->shape, dims, &shape);
  if (!status) status = tr_shape_count(shape, &(int64_t){0});
  bool is_valid = !status && meta->n_slice;
  tr_status_free(status);
  if (!is_valid) return damaged("a tensor has a bad shape, or no slices");
  // All the slices can share one entry, since their keys say where their values are.
  tr_bundle_entry_t *entry = tr_message_new(&tensorflow__bundle_entry_proto__descriptor, &catalog->arena);
  entry->dtype = meta->type;
  entry->shard_id = checkpoint->shards.count - 1;
  tr_bundle_entry_t *whole = tr_arena_copy(&catalog->arena, entry, sizeof *entry);
  whole->shape = meta->shape;
  whole->slices = meta->slice;
  whole->n_slices = meta->n_slice;
  TR_TRY(tr_catalog_add(catalog, tr_str(meta->name), whole));
  for (size_t i = 0; i < meta->n_slice; i++) {
    tr_slice_t slice;
    if (!tr_slice_from_proto(meta->slice[i], shape, &slice)) return damaged("a slice lies outside its tensor");
    checkpoint->key.size = 0;
    tr_slice_append_key(&slice, tr_str(meta->name), &checkpoint->key);
    TR_TRY(tr_buf_status(&checkpoint->key));
    TR_TRY(tr_memory_check_room(checkpoint->files->memory, catalog->arena.total_size));
    TR_TRY(tr_catalog_add(catalog, tr_buf_str(&checkpoint->key), entry));
  }
  return TR_OK;
}

static tr_status_t add_shard(tr_v1_checkpoint_t *checkpoint, const char *path) {
  tr_arena_t *arena = &checkpoint->catalog->arena;
  TR_REQUIRE(checkpoint->shards.count < TR_MAX_CHECKPOINT_SHARDS, "more than %d files match", TR_MAX_CHECKPOINT_SHARDS);
  TR_PUSH(arena, &checkpoint->shards, (shard_t){.path = path});
  shard_t *shard = &checkpoint->shards.items[checkpoint->shards.count - 1];
  TR_TRY(open_shard(checkpoint, shard));
  TR_TRY(tr_sorted_table_list_blocks(checkpoint->files, &checkpoint->file, arena, &shard->blocks));
  Tensorflow__SavedTensorSlices *header;
  TR_TRY(read_row(checkpoint, shard, tr_str(""), arena, &header));
  const Tensorflow__SavedTensorSliceMeta *meta = header->meta;
  if (!meta) return damaged("it has no header");
  if (meta->versions && meta->versions->min_consumer > FORMAT_VERSION)
    return tr_error(TR_UNIMPLEMENTED, "it is of a format after version %d", FORMAT_VERSION);
  for (size_t i = 0; i < meta->n_tensor; i++) TR_TRY(add_tensor(checkpoint, meta->tensor[i]));
  return TR_OK;
}

static tr_status_t add_shards(void *context) {
  tr_v1_checkpoint_t *checkpoint = context;
  for (tr_str_t rest = tr_buf_str(&checkpoint->paths); rest.size;) {
    const char *path = tr_str_split(&rest, '\0').data;
    TR_TRY(tr_status_annotate(add_shard(checkpoint, path), "V1 checkpoint '%s'", path));
  }
  return TR_OK;
}

static tr_status_t find_files(const tr_files_t *files, const tr_path_t *pattern, tr_buf_t *out_paths) {
  tr_file_info_t info = {0};
  if (tr_files_allow(files, pattern)) TR_TRY(tr_files_stat(files, pattern, &info));
  if (!info.exists) return tr_files_match_regular(files, pattern, out_paths);
  tr_buf_append(out_paths, pattern->text, strlen(pattern->text) + 1);
  return tr_buf_status(out_paths);
}

tr_status_t tr_v1_checkpoint_open(const tr_files_t *files, const tr_path_t *pattern, tr_catalog_t *catalog,
                                  tr_v1_checkpoint_t **out_checkpoint) {
  *out_checkpoint = NULL;
  TR_AUTO_BUF paths = {0};
  TR_TRY(find_files(files, pattern, &paths));
  if (!paths.size) return TR_OK;
  tr_v1_checkpoint_t *checkpoint = *out_checkpoint = tr_alloc(sizeof *checkpoint);
  if (!checkpoint) return tr_out_of_memory();
  *checkpoint = (tr_v1_checkpoint_t){.files = files, .catalog = catalog, .paths = paths};
  paths = (tr_buf_t){0};
  return tr_arena_guard(&catalog->arena, add_shards, checkpoint);
}

void tr_v1_checkpoint_close(tr_v1_checkpoint_t *checkpoint) {
  if (!checkpoint) return;
  drop_block(&checkpoint->block);
  tr_file_close(&checkpoint->file);
  tr_buf_deinit(&checkpoint->key);
  tr_buf_deinit(&checkpoint->paths);
  tr_free(checkpoint);
}

static tr_status_t read_values(tr_v1_checkpoint_t *checkpoint, tr_str_t key, const tr_bundle_entry_t *entry,
                               tr_shape_t shape, tr_tensor_t *out_tensor) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__SavedTensorSlices *row;
  TR_TRY(read_row(checkpoint, &checkpoint->shards.items[entry->shard_id], key, &arena, &row));
  Tensorflow__TensorProto *values = row->data ? row->data->data : NULL;
  if (!values || values->tensor_content.len) return damaged("a slice has no list of values");
  values->dtype = entry->dtype;
  int64_t count = tr_shape_product(shape, 0, shape.rank);
  if (tr_tensor_proto_count_values(values) != (size_t)count) return damaged("a slice's size does not suit its shape");
  Tensorflow__TensorShapeProto__Dim length = TENSORFLOW__TENSOR_SHAPE_PROTO__DIM__INIT;
  length.size = count;
  Tensorflow__TensorShapeProto flat = TENSORFLOW__TENSOR_SHAPE_PROTO__INIT;
  flat.dim = (Tensorflow__TensorShapeProto__Dim *[]){&length};
  flat.n_dim = 1;
  values->tensor_shape = &flat;
  TR_AUTO_TENSOR tensor = {0};
  TR_TRY(tr_tensor_from_proto(checkpoint->files->memory, values, &tensor));
  return tr_tensor_view(&tensor, 0, shape, out_tensor);
}

tr_status_t tr_v1_checkpoint_read(tr_v1_checkpoint_t *checkpoint, tr_str_t key, const tr_bundle_entry_t *entry,
                                  tr_shape_t shape, tr_tensor_t *out_tensor) {
  *out_tensor = (tr_tensor_t){0};
  TR_REQUIRE(!tr_dtype_in(entry->dtype, 1 << TR_RESOURCE | 1 << TR_VARIANT), "a V1 checkpoint cannot hold a %s",
             tr_dtype_name(entry->dtype));
  return tr_status_annotate(read_values(checkpoint, key, entry, shape, out_tensor), "V1 checkpoint '%s'",
                            checkpoint->shards.items[entry->shard_id].path);
}
