// The ops that use a table.
#include "graph/passes/checkpoints.h"
#include "kernels/common/batch.h"
#include "kernels/tables/exporting.h"
#include "kernels/tables/family.h"
#include "kernels/tables/importing.h"
#include "kernels/tables/snapshot.h"

enum { KEY_NANOS = 20 };

static double keys_work(const tr_call_t *call) {
  return (double)call->inputs[1].count * 4 * KEY_NANOS + (double)call->inputs[call->input_count - 1].count;
}

static double entry_nanos(const tr_lookup_table_t *table) { return KEY_NANOS + 0.5 * (double)table->layout.value_size; }

// The buckets of a static table may be read only once it is initialized.
static tr_status_t lock_to_read(tr_call_t *call, tr_lookup_table_t *table, tr_locks_t *out_locks) {
  return table->kind == TR_STATIC_TABLE ? TR_OK : tr_call_lock_one(call, &table->lock, TR_READERS, out_locks);
}

// Gives the number of keys in the second input, and the shape of their values. A dense table takes one key or a
// vector of them.
static tr_status_t check_keys(const tr_call_t *call, const tr_lookup_table_t *table, int64_t *out_count,
                              tr_dims_t *out_values_shape) {
  const tr_tensor_t *keys = &call->inputs[1];
  int batch_rank = keys->rank - table->empty_key.rank;
  *out_count = keys->count / table->layout.key_size;
  if (table->kind == TR_DENSE_TABLE) {
    tr_shape_t key_shape = tr_tensor_shape(&table->empty_key);
    TR_REQUIRE(
        batch_rank >= 0 && tr_shape_equal(tr_shape_part(tr_tensor_shape(keys), batch_rank, keys->rank), key_shape) &&
            (keys->rank ? tr_row_count(keys) : 1) == *out_count,
        "keys of shape %s are not a vector of keys of shape %s", TR_TENSOR_SHAPE_TEXT(keys), TR_SHAPE_TEXT(key_shape));
    for (int64_t i = 0; i < *out_count; i++) {
      TR_REQUIRE(!tr_table_is_marker(table, tr_row_data(keys, i, table->layout.key_size)),
                 "key %" PRId64 " is the table's empty_key or deleted_key, which is not allowed", i);
    }
  }
  tr_dims_set(out_values_shape, tr_shape_part(tr_tensor_shape(keys), 0, batch_rank));
  return tr_dims_append(out_values_shape, tr_dims_shape(&table->value_shape));
}

typedef struct {
  const tr_buckets_t *buckets;
  const tr_tensor_t *keys;
  const tr_tensor_t *defaults;
  bool has_default_per_key;
  tr_tensor_t *values;
} lookup_t;

static void find_range(void *context, int64_t begin, int64_t end) {
  const lookup_t *lookup = context;
  const tr_bucket_layout_t *layout = &lookup->buckets->layout;
  for (int64_t i = begin; i < end; i++) {
    const void *value = tr_buckets_find(lookup->buckets, tr_row_data(lookup->keys, i, layout->key_size));
    if (!value) value = tr_row_data(lookup->defaults, lookup->has_default_per_key ? i : 0, layout->value_size);
    tr_elements_copy(layout->value_dtype, tr_row_data(lookup->values, i, layout->value_size), value,
                     layout->value_size);
  }
}

