// Tensors that stay on their task between steps. Each node that keeps tensors has a store of its own, which ends with
// its session. A tensor's handle reads "node;store/number;device", of which clients use the first and last parts.
#include <inttypes.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/table.h"
#include "kernels/common/arguments.h"
#include "kernels/common/named_resource.h"
#include "kernels/state/family.h"

typedef struct {
  tr_entry_t entry;  // The hash is the tensor's number.
  tr_tensor_t value;
} kept_t;

typedef struct {
  tr_object_t object;
  tr_mutex_t mutex;  // Guards the rest.
  tr_table_t tensors;
  int64_t next_number;
} store_t;

static void drop_locked(store_t *store, tr_entry_t *entry) {
  tr_table_remove(&store->tensors, entry);
  tr_tensor_release(&((kept_t *)entry)->value);
  tr_free(entry);
}

static void destroy_store(tr_object_t *object) {
  store_t *store = (store_t *)object;
  for (tr_entry_t *entry = tr_table_next(&store->tensors, NULL), *next; entry; entry = next) {
    next = tr_table_next(&store->tensors, entry);
    drop_locked(store, entry);
  }
  tr_table_deinit(&store->tensors);
  tr_free(store);
}

static const tr_class_t store_class = {"store of session tensors", destroy_store};

static tr_status_t make_store(TR_UNUSED const tr_call_t *call, TR_UNUSED const char *name, tr_object_t **out_resource) {
  *out_resource = (tr_object_t *)TR_NEW(store_t);
  if (!*out_resource) return tr_out_of_memory();
  tr_object_init(*out_resource, &store_class);
  return TR_OK;
}

typedef struct {
  tr_resource_name_t store;
  char *node_name;
  bool gives_resource;
} keeper_t;

static tr_status_t create_keeper(const tr_setup_t *setup, void *state) {
  keeper_t *keeper = state;
  keeper->gives_resource = setup->node->output_types[0] == TR_RESOURCE;
  keeper->node_name = tr_strdup(setup->node->name);
  if (!keeper->node_name) return tr_out_of_memory();
  keeper->store.type = &store_class;
  return tr_resources_make_handle(setup->resources, tr_str(""), tr_str(""), &store_class, &keeper->store.handle);
}

static void destroy_keeper(void *state) {
  tr_resource_name_deinit(&((keeper_t *)state)->store);
  tr_free(((keeper_t *)state)->node_name);
}

static tr_status_t output_handle(tr_call_t *call, int64_t number) {
  const keeper_t *keeper = call->state;
  const char *device = call->context->device_name;
  TR_AUTO_BUF text = {0};
  tr_buf_printf(&text, "%s;%s/%" PRId64 ";%s", keeper->node_name, tr_handle_name(&keeper->store.handle), number,
                device);
  if (keeper->gives_resource) tr_buf_append(&text, "", 1);
  TR_TRY(tr_buf_status(&text));
  if (!keeper->gives_resource) return tr_tensor_of_string(tr_buf_str(&text), &call->outputs[0]);
  tr_handle_t *handle = tr_handle_create(device, "TensorHandle", text.data, "TensorHandle");
  return tr_tensor_of_object(TR_RESOURCE, (tr_object_t *)handle, &call->outputs[0]);
}

static tr_status_t keep(tr_call_t *call) {
  TR_AUTO_RESOURCE store_t *store = NULL;
  TR_TRY(tr_resource_open(call, &((const keeper_t *)call->state)->store, make_store, &store));
  kept_t *kept = TR_NEW(kept_t);
  if (!kept) return tr_out_of_memory();
  tr_tensor_move(&call->inputs[0], &kept->value);
  tr_lock(&store->mutex);
  int64_t number = store->next_number++;
  tr_table_insert(&store->tensors, &kept->entry, (uint64_t)number);
  tr_status_t status = output_handle(call, number);
  if (status) drop_locked(store, &kept->entry);
  tr_unlock(&store->mutex);
  return status;
}

static tr_status_t create_getter(const tr_setup_t *setup, void *state) {
  *(tr_dtype_t *)state = tr_attr_dtype(setup->node, "dtype");
  return TR_OK;
}

// Gives the tensor if the op has an output, and drops it otherwise.
static tr_status_t get_or_delete(tr_call_t *call) {
  TR_TRY(tr_check_rank(&call->inputs[0], "handle", 0));
  tr_str_t text = tr_tensor_string(&call->inputs[0], 0), rest = text;
  tr_str_split(&rest, ';');
  tr_str_t store_name = tr_str_split(&rest, '/');
  uint64_t number = strtoull(rest.data, NULL, 10);
  TR_AUTO_TENSOR handle = {0};
  TR_TRY(tr_resources_make_handle(call->context->resources, tr_str(""), store_name, &store_class, &handle));
  TR_AUTO_RESOURCE tr_object_t *object = NULL;
  TR_TRY(tr_resources_try_find(call->context->resources, &handle, &store_class, &object));
  store_t *store = (store_t *)object;
  tr_entry_t *entry = NULL;
  if (store) {
    tr_lock(&store->mutex);
    entry = tr_table_find(&store->tensors, number);
    if (entry && call->output_count) tr_tensor_share(&((kept_t *)entry)->value, &call->outputs[0]);
    if (entry && !call->output_count) drop_locked(store, entry);
    tr_unlock(&store->mutex);
  }
  TR_REQUIRE(entry, "The tensor with handle '%.200s' is not in the session store.", text.data);
  TR_REQUIRE(!call->output_count || call->outputs[0].dtype == *(const tr_dtype_t *)call->state,
             "the tensor with handle '%.200s' is of dtype %s", text.data, tr_dtype_name(call->outputs[0].dtype));
  return TR_OK;
}

#define KEEPER                                                                                                    \
  .flags = TR_KERNEL_TRIVIAL, .state_size = sizeof(keeper_t), .create = create_keeper, .destroy = destroy_keeper, \
  .compute = keep

const tr_kernel_def_t tr_session_tensor_kernels[] = {
    {"stateful GetSessionHandle(value: T) -> (handle: string); T: type", KEEPER},
    {"stateful GetSessionHandleV2(value: T) -> (handle: resource); T: type", KEEPER},
    {"stateful GetSessionTensor(handle: string) -> (value: dtype); dtype: type", .state_size = sizeof(tr_dtype_t),
     .create = create_getter, .compute = get_or_delete},
    {"stateful DeleteSessionTensor(handle: string) -> ()", .compute = get_or_delete},
    {0},
};
