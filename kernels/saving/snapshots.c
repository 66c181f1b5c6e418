// Ops that add the present contents of a variable or a table to a held shard (kernels/io/relay.h), without a copy.
// Steps may change it at once, while the shard is being written. One that has no contents yet adds nothing.
#include "base/alloc.h"
#include "device/save_hold.h"
#include "kernels/common/arguments.h"
#include "kernels/common/variables.h"
#include "kernels/io/relay.h"
#include "kernels/saving/family.h"
#include "kernels/tables/snapshot.h"

enum { RESOURCE, KEY, NAMES };

typedef struct {
  tr_element_source_t source;
  const tr_device_t *device;
  tr_tensor_t value;
} held_value_t;

static tr_status_t read_value(tr_element_source_t *source, TR_UNUSED int64_t first, tr_tensor_t *out_piece) {
  const tr_tensor_t *value = &((held_value_t *)source)->value;
  return tr_tensor_view(value, 0, TR_SHAPE(value->count), out_piece);
}

static void let_go(tr_object_t *object) {
  held_value_t *held = (held_value_t *)object;
  tr_save_let_go(held->device, &held->value);
  tr_free(held);
}

static tr_status_t snapshot_variable(tr_call_t *call) {
  static const tr_class_t type = {"held value", let_go};
  TR_TRY(tr_check_shape(&call->inputs[NAMES], "names", TR_SHAPE(1)));
  TR_AUTO_RESOURCE tr_variable_t *variable = NULL;
  tr_status_t status = tr_call_find_variable(call, RESOURCE, &variable);
  if (tr_status_code(status) != TR_NOT_FOUND) TR_TRY(status);
  tr_status_free(status);
  tr_dims_t shape;
  tr_dtype_t dtype = variable ? tr_variable_describe(variable, &shape.rank, shape.dims) : TR_NO_DTYPE;
  if (!dtype) return TR_OK;
  TR_AUTO_TENSOR value = {0};
  TR_TRY(tr_call_read_variable(call, variable, dtype, &value));
  TR_AUTO_RESOURCE held_value_t *held = TR_NEW(held_value_t);
  if (!held) return tr_out_of_memory();
  tr_tensor_move(&value, &held->value);
  held->source = (tr_element_source_t){.dtype = dtype, tr_tensor_shape(&held->value), read_value};
  tr_object_init(&held->source.object, &type);
  tr_save_hold(held->device = call->context->device, &held->value);
  TR_AUTO_RESOURCE tr_held_shard_t *shard = NULL;
  TR_TRY(tr_held_shard_open(call, &call->inputs[KEY], &shard));
  return tr_held_shard_add_source(shard, tr_tensor_string(&call->inputs[NAMES], 0), &held->source);
}

static tr_status_t snapshot_table(tr_call_t *call) {
  TR_TRY(tr_check_shape(&call->inputs[NAMES], "names", TR_SHAPE(TR_TABLE_PART_COUNT)));
  TR_AUTO_RESOURCE tr_lookup_table_t *table = NULL;
  TR_TRY(tr_call_find_table(call, TR_NO_DTYPE, TR_NO_DTYPE, &table));
  if (!table->is_initialized) return TR_OK;
  TR_AUTO_RESOURCE tr_held_shard_t *shard = NULL;
  TR_TRY(tr_held_shard_open(call, &call->inputs[KEY], &shard));
  tr_element_source_t *parts[TR_TABLE_PART_COUNT] = {0};
  tr_status_t status = tr_table_snapshot(call, table, parts);
  for (int i = 0; i < TR_TABLE_PART_COUNT; i++) {
    if (!status) status = tr_held_shard_add_source(shard, tr_tensor_string(&call->inputs[NAMES], i), parts[i]);
    tr_release((tr_object_t *)parts[i]);
  }
  return status;
}

#define KEY_AND_NAMES ", key: string, names: string) -> ()"

const tr_kernel_def_t tr_snapshot_kernels[] = {
    {"stateful _SnapshotVariable(resource: resource" KEY_AND_NAMES, .compute = snapshot_variable},
    {"stateful _SnapshotReference(ref: ref T" KEY_AND_NAMES "; T: type",
     .flags = TR_KERNEL_ALLOWS_UNINITIALIZED | TR_KERNEL_TRIVIAL, .compute = snapshot_variable},
    // `names` has one for each tr_table_part_t.
    {"stateful _SnapshotTable(resource: resource" KEY_AND_NAMES, .compute = snapshot_table},
    {0},
};
