// The table, and the ops that make one.
#include "kernels/tables/table.h"

#include "base/alloc.h"
#include "kernels/tables/family.h"

static void destroy(tr_object_t *object) {
  tr_lookup_table_t *table = (tr_lookup_table_t *)object;
  tr_buckets_deinit(&table->buckets);
  tr_buckets_deinit(&table->restoration.buckets);
  tr_release(table->snapshots);
  tr_tensor_release(&table->empty_key);
  tr_tensor_release(&table->deleted_key);
  tr_free(table);
}

const tr_class_t tr_lookup_table_class = {"lookup table", destroy};

static tr_status_t check_dtypes(const tr_lookup_table_t *table, tr_dtype_t key_dtype, tr_dtype_t value_dtype) {
  const tr_bucket_layout_t *layout = &table->layout;
  TR_REQUIRE(!key_dtype || key_dtype == layout->key_dtype, "the table's keys are of dtype %s, not %s",
             tr_dtype_name(layout->key_dtype), tr_dtype_name(key_dtype));
  TR_REQUIRE(!value_dtype || value_dtype == layout->value_dtype, "the table's values are of dtype %s, not %s",
             tr_dtype_name(layout->value_dtype), tr_dtype_name(value_dtype));
  return TR_OK;
}

tr_status_t tr_call_find_table(const tr_call_t *call, tr_dtype_t key_dtype, tr_dtype_t value_dtype,
                               tr_lookup_table_t **out_table) {
  TR_TRY(tr_call_find_resource(call, 0, &tr_lookup_table_class, out_table));
  return check_dtypes(*out_table, key_dtype, value_dtype);
}

bool tr_table_is_marker(const tr_lookup_table_t *table, const void *key) {
  const tr_bucket_layout_t *layout = &table->layout;
  return tr_elements_equal(layout->key_dtype, key, tr_tensor_data(&table->empty_key), layout->key_size) ||
         tr_elements_equal(layout->key_dtype, key, tr_tensor_data(&table->deleted_key), layout->key_size);
}

tr_status_t tr_table_add_initial(tr_buckets_t *buckets, const tr_tensor_t *keys, const tr_tensor_t *values,
                                 int64_t index) {
  const void *key = tr_row_data(keys, index, 1), *value = tr_row_data(values, index, 1);
  const void *earlier = tr_buckets_find(buckets, key);
  if (!earlier) tr_buckets_put(buckets, key, value);
  if (!earlier || tr_elements_equal(values->dtype, earlier, value, 1)) return TR_OK;
  if (keys->dtype == TR_STRING) {
    return tr_error(TR_FAILED_PRECONDITION, "key '%.100s' has two different values",
                    tr_tensor_string(keys, index).data);
  }
  return tr_error(TR_FAILED_PRECONDITION, "key %" PRId64 " has two different values", tr_tensor_int(keys, index));
}

tr_status_t tr_table_initialize(tr_lookup_table_t *table, tr_buckets_t *buckets) {
  tr_lock(&table->lock.mutex);
  bool differs = table->is_initialized && buckets->count != table->buckets.count;
  if (!table->is_initialized) tr_buckets_swap(&table->buckets, buckets);
  table->is_initialized = true;
  tr_unlock(&table->lock.mutex);
  return differs ? tr_error(TR_FAILED_PRECONDITION, "Table was already initialized with different data.") : TR_OK;
}

typedef struct {
  tr_resource_name_t name;
  tr_bucket_layout_t layout;  // But for the size of a key.
  tr_dims_t value_shape;
  int64_t initial_capacity;
} maker_t;

static tr_status_t read_dense_attrs(const tr_node_t *node, maker_t *maker) {
  float load = maker->layout.max_load = tr_attr_float(node, "max_load_factor");
  TR_REQUIRE(load > 0 && load < 1, "max_load_factor must be between 0 and 1, but is %g", load);
  int64_t capacity = maker->initial_capacity = tr_attr_int(node, "initial_num_buckets");
  TR_REQUIRE(capacity >= 4 && (capacity & (capacity - 1)) == 0,
             "the number of buckets must be at least 4 and a power of 2, but is %" PRId64, capacity);
  return TR_OK;
}

