// A barrier collects the components of elements by key. An element that has them all moves to a priority queue, with
// its key and the number of the insertion that began it.
#include "base/alloc.h"
#include "kernels/common/batch.h"
#include "kernels/queues/family.h"
#include "kernels/queues/queue_ops.h"

enum { NUMBER_COMPONENT, KEY_COMPONENT, FIRST_VALUE_COMPONENT };

typedef struct {
  tr_object_t object;
  tr_queue_t *ready;  // Its waitable guards the rest too.
  tr_table_t incomplete;
  int64_t next_number;
  bool is_closed;
  bool refuses_insertions;
} barrier_t;

static tr_tuple_t *tuple_of(tr_entry_t *entry) { return TR_CONTAINER_OF(entry, tr_tuple_t, entry); }

static void drop_incomplete(barrier_t *barrier) {
  for (tr_entry_t *entry = tr_table_next(&barrier->incomplete, NULL), *next; entry; entry = next) {
    next = tr_table_next(&barrier->incomplete, entry);
    tr_table_remove(&barrier->incomplete, entry);
    tr_tuple_destroy(tuple_of(entry));
  }
}

static void destroy_barrier(tr_object_t *object) {
  barrier_t *barrier = (barrier_t *)object;
  drop_incomplete(barrier);
  tr_table_deinit(&barrier->incomplete);
  tr_release((tr_object_t *)barrier->ready);
  tr_free(barrier);
}

static const tr_class_t barrier_class = {"barrier", destroy_barrier};

static tr_status_t create_maker(const tr_setup_t *setup, void *state) {
  tr_queue_maker_t *maker = state;
  TR_REQUIRE(tr_attr_int(setup->node, "capacity") == -1, "a barrier cannot have a capacity");
  maker->options.kind = TR_PRIORITY_QUEUE;
  tr_components_options_t options = {"component_types", "shapes", .leading_scalars = {TR_INT64, TR_STRING}};
  TR_TRY(tr_components_create(setup->node, options, &maker->options.components));
  return tr_resource_name_init(setup, &barrier_class, TR_PRIVATE_TO_KERNEL, &maker->name);
}

static tr_status_t make_barrier(const tr_call_t *call, const char *name, tr_object_t **out_resource) {
  barrier_t *barrier = TR_NEW(barrier_t);
  if (!barrier) return tr_out_of_memory();
  tr_object_init(&barrier->object, &barrier_class);
  *out_resource = &barrier->object;
  barrier->next_number = INT64_MIN;
  barrier->ready = tr_queue_create(name, &((const tr_queue_maker_t *)call->state)->options);
  return barrier->ready ? TR_OK : tr_out_of_memory();
}

static tr_status_t open_barrier(tr_call_t *call) {
  const tr_queue_maker_t *maker = call->state;
  TR_AUTO_RESOURCE barrier_t *barrier = NULL;
  TR_TRY(tr_resource_publish(call, &maker->name, make_barrier, &barrier));
  return tr_status_annotate(tr_components_check_same(barrier->ready->options.components, maker->options.components),
                            "shared barrier '%s'", barrier->ready->name);
}

static tr_status_t closed(const barrier_t *barrier) {
  return tr_error(TR_CANCELLED, "Barrier '%s' is closed.", barrier->ready->name);
}

static tr_status_t find_or_begin(const tr_call_t *call, barrier_t *barrier, tr_str_t key, int64_t number,
                                 tr_tuple_t **out_tuple) {
  uint64_t hash = tr_str_hash(key);
  for (tr_entry_t *entry = tr_table_find(&barrier->incomplete, hash); entry; entry = tr_table_find_next(entry)) {
    *out_tuple = tuple_of(entry);
    if (tr_str_equal(tr_tensor_string(&(*out_tuple)->items[KEY_COMPONENT], 0), key)) return TR_OK;
  }
  if (barrier->is_closed) return tr_status_append(closed(barrier), " Key '%.100s' is new.", key.data);
  TR_AUTO_TUPLE *tuple = tr_tuple_create(tr_call_memory(call), barrier->ready->options.components->count);
  if (!tuple) return tr_out_of_memory();
  tuple->items[NUMBER_COMPONENT] = tr_tensor_scalar(TR_INT64, &number);
  TR_TRY(tr_tensor_of_string(key, &tuple->items[KEY_COMPONENT]));
  tr_table_insert(&barrier->incomplete, &tuple->entry, hash);
  barrier->next_number = number + 1;
  *out_tuple = tuple;
  tuple = NULL;
  return TR_OK;
}

