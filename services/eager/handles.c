#include "services/eager/handles.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "device/deferred.h"
#include "executor/locking.h"

struct tr_handles {
  tr_object_t object;
  tr_mutex_t mutex;  // Guards `table` and `is_closed`.
  tr_table_t table;
  bool is_closed;
};

typedef struct {
  tr_entry_t entry;
  tr_handle_id_t id;
  bool is_packed;
  tr_tensor_t value;
} kept_t;

static void free_kept(kept_t *kept) {
  if (kept) tr_tensor_release(&kept->value);
  tr_free(kept);
}

void tr_handles_close(tr_handles_t *handles) {
  tr_lock(&handles->mutex);
  tr_table_t table = handles->table;
  handles->table = (tr_table_t){0};
  handles->is_closed = true;
  tr_unlock(&handles->mutex);
  for (tr_entry_t *entry = tr_table_next(&table, NULL), *next; entry; entry = next) {
    next = tr_table_next(&table, entry);
    free_kept(TR_CONTAINER_OF(entry, kept_t, entry));
  }
  tr_table_deinit(&table);
}

static void destroy(tr_object_t *object) {
  tr_handles_close((tr_handles_t *)object);
  tr_free(object);
}

static const tr_class_t handles_type = {"table of eager handles", destroy};

static tr_status_t make_table_handle(tr_resources_t *resources, tr_tensor_t *out_name) {
  return tr_resources_make_handle(resources, tr_str("_eager"), tr_str("handles"), &handles_type, out_name);
}

tr_status_t tr_handles_create(tr_resources_t *resources, tr_handles_t **out_handles) {
  *out_handles = NULL;
  TR_AUTO_TENSOR name = {0};
  TR_TRY(make_table_handle(resources, &name));
  tr_handles_t *handles = TR_NEW(tr_handles_t);
  if (!handles) return tr_out_of_memory();
  tr_object_init(&handles->object, &handles_type);
  tr_object_t *installed;
  TR_TRY(tr_resources_install(resources, &name, &handles->object, &installed));
  *out_handles = (tr_handles_t *)installed;
  return TR_OK;
}

size_t tr_handles_count(tr_handles_t *handles) {
  tr_lock(&handles->mutex);
  size_t count = handles->table.count;
  tr_unlock(&handles->mutex);
  return count;
}

static kept_t *find_locked(const tr_handles_t *handles, tr_handle_id_t id) {
  tr_entry_t *entry = tr_table_find(&handles->table, tr_str_hash(TR_KEY_OF(id)));
  for (; entry; entry = tr_table_find_next(entry)) {
    kept_t *kept = TR_CONTAINER_OF(entry, kept_t, entry);
    if (kept->id.op_id == id.op_id && kept->id.output == id.output) return kept;
  }
  return NULL;
}

static kept_t *take_locked(tr_handles_t *handles, tr_handle_id_t id) {
  kept_t *kept = find_locked(handles, id);
  if (kept) tr_table_remove(&handles->table, &kept->entry);
  return kept;
}

static tr_status_t closed(void) { return tr_error(TR_ABORTED, "the eager context has been closed"); }

tr_status_t tr_handles_keep(tr_handles_t *handles, tr_handle_id_t id, bool is_packed, tr_tensor_t *value) {
  kept_t *kept = tr_alloc(sizeof *kept);
  if (!kept) {
    tr_tensor_release(value);
    return tr_out_of_memory();
  }
  *kept = (kept_t){.id = id, .is_packed = is_packed};
  tr_tensor_move(value, &kept->value);
  tr_lock(&handles->mutex);
  bool is_closed = handles->is_closed;
  kept_t *dropped = is_closed ? kept : take_locked(handles, id);
  if (!is_closed) tr_table_insert(&handles->table, &kept->entry, tr_str_hash(TR_KEY_OF(id)));
  tr_unlock(&handles->mutex);
  free_kept(dropped);
  return is_closed ? closed() : TR_OK;
}

static tr_status_t unknown(tr_handle_id_t id) {
  return tr_invalid("Unable to find the relevant tensor remote_handle: Op ID: %" PRId64 ", Output num: %" PRId64,
                    id.op_id, id.output);
}