static tr_status_t find(tr_call_t *call) {
  const tr_tensor_t *defaults = &call->inputs[2];
  TR_AUTO_RESOURCE tr_lookup_table_t *table = NULL;
  TR_TRY(tr_call_find_table(call, call->inputs[1].dtype, defaults->dtype, &table));
  int64_t count;
  tr_dims_t shape;
  TR_TRY(check_keys(call, table, &count, &shape));
  lookup_t lookup = {&table->buckets, &call->inputs[1], defaults, .values = &call->outputs[0]};
  lookup.has_default_per_key = tr_shape_equal(tr_tensor_shape(defaults), tr_dims_shape(&shape));
  if (!lookup.has_default_per_key)
    TR_TRY(tr_check_shape(defaults, "default_value", tr_dims_shape(&table->value_shape)));
  if (!table->is_initialized) return tr_error(TR_FAILED_PRECONDITION, "Table not initialized.");
  TR_AUTO_LOCKS locks = {0};
  TR_TRY(tr_call_expect(call, &locks, (double)count * entry_nanos(table)));
  TR_TRY(lock_to_read(call, table, &locks));
  TR_TRY(tr_call_output(call, 0, defaults->dtype, tr_dims_shape(&shape)));
  tr_call_shard(call, count, entry_nanos(table), find_range, &lookup);
  return TR_OK;
}

// Inserts if the op has values, and removes otherwise.
static tr_status_t change(tr_call_t *call) {
  const tr_tensor_t *keys = &call->inputs[1], *values = call->input_count > 2 ? &call->inputs[2] : NULL;
  TR_AUTO_RESOURCE tr_lookup_table_t *table = NULL;
  TR_TRY(tr_call_find_table(call, keys->dtype, values ? values->dtype : TR_NO_DTYPE, &table));
  int64_t count;
  tr_dims_t shape;
  TR_TRY(check_keys(call, table, &count, &shape));
  if (values) TR_TRY(tr_check_shape(values, "values", tr_dims_shape(&shape)));
  if (table->kind == TR_STATIC_TABLE) return tr_error(TR_UNIMPLEMENTED, "a static table cannot be changed");
  TR_AUTO_LOCKS locks = {0};
  TR_TRY(tr_call_lock_one(call, &table->lock, TR_EXCLUSIVE, &locks));
  if (values && !tr_buckets_have_room(&table->buckets, count)) {
    TR_TRY(tr_call_expect(call, &locks, (double)table->buckets.capacity * entry_nanos(table)));
    tr_status_t status = tr_buckets_reserve(&table->buckets, tr_call_memory(call), count, 0);
    TR_TRY(table->snapshots ? tr_call_wait_for_room(call, &locks, status) : status);
  }
  if (table->snapshots) TR_TRY(tr_call_wait_for_room(call, &locks, tr_table_preserve(table, keys, count)));
  for (int64_t i = 0; i < count; i++) {
    const void *key = tr_row_data(keys, i, table->layout.key_size);
    if (values) {
      tr_buckets_put(&table->buckets, key, tr_row_data(values, i, table->layout.value_size));
    } else {
      tr_buckets_remove(&table->buckets, key);
    }
  }
  return TR_OK;
}

static tr_status_t size(tr_call_t *call) {
  TR_AUTO_RESOURCE tr_lookup_table_t *table = NULL;
  TR_TRY(tr_call_find_table(call, TR_NO_DTYPE, TR_NO_DTYPE, &table));
  TR_AUTO_LOCKS locks = {0};
  TR_TRY(lock_to_read(call, table, &locks));
  call->outputs[0] = tr_tensor_scalar(TR_INT64, &(int64_t){table->is_initialized ? table->buckets.count : 0});
  return TR_OK;
}

static tr_status_t import_into(tr_call_t *call, tr_lookup_table_t *table) {
  const tr_tensor_t *keys = &call->inputs[1], *values = &call->inputs[2];
  const tr_bucket_layout_t *layout = &table->layout;
  int64_t count = keys->count / layout->key_size;
  tr_dims_t shape;
  if (layout->is_dense) {
    TR_TRY(tr_check_shape(keys, "keys", TR_SHAPE(count, layout->key_size)));
    tr_dims_set(&shape, TR_SHAPE(count, layout->value_size));
  } else {
    TR_TRY(check_keys(call, table, &count, &shape));
  }
  TR_TRY(tr_check_shape(values, "values", tr_dims_shape(&shape)));
  TR_REQUIRE(count > 0 || table->kind != TR_STATIC_TABLE, "keys and values cannot be empty tensors.");
  return tr_table_import(call, table, count);
}