static tr_status_t insert_locked(const tr_call_t *call, barrier_t *barrier, int component) {
  const tr_tensor_t *keys = &call->inputs[1];
  if (barrier->refuses_insertions) return closed(barrier);
  for (int64_t i = 0, number = barrier->next_number; i < keys->count; i++) {
    tr_tuple_t *tuple = NULL;
    tr_str_t key = tr_tensor_string(keys, i);
    TR_TRY(find_or_begin(call, barrier, key, number, &tuple));
    TR_REQUIRE(!tr_tensor_is_set(&tuple->items[component]), "key '%.100s' already has a value for component %d",
               key.data, component - FIRST_VALUE_COMPONENT);
    TR_TRY(tr_batch_row(&call->inputs[2], i, &tuple->items[component]));
    TR_TRY(tr_tuple_charge(tuple));
    if (tr_tuple_count_set(tuple) < tuple->count) continue;
    TR_TRY(tr_queue_push(barrier->ready, &(tr_tuple_t *){tuple}));
    tr_table_remove(&barrier->incomplete, &tuple->entry);
  }
  return TR_OK;
}

// Once nothing more can become ready, the queue is closed.
static void wake_and_unlock(barrier_t *barrier) {
  barrier->ready->is_closed = barrier->is_closed && barrier->incomplete.count == 0;
  tr_waitable_wake_and_unlock(&barrier->ready->waitable);
}

static void restore_incomplete(barrier_t *barrier, tr_state_t *state) {
  TR_AUTO_TUPLE *tuple = NULL;
  tr_tuple_transfer(&tuple, barrier->ready->options.components, state);
  if (!tuple) return;
  const tr_tensor_t *key = &tuple->items[KEY_COMPONENT];
  if (!tr_state_check(state, "key", tr_tensor_is_set(key) && key->count == 1)) return;
  tr_table_insert(&barrier->incomplete, &tuple->entry, tr_str_hash(tr_tensor_string(key, 0)));
  tuple = NULL;
}

static void transfer(tr_object_t *resource, tr_state_t *state) {
  barrier_t *barrier = (barrier_t *)resource;
  tr_lock(&barrier->ready->waitable.mutex);
  tr_queue_transfer(barrier->ready, state);
  tr_state_int(state, "next number", &barrier->next_number, INT64_MIN, INT64_MAX - 1);
  tr_state_bool(state, "is closed", &barrier->is_closed);
  tr_state_bool(state, "refuses insertions", &barrier->refuses_insertions);
  int64_t count = tr_state_count(state, "incomplete count", (int64_t)barrier->incomplete.count, INT64_MAX);
  if (state->is_restoring) {
    drop_incomplete(barrier);
    for (int64_t i = 0; i < count && tr_state_is_ok(state); i++) restore_incomplete(barrier, state);
  } else {
    for (tr_entry_t *entry = NULL; (entry = tr_table_next(&barrier->incomplete, entry));)
      tr_tuple_transfer(&(tr_tuple_t *){tuple_of(entry)}, NULL, state);
  }
  wake_and_unlock(barrier);
}

const tr_saveable_t tr_saveable_barrier = {&barrier_class, transfer};

static tr_status_t create_insert(const tr_setup_t *setup, void *state) {
  *(int64_t *)state = tr_attr_int(setup->node, "component_index");
  return TR_OK;
}

static tr_status_t insert_many(tr_call_t *call) {
  const tr_tensor_t *keys = &call->inputs[1], *values = &call->inputs[2];
  TR_AUTO_RESOURCE barrier_t *barrier = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &barrier_class, &barrier));
  const tr_components_t *components = barrier->ready->options.components;
  int64_t index = *(const int64_t *)call->state;
  TR_REQUIRE(index >= 0 && index < components->count - FIRST_VALUE_COMPONENT, "there is no component %" PRId64, index);
  int component = FIRST_VALUE_COMPONENT + (int)index;
  TR_TRY(tr_check_rank(keys, "keys", 1));
  TR_TRY(tr_components_check_value(components, component, values, keys->count));
  TR_REQUIRE(values->count > 0 || keys->count == 0, "a barrier cannot hold tensors with no elements, such as %s",
             TR_TENSOR_SHAPE_TEXT(values));
  tr_lock(&barrier->ready->waitable.mutex);
  tr_status_t status = insert_locked(call, barrier, component);
  wake_and_unlock(barrier);
  return status;
}

typedef struct {
  tr_components_t *components;
  bool allows_fewer;
} taker_t;

static tr_status_t create_take(const tr_setup_t *setup, void *state) {
  taker_t *taker = state;
  TR_TRY(tr_queue_refuse_timeout(setup, state));
  taker->allows_fewer = tr_attr_bool(setup->node, "allow_small_batch");
  tr_components_options_t options = {"component_types", .leading_scalars = {TR_INT64, TR_STRING}};
  return tr_components_create(setup->node, options, &taker->components);
}