tr_status_t tr_handles_read(tr_handles_t *handles, tr_handle_id_t id, bool *out_is_packed, tr_tensor_t *out_value) {
  *out_value = (tr_tensor_t){0};
  tr_lock(&handles->mutex);
  const kept_t *kept = find_locked(handles, id);
  bool is_packed = kept && kept->is_packed;
  if (kept && (out_is_packed || !is_packed)) tr_tensor_share(&kept->value, out_value);
  bool is_closed = handles->is_closed;
  tr_unlock(&handles->mutex);
  if (is_closed) return closed();
  if (out_is_packed) *out_is_packed = is_packed;
  TR_REQUIRE(out_is_packed || !is_packed, "the packed handle of op %" PRId64 " cannot be used here", id.op_id);
  return kept ? TR_OK : unknown(id);
}

tr_status_t tr_handles_drop(tr_handles_t *handles, tr_handle_id_t id) {
  tr_lock(&handles->mutex);
  kept_t *kept = take_locked(handles, id);
  tr_unlock(&handles->mutex);
  if (!kept) return unknown(id);
  free_kept(kept);
  return TR_OK;
}

typedef struct {
  tr_object_t *handles;
  tr_dtype_t dtype;
  int64_t output;
} kernel_state_t;

static tr_status_t create_kernel(const tr_setup_t *setup, void *memory) {
  kernel_state_t *state = memory;
  state->dtype = tr_attr_dtype(setup->node, "T");
  if (setup->node->inputs.count > 1) state->output = tr_attr_int(setup->node, "output_num");
  TR_AUTO_TENSOR name = {0};
  TR_TRY(make_table_handle(setup->resources, &name));
  return tr_resources_find(setup->resources, &name, &handles_type, &state->handles);
}

static void destroy_kernel(void *state) { tr_release(((kernel_state_t *)state)->handles); }

static tr_status_t read_handle(tr_call_t *call) {
  const kernel_state_t *state = call->state;
  TR_REQUIRE(call->inputs[0].count == 2, "an id is two numbers");
  tr_handle_id_t id = {tr_tensor_int(call->inputs, 0), tr_tensor_int(call->inputs, 1)};
  TR_TRY(tr_handles_read((tr_handles_t *)state->handles, id, NULL, call->outputs));
  TR_REQUIRE(call->outputs[0].dtype == state->dtype, "the handle is %s, not %s", tr_dtype_name(call->outputs[0].dtype),
             tr_dtype_name(state->dtype));
  if (tr_deferred_try_resolve(call->outputs)) return TR_OK;
  TR_AUTO_LOCKS no_locks = {0};
  TR_TRY(tr_call_lock_to_block(call, &no_locks));
  return tr_deferred_load(call->outputs, tr_call_memory(call), call->context->cancel);
}

static tr_status_t keep_handle(tr_call_t *call) {
  const kernel_state_t *state = call->state;
  tr_tensor_t *value = &call->inputs[1];
  TR_REQUIRE(call->inputs[0].count == 1, "op_id is one number");
  TR_TRY(tr_call_output(call, 0, TR_INT64, TR_SHAPE(value->rank)));
  memcpy(tr_tensor_data(call->outputs), tr_tensor_dims(value), tr_tensor_bytes(call->outputs));
  tr_handle_id_t id = {tr_tensor_int(call->inputs, 0), state->output};
  return tr_handles_keep((tr_handles_t *)state->handles, id, false, value);
}

#define USES_TABLE \
  .flags = TR_KERNEL_TRIVIAL, .state_size = sizeof(kernel_state_t), .create = create_kernel, .destroy = destroy_kernel

const tr_kernel_def_t tr_handle_kernels[] = {
    {"stateful _ReadHandle(id: int64) -> (value: T); T: type", USES_TABLE, .compute = read_handle},
    {"stateful _KeepHandle(op_id: int64, value: T) -> (shape: int64); T: type; output_num: int >= 0", USES_TABLE,
     .compute = keep_handle},
    {0},
};