static tr_status_t create_maker(const tr_setup_t *setup, void *state) {
  maker_t *maker = state;
  const tr_node_t *node = setup->node;
  bool is_dense = *(const tr_table_kind_t *)setup->def->data == TR_DENSE_TABLE;
  maker->layout = (tr_bucket_layout_t){tr_attr_dtype(node, "key_dtype"), tr_attr_dtype(node, "value_dtype"),
                                       .key_size = 1, .max_load = 0.75F, .is_dense = is_dense};
  if (is_dense) TR_TRY(read_dense_attrs(node, maker));
  if (tr_op_find_attr(node->op, "value_shape")) {
    TR_TRY(tr_read_shape_attr(node, "value_shape", &maker->value_shape));
    TR_REQUIRE(maker->value_shape.rank == 1 || (is_dense && maker->value_shape.rank == 0),
               "the values must be vectors, but have shape %s", TR_SHAPE_TEXT(tr_dims_shape(&maker->value_shape)));
  }
  TR_TRY(tr_shape_count(tr_dims_shape(&maker->value_shape), &maker->layout.value_size));
  bool uses_node_name = !tr_node_names_no_resource(node) && tr_attr_bool(node, "use_node_name_sharing");
  return tr_resource_name_init(setup, &tr_lookup_table_class,
                               uses_node_name ? TR_NAMED_AFTER_NODE : TR_PRIVATE_TO_KERNEL, &maker->name);
}

// No op can remove keys from a table of the first version, so it has no deleted key of its own.
static tr_status_t take_marker_keys(const tr_call_t *call, tr_lookup_table_t *table) {
  const tr_tensor_t *empty = &call->inputs[0], *deleted = &call->inputs[call->input_count - 1];
  TR_TRY(tr_check_rank_between(empty, "empty_key", 0, 1));
  TR_TRY(tr_check_shape(deleted, "deleted_key", tr_tensor_shape(empty)));
  TR_REQUIRE(empty->count > 0, "empty_key must have at least one element");
  TR_REQUIRE(empty == deleted ||
                 !tr_elements_equal(empty->dtype, tr_tensor_data(empty), tr_tensor_data(deleted), empty->count),
             "empty_key and deleted_key cannot be equal");
  tr_tensor_share(empty, &table->empty_key);
  tr_tensor_share(deleted, &table->deleted_key);
  table->layout.key_size = empty->count;
  return TR_OK;
}

static tr_status_t make_table(const tr_call_t *call, TR_UNUSED const char *name, tr_object_t **out_resource) {
  const maker_t *maker = call->state;
  tr_lookup_table_t *table = TR_NEW(tr_lookup_table_t);
  if (!table) return tr_out_of_memory();
  tr_object_init(&table->object, &tr_lookup_table_class);
  *out_resource = &table->object;
  table->kind = *(const tr_table_kind_t *)call->def->data;
  table->layout = maker->layout;
  tr_dims_set(&table->value_shape, tr_dims_shape(&maker->value_shape));
  tr_group_lock_init(&table->lock, &table->object);
  table->is_initialized = table->kind != TR_STATIC_TABLE;
  if (table->kind == TR_DENSE_TABLE) TR_TRY(take_marker_keys(call, table));
  table->buckets.layout = table->layout;
  return tr_buckets_reserve(&table->buckets, tr_call_memory(call), 0, maker->initial_capacity);
}

static tr_status_t open_table(tr_call_t *call) {
  const maker_t *maker = call->state;
  TR_AUTO_RESOURCE tr_lookup_table_t *table = NULL;
  TR_TRY(tr_resource_publish(call, &maker->name, make_table, &table));
  return check_dtypes(table, maker->layout.key_dtype, maker->layout.value_dtype);
}

#define MAKER(head, attrs, kind)                                                                                     \
  {                                                                                                                  \
    "stateful " head "; key_dtype: {int32, int64, string}; value_dtype: type" attrs, &(const tr_table_kind_t){kind}, \
        .state_size = sizeof(maker_t), .create = create_maker, .destroy = tr_resource_name_deinit,                   \
        .compute = open_table                                                                                        \
  }
#define NAMED "; container: string = ''; shared_name: string = ''; use_node_name_sharing: bool = false"
#define HANDLE_MAKERS(name, inputs, attrs, kind)                               \
  MAKER(name "V2(" inputs ") -> (table_handle: resource)", attrs NAMED, kind), \
      MAKER("Anonymous" name "(" inputs ") -> (table_handle: resource)", attrs, kind)
#define MAKERS(name, attrs, kind) \
  MAKER(name "() -> (table_handle: ref string)", attrs NAMED, kind), HANDLE_MAKERS(name, "", attrs, kind)
#define DENSE_ATTRS "; value_shape: shape = []; initial_num_buckets: int = 131072; max_load_factor: float = 0.8"

const tr_kernel_def_t tr_table_maker_kernels[] = {
    MAKERS("HashTable", "", TR_STATIC_TABLE),
    MAKERS("MutableHashTable", "", TR_MUTABLE_TABLE),
    MAKERS("MutableHashTableOfTensors", "; value_shape: shape = []", TR_MUTABLE_TABLE),
    HANDLE_MAKERS("MutableDenseHashTable", "empty_key: key_dtype, deleted_key: key_dtype", DENSE_ATTRS, TR_DENSE_TABLE),
    MAKER("MutableDenseHashTable(empty_key: key_dtype) -> (table_handle: ref string)", DENSE_ATTRS NAMED,
          TR_DENSE_TABLE),
    {0},
};
