// A snapshot shares the table's buckets, and has its own copy of their states. The table goes on changing in place, but
// first sets aside the entry that it is about to overwrite or remove.
#include "kernels/tables/snapshot.h"

#include "base/alloc.h"
#include "device/save_hold.h"
#include "kernels/common/batch.h"
#include "tensor/save_copies.h"

enum { PIECE_SIZE = 256 << 10 };  // A change of the table may have to wait while this much is copied.

typedef struct {
  tr_entry_t entry;  // Its hash is the bucket.
  uint64_t data[];   // The key, and after it the value.
} former_t;

typedef struct tr_table_snapshot {
  tr_object_t object;
  struct tr_table_snapshot *older;  // Owned. The table's lock guards it.
  const tr_device_t *device;
  tr_tensor_t markers[2];  // A dense table's keys for TR_VACANT_BUCKET and TR_DELETED_BUCKET.

  tr_mutex_t mutex;  // Guards the rest, and keeps the table from changing a bucket while it is being read.
  tr_buckets_t buckets;
  tr_table_t formers;
  int source_count;      // The snapshot lets go of the buckets with its last source.
  int64_t first_needed;  // No source will read a bucket before this one.
} snapshot_t;

static size_t key_bytes(const tr_bucket_layout_t *layout) {
  return ((size_t)layout->key_size * tr_dtype_size(layout->key_dtype) + 7) / 8 * 8;
}

static size_t former_bytes(const tr_bucket_layout_t *layout) {
  return sizeof(former_t) + key_bytes(layout) + (size_t)layout->value_size * tr_dtype_size(layout->value_dtype);
}

static void release_objects(tr_dtype_t dtype, void *elements, int64_t count) {
  for (int64_t i = 0; tr_dtype_in(dtype, TR_OBJECTS) && i < count; i++) tr_release(((tr_object_t **)elements)[i]);
}

static void let_go_locked(snapshot_t *snapshot) {
  const tr_bucket_layout_t *layout = &snapshot->buckets.layout;
  for (tr_entry_t *entry = tr_table_next(&snapshot->formers, NULL), *next; entry; entry = next) {
    next = tr_table_next(&snapshot->formers, entry);
    char *data = (char *)((former_t *)entry)->data;
    release_objects(layout->key_dtype, data, layout->key_size);
    release_objects(layout->value_dtype, data + key_bytes(layout), layout->value_size);
    tr_free(entry);
  }
  size_t size = snapshot->formers.count * former_bytes(layout);
  tr_memory_count_save_copy(snapshot->device->memory, -(ptrdiff_t)size);
  tr_memory_unreserve(snapshot->device->memory, size);
  tr_table_deinit(&snapshot->formers);
  snapshot->formers = (tr_table_t){0};
  tr_save_let_go(snapshot->device, &snapshot->buckets.keys);
  tr_save_let_go(snapshot->device, &snapshot->buckets.values);
  tr_buckets_deinit(&snapshot->buckets);
}

static void destroy_snapshot(tr_object_t *object) {
  snapshot_t *snapshot = (snapshot_t *)object;
  for (int i = 0; i < 2; i++) tr_tensor_release(&snapshot->markers[i]);
  tr_release((tr_object_t *)snapshot->older);
  tr_free(snapshot);
}

// Fills `rows` with the keys or the values from `*bucket` on, and moves `*bucket` past them.
static void copy_rows(const snapshot_t *snapshot, tr_table_part_t part, int64_t *bucket, tr_tensor_t *rows) {
  const tr_buckets_t *buckets = &snapshot->buckets;
  bool are_keys = part == TR_TABLE_KEYS;
  int64_t width = are_keys ? buckets->layout.key_size : buckets->layout.value_size;
  for (int64_t done = 0; done < rows->count; ++*bucket) {
    if (tr_bucket_is_full(buckets, *bucket)) {
      const former_t *former = (former_t *)tr_table_find(&snapshot->formers, (uint64_t)*bucket);
      const void *row = former ? (const char *)former->data + (are_keys ? 0 : key_bytes(&buckets->layout))
                               : tr_row_data(are_keys ? &buckets->keys : &buckets->values, *bucket, width);
      tr_elements_copy(rows->dtype, tr_tensor_element(rows, done), row, width);
      done += width;
    } else if (buckets->layout.is_dense) {
      bool is_deleted = tr_tensor_int(&buckets->states, *bucket) != TR_VACANT_BUCKET;
      tr_batch_write(rows, done, width, are_keys ? &snapshot->markers[is_deleted] : &(tr_tensor_t){0});
      done += width;
    }
  }
}

