// A resource that holds sparse tensors under integer handles, so that queues can carry the handles in their place.
#include "base/alloc.h"
#include "base/sync.h"
#include "base/table.h"
#include "kernels/sparse/family.h"
#include "kernels/sparse/stack.h"

typedef struct {
  tr_entry_t entry;  // Its hash is the handle.
  tr_object_t *boxes[3];
} stored_t;

typedef struct {
  tr_object_t object;
  tr_mutex_t mutex;  // Guards the rest.
  tr_table_t stored;
  int64_t next_handle;
} map_t;

static void drop(map_t *map, stored_t *stored) {
  tr_table_remove(&map->stored, &stored->entry);
  for (int i = 0; i < 3; i++) tr_release(stored->boxes[i]);
  tr_free(stored);
}

static void map_destroy(tr_object_t *object) {
  map_t *map = (map_t *)object;
  for (tr_entry_t *entry = tr_table_next(&map->stored, NULL); entry;) {
    stored_t *stored = (stored_t *)entry;
    entry = tr_table_next(&map->stored, entry);
    drop(map, stored);
  }
  tr_table_deinit(&map->stored);
  tr_free(map);
}

static const tr_class_t map_class = {"SparseTensorsMap", map_destroy};

typedef struct {
  tr_tensor_t handle;
  tr_dtype_t dtype;
} state_t;

// An op that adds to a map without naming it uses one that is named after its node.
static tr_status_t create(const tr_setup_t *setup, void *opaque) {
  const tr_node_t *node = setup->node;
  state_t *state = opaque;
  tr_str_t name = tr_attr_string(node, "shared_name");
  if (node->output_count == 3) {
    state->dtype = tr_attr_dtype(node, "dtype");
  } else if (name.size == 0) {
    name = tr_str(node->name);
  }
  return tr_resources_make_handle(setup->resources, tr_attr_string(node, "container"), name, &map_class,
                                  &state->handle);
}

static void destroy(void *state) { tr_tensor_release(&((state_t *)state)->handle); }

typedef tr_status_t locked_fn(map_t *map, const tr_tensor_t *handles, const tr_tensor_t *boxes);

static tr_status_t with_map(const tr_call_t *call, locked_fn *body, const tr_tensor_t *handles,
                            const tr_tensor_t *boxes) {
  const state_t *state = call->state;
  map_t *map = TR_NEW(map_t);
  if (!map) return tr_out_of_memory();
  tr_object_init(&map->object, &map_class);
  tr_object_t *resource = NULL;
  TR_TRY(tr_resources_install(call->context->resources, &state->handle, &map->object, &resource));
  map = (map_t *)resource;
  tr_lock(&map->mutex);
  tr_status_t status = body(map, handles, boxes);
  tr_unlock(&map->mutex);
  tr_release(resource);
  return status;
}

// As in TensorFlow, the rows that have entries get their handles before the empty ones.
static tr_status_t store_locked(map_t *map, const tr_tensor_t *handles, const tr_tensor_t *boxes) {
  for (int is_empty = 0; is_empty < 2; is_empty++) {
    for (int64_t i = 0; i < handles->count; i++) {
      if ((tr_boxed_part(boxes, 3 * i + 1)->count == 0) != is_empty) continue;
      stored_t *stored = TR_NEW(stored_t);
      if (!stored) return tr_out_of_memory();
      tr_elements_copy(TR_VARIANT, stored->boxes, (tr_object_t **)tr_tensor_data(boxes) + 3 * i, 3);
      tr_int64s(handles)[i] = map->next_handle;
      tr_table_insert(&map->stored, &stored->entry, (uint64_t)map->next_handle++);
    }
  }
  return TR_OK;
}

static tr_status_t take_locked(map_t *map, const tr_tensor_t *handles, const tr_tensor_t *boxes) {
  for (int64_t i = 0; i < handles->count; i++) {
    stored_t *stored = (stored_t *)tr_table_find(&map->stored, (uint64_t)tr_int64s(handles)[i]);
    TR_REQUIRE(stored, "Unable to find SparseTensor: %" PRId64 " in the map", tr_int64s(handles)[i]);
    tr_elements_copy(TR_VARIANT, (tr_object_t **)tr_tensor_data(boxes) + 3 * i, stored->boxes, 3);
    drop(map, stored);
  }
  return TR_OK;
}

static tr_status_t add_one(tr_call_t *call) {
  tr_sparse_t sparse;
  TR_AUTO_TENSOR boxes = {0};
  TR_TRY(tr_sparse_of(call->inputs, &sparse));
  TR_TRY(tr_sparse_box(call, &boxes));
  TR_TRY(tr_call_output(call, 0, TR_INT64, TR_SCALAR));
  return with_map(call, store_locked, &call->outputs[0], &boxes);
}

static tr_status_t add_many(tr_call_t *call) {
  TR_AUTO_TENSOR boxes = {0};
  TR_TRY(tr_sparse_unstack(call, &boxes));
  TR_TRY(tr_call_int64s(call, boxes.count / 3, &call->outputs[0]));
  return with_map(call, store_locked, &call->outputs[0], &boxes);
}

static tr_status_t take_many(tr_call_t *call) {
  const state_t *state = call->state;
  const tr_tensor_t *handles = &call->inputs[0];
  TR_TRY(tr_check_rank(handles, "sparse_handles", 1));
  TR_AUTO_TENSOR boxes = {0};
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_VARIANT, TR_SHAPE(handles->count, 3), &boxes));
  TR_TRY(with_map(call, take_locked, handles, &boxes));
  return tr_sparse_stack(call, &boxes, state->dtype);
}

#define ON_MAP                                                                                           \
  "; container: string = ''; shared_name: string = ''", .state_size = sizeof(state_t), .create = create, \
                                                        .destroy = destroy
#define INPUTS "(sparse_indices: int64, sparse_values: T, sparse_shape: int64)"

const tr_kernel_def_t tr_sparse_tensors_map_kernels[] = {
    {"stateful AddSparseToTensorsMap" INPUTS " -> (sparse_handle: int64); T: type" ON_MAP, .compute = add_one},
    {"stateful AddManySparseToTensorsMap" INPUTS " -> (sparse_handles: int64); T: type" ON_MAP, .compute = add_many,
     .work = tr_sparse_unstack_work},
    {"stateful TakeManySparseFromTensorsMap(sparse_handles: int64) -> "
     "(sparse_indices: int64, sparse_values: dtype, sparse_shape: int64); dtype: type" ON_MAP,
     .compute = take_many, .work = tr_sparse_stack_work},
    {0},
};