static tr_status_t import_entries(tr_call_t *call) {
  TR_AUTO_RESOURCE tr_lookup_table_t *table = NULL;
  TR_TRY(tr_call_find_table(call, call->inputs[1].dtype, call->inputs[2].dtype, &table));
  return import_into(call, table);
}

static tr_status_t initialize(tr_call_t *call) {
  TR_AUTO_RESOURCE tr_lookup_table_t *table = NULL;
  TR_TRY(tr_call_find_table(call, call->inputs[1].dtype, call->inputs[2].dtype, &table));
  TR_REQUIRE(table->kind == TR_STATIC_TABLE, "a mutable table cannot be initialized");
  TR_TRY(tr_check_rank(&call->inputs[1], "keys", 1));
  return import_into(call, table);
}

typedef struct {
  tr_dtype_t key_dtype;
  tr_dtype_t value_dtype;
  bool is_for_save;
} export_t;

static tr_status_t create_export(const tr_setup_t *setup, void *state) {
  const tr_attr_list_t *deferrals = tr_attr_list(setup->node, TR_DEFERRALS_ATTR);
  *(export_t *)state = (export_t){tr_attr_dtype(setup->node, "Tkeys"), tr_attr_dtype(setup->node, "Tvalues"),
                                  deferrals->n_i && deferrals->i[0] == TR_DEFER_ALWAYS};
  return TR_OK;
}

static tr_status_t export_entries(tr_call_t *call) {
  const export_t *export = call->state;
  TR_AUTO_RESOURCE tr_lookup_table_t *table = NULL;
  TR_TRY(tr_call_find_table(call, export->key_dtype, export->value_dtype, &table));
  if (export->is_for_save && table->kind != TR_STATIC_TABLE) return tr_table_export_deferred(call, table);
  TR_AUTO_LOCKS locks = {0};
  TR_TRY(lock_to_read(call, table, &locks));
  if (!table->is_initialized) return tr_error(TR_ABORTED, "Table not initialized.");
  TR_TRY(tr_call_expect(call, &locks, (double)table->buckets.capacity * entry_nanos(table)));
  TR_TRY(tr_table_export(table, tr_call_memory(call), TR_TABLE_KEYS, &call->outputs[0]));
  return tr_table_export(table, tr_call_memory(call), TR_TABLE_VALUES, &call->outputs[1]);
}

// The size of the table is not among the inputs.
static double export_work(TR_UNUSED const tr_call_t *call) { return 1e7; }

#define KEYS_AND_VALUES ", keys: Tin, values: Tout) -> (); Tin: type; Tout: type"

const tr_kernel_def_t tr_table_kernels[] = {
    TR_BOTH_VERSIONS("LookupTableFind", "table_handle",
                     ", keys: Tin, default_value: Tout) -> (values: Tout); Tin: type; Tout: type", .compute = find,
                     .work = keys_work),
    TR_BOTH_VERSIONS("LookupTableInsert", "table_handle", KEYS_AND_VALUES, .compute = change, .work = keys_work),
    {"stateful LookupTableRemoveV2(table_handle: resource, keys: Tin) -> (); Tin: type", .compute = change,
     .work = keys_work},
    TR_BOTH_VERSIONS("LookupTableSize", "table_handle", ") -> (size: int64)", .compute = size),
    TR_BOTH_VERSIONS("LookupTableImport", "table_handle", KEYS_AND_VALUES, .compute = import_entries,
                     .work = keys_work),
    TR_BOTH_VERSIONS("InitializeTable", "table_handle", ", keys: Tkey, values: Tval) -> (); Tkey: type; Tval: type",
                     .compute = initialize, .work = keys_work),
    TR_BOTH_VERSIONS("LookupTableExport", "table_handle",
                     ") -> (keys: Tkeys, values: Tvalues); Tkeys: type; Tvalues: type", .state_size = sizeof(export_t),
                     .create = create_export, .compute = export_entries, .work = export_work),
    {0},
};