// A closed barrier does not make a caller wait for more than it can ever give.
static tr_status_t limit_if_closed_locked(const barrier_t *barrier, tr_dequeue_t *dequeue) {
  if (!barrier->is_closed) return TR_OK;
  int64_t available = barrier->ready->tuples.count + (dequeue->allows_fewer ? 0 : (int64_t)barrier->incomplete.count);
  if (available < (dequeue->allows_fewer ? 1 : TR_MAX(dequeue->count, 1))) {
    return tr_error(TR_OUT_OF_RANGE,
                    "Barrier '%s' is closed and has insufficient elements (requested %" PRId64 ", total size %" PRId64
                    ")",
                    barrier->ready->name, dequeue->count, available);
  }
  dequeue->count = TR_MIN(dequeue->count, available);
  return TR_OK;
}

static tr_status_t prepare_take(tr_waiting_op_t *op) {
  const taker_t *taker = op->call->state;
  tr_dequeue_t *dequeue = (tr_dequeue_t *)op;
  TR_AUTO_RESOURCE barrier_t *barrier = NULL;
  TR_TRY(tr_call_find_resource(op->call, 0, &barrier_class, &barrier));
  op->waitable = (tr_waitable_t *)tr_retain(&barrier->ready->waitable.object);
  TR_TRY(tr_components_check_dtypes(barrier->ready->options.components, taker->components));
  dequeue->allows_fewer = taker->allows_fewer;
  TR_TRY(tr_dequeue_prepare_batch(dequeue));
  tr_lock(&op->waitable->mutex);
  tr_status_t status = limit_if_closed_locked(barrier, dequeue);
  tr_unlock(&op->waitable->mutex);
  return status;
}

static tr_status_t close_barrier(tr_call_t *call) {
  bool cancels = *(const bool *)call->state;
  TR_AUTO_RESOURCE barrier_t *barrier = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &barrier_class, &barrier));
  tr_lock(&barrier->ready->waitable.mutex);
  bool changes_nothing = barrier->refuses_insertions || (barrier->is_closed && !cancels);
  barrier->is_closed = true;
  barrier->refuses_insertions |= cancels;
  if (cancels) drop_incomplete(barrier);
  wake_and_unlock(barrier);
  return changes_nothing ? closed(barrier) : TR_OK;
}

static tr_status_t count_elements(tr_call_t *call) {
  TR_AUTO_RESOURCE barrier_t *barrier = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &barrier_class, &barrier));
  bool counts_ready = *(const bool *)call->def->data;
  tr_lock(&barrier->ready->waitable.mutex);
  int32_t count = counts_ready ? (int32_t)barrier->ready->tuples.count : (int32_t)barrier->incomplete.count;
  tr_unlock(&barrier->ready->waitable.mutex);
  call->outputs[0] = tr_tensor_scalar(TR_INT32, &count);
  return TR_OK;
}

const tr_kernel_def_t tr_barrier_kernels[] = {
    {"stateful Barrier() -> (handle: ref string); component_types: list(type) >= 1; shapes: list(shape) = []; "
     "capacity: int = -1; container: string = ''; shared_name: string = ''",
     .state_size = sizeof(tr_queue_maker_t), .create = create_maker, .destroy = tr_queue_maker_destroy,
     .compute = open_barrier},
    {"BarrierInsertMany(handle: ref string, keys: string, values: T) -> (); T: type; component_index: int",
     .state_size = sizeof(int64_t), .create = create_insert, .compute = insert_many, .work = tr_enqueue_many_work},
    {"BarrierTakeMany(handle: ref string, num_elements: int32) -> (indices: int64, keys: string, "
     "values: component_types); component_types: list(type) >= 1; allow_small_batch: bool = false; "
     "wait_for_incomplete: bool = false; timeout_ms: int = -1",
     &(const tr_waiting_op_kind_t){prepare_take, tr_dequeue_attempt, tr_dequeue_withdraw, tr_dequeue_conclude},
     .state_size = sizeof(taker_t), .create = create_take, .destroy = tr_components_destroy_state,
     .start = tr_waiting_op_start, .scratch_size = sizeof(tr_dequeue_t)},
    {"BarrierClose(handle: ref string) -> (); cancel_pending_enqueues: bool = false", .state_size = sizeof(bool),
     .create = tr_queue_create_close, .compute = close_barrier},
    {"BarrierReadySize(handle: ref string) -> (size: int32)", &(const bool){true}, .compute = count_elements},
    {"BarrierIncompleteSize(handle: ref string) -> (size: int32)", &(const bool){false}, .compute = count_elements},
    {0},
};