void tr_table_part_shape(const tr_lookup_table_t *table, const tr_buckets_t *buckets, tr_table_part_t part,
                         tr_dims_t *out_shape) {
  const tr_bucket_layout_t *layout = &table->layout;
  int64_t width = part == TR_TABLE_KEYS ? layout->key_size : layout->value_size;
  bool has_columns = layout->is_dense || (part == TR_TABLE_VALUES && table->value_shape.rank);
  int64_t rows = layout->is_dense || part == TR_TABLE_STATES ? buckets->capacity : buckets->count;
  tr_dims_set(out_shape, has_columns && part != TR_TABLE_STATES ? TR_SHAPE(rows, width) : TR_SHAPE(rows));
}

static tr_dtype_t dtype_of(const tr_lookup_table_t *table, tr_table_part_t part) {
  return (const tr_dtype_t[]){TR_UINT8, table->layout.key_dtype, table->layout.value_dtype}[part];
}

tr_status_t tr_table_export(const tr_lookup_table_t *table, tr_memory_t *memory, tr_table_part_t part,
                            tr_tensor_t *out_tensor) {
  tr_dims_t shape;
  tr_table_part_shape(table, &table->buckets, part, &shape);
  TR_TRY(tr_tensor_create(memory, dtype_of(table, part), tr_dims_shape(&shape), out_tensor));
  const snapshot_t borrowed = {.markers = {table->empty_key, table->deleted_key}, .buckets = table->buckets};
  copy_rows(&borrowed, part, &(int64_t){0}, out_tensor);
  return TR_OK;
}

typedef struct {
  tr_element_source_t source;
  snapshot_t *snapshot;
  tr_table_part_t part;
  tr_dims_t shape;
  int64_t next_bucket;
} part_source_t;

static tr_status_t read_part(tr_element_source_t *untyped_source, int64_t first, tr_tensor_t *out_piece) {
  part_source_t *source = (part_source_t *)untyped_source;
  snapshot_t *snapshot = source->snapshot;
  tr_dtype_t dtype = source->source.dtype;
  if (source->part == TR_TABLE_STATES)
    return tr_tensor_view(&snapshot->buckets.states, 0, source->source.shape, out_piece);
  int64_t width = source->shape.rank > 1 ? source->shape.dims[1] : 1;
  int64_t row_count = TR_MAX(PIECE_SIZE / (width * (int64_t)tr_dtype_size(dtype)), 1);
  row_count = TR_MIN(row_count, source->shape.dims[0] - first / width);
  TR_TRY(tr_tensor_create(NULL, dtype, TR_SHAPE(row_count * width), out_piece));
  if (first == 0) source->next_bucket = 0;
  tr_lock(&snapshot->mutex);
  copy_rows(snapshot, source->part, &source->next_bucket, out_piece);
  if (snapshot->source_count == 1 && dtype != TR_STRING)  // Strings are read twice.
    snapshot->first_needed = source->next_bucket;
  tr_unlock(&snapshot->mutex);
  return TR_OK;
}

static void drop_source(snapshot_t *snapshot) {
  tr_lock(&snapshot->mutex);
  if (--snapshot->source_count == 0) let_go_locked(snapshot);
  tr_unlock(&snapshot->mutex);
}

static void destroy_source(tr_object_t *object) {
  snapshot_t *snapshot = ((part_source_t *)object)->snapshot;
  drop_source(snapshot);
  tr_release(&snapshot->object);
  tr_free(object);
}

static tr_status_t make_source(const tr_lookup_table_t *table, snapshot_t *snapshot, tr_table_part_t part,
                               tr_element_source_t **out_source) {
  static const tr_class_t type = {"part of a table", destroy_source};
  part_source_t *source = TR_NEW(part_source_t);
  if (!source) return tr_out_of_memory();
  tr_table_part_shape(table, &snapshot->buckets, part, &source->shape);
  source->source = (tr_element_source_t){.dtype = dtype_of(table, part), tr_dims_shape(&source->shape), read_part};
  tr_object_init(&source->source.object, &type);
  source->snapshot = (snapshot_t *)tr_retain(&snapshot->object);
  source->part = part;
  snapshot->source_count++;
  *out_source = &source->source;
  return TR_OK;
}

// Unlinks the snapshots that have ended, and those whose buckets the table has replaced.
static void drop_unaffected(tr_lookup_table_t *table) {
  for (snapshot_t **link = (snapshot_t **)&table->snapshots, *snapshot; (snapshot = *link);) {
    tr_lock(&snapshot->mutex);
    bool is_affected =
        snapshot->source_count && (tr_tensor_data(&snapshot->buckets.keys) == tr_tensor_data(&table->buckets.keys) ||
                                   tr_tensor_data(&snapshot->buckets.values) == tr_tensor_data(&table->buckets.values));
    tr_unlock(&snapshot->mutex);
    if (is_affected) {
      link = &snapshot->older;
    } else {
      *link = snapshot->older;
      snapshot->older = NULL;
      tr_release(&snapshot->object);
    }
  }
}

tr_status_t tr_table_snapshot(tr_call_t *call, tr_lookup_table_t *table,
                              tr_element_source_t *out_parts[TR_TABLE_PART_COUNT]) {
  static const tr_class_t type = {"snapshot of a table", destroy_snapshot};
  TR_AUTO_LOCKS locks = {0};
  TR_TRY(tr_call_lock_one(call, &table->lock, TR_EXCLUSIVE, &locks));
  TR_TRY(tr_call_expect(call, &locks, 0.1 * (double)table->buckets.capacity));
  TR_AUTO_RESOURCE snapshot_t *snapshot = TR_NEW(snapshot_t);
  if (!snapshot) return tr_out_of_memory();
  tr_object_init(&snapshot->object, &type);
  snapshot->device = call->context->device;
  tr_tensor_share(&table->empty_key, &snapshot->markers[0]);
  tr_tensor_share(&table->deleted_key, &snapshot->markers[1]);
  const tr_buckets_t *buckets = &table->buckets;
  snapshot->buckets = (tr_buckets_t){buckets->layout, .capacity = buckets->capacity, .count = buckets->count};
  tr_tensor_share(&buckets->keys, &snapshot->buckets.keys);
  tr_tensor_share(&buckets->values, &snapshot->buckets.values);
  tr_save_hold(snapshot->device, &snapshot->buckets.keys);
  tr_save_hold(snapshot->device, &snapshot->buckets.values);
  snapshot->source_count = 1;  // This call counts as one, so that a failure lets go too.
  tr_status_t status =
      buckets->capacity ? tr_tensor_clone(tr_call_memory(call), &buckets->states, &snapshot->buckets.states) : TR_OK;
  for (tr_table_part_t part = 0; !status && part < TR_TABLE_PART_COUNT; part++)
    status = make_source(table, snapshot, part, &out_parts[part]);
  drop_source(snapshot);
  TR_TRY(status);
  drop_unaffected(table);
  snapshot->older = (snapshot_t *)table->snapshots;
  table->snapshots = tr_retain(&snapshot->object);
  return TR_OK;
}

static tr_status_t preserve_locked(snapshot_t *snapshot, int64_t bucket) {
  const tr_buckets_t *buckets = &snapshot->buckets;
  const tr_bucket_layout_t *layout = &buckets->layout;
  if (!snapshot->source_count || bucket < snapshot->first_needed || !tr_bucket_is_full(buckets, bucket) ||
      tr_table_find(&snapshot->formers, (uint64_t)bucket))
    return TR_OK;
  tr_memory_t *memory = snapshot->device->memory;
  tr_memory_set_need(TR_NEED_SAVE_COPY);
  tr_status_t status = tr_memory_reserve(memory, former_bytes(layout));
  tr_memory_set_need(TR_NEED_AT_ONCE);
  TR_TRY(status);
  former_t *former = tr_alloc_array(1, former_bytes(layout));
  if (!former) {
    tr_memory_unreserve(memory, former_bytes(layout));
    return tr_out_of_memory();
  }
  tr_memory_count_save_copy(memory, (ptrdiff_t)former_bytes(layout));
  tr_elements_copy(layout->key_dtype, former->data, tr_row_data(&buckets->keys, bucket, layout->key_size),
                   layout->key_size);
  tr_elements_copy(layout->value_dtype, (char *)former->data + key_bytes(layout),
                   tr_row_data(&buckets->values, bucket, layout->value_size), layout->value_size);
  tr_table_insert(&snapshot->formers, &former->entry, (uint64_t)bucket);
  return TR_OK;
}

tr_status_t tr_table_preserve(tr_lookup_table_t *table, const tr_tensor_t *keys, int64_t count) {
  drop_unaffected(table);
  tr_status_t status = TR_OK;
  for (snapshot_t *snapshot = (snapshot_t *)table->snapshots; snapshot && !status; snapshot = snapshot->older) {
    tr_lock(&snapshot->mutex);
    for (int64_t i = 0; i < count && !status; i++) {
      int64_t bucket = tr_buckets_locate(&table->buckets, tr_row_data(keys, i, table->layout.key_size));
      if (bucket >= 0) status = preserve_locked(snapshot, bucket);
    }
    tr_unlock(&snapshot->mutex);
  }
  return status;
}
