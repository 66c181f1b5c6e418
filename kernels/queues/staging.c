// Staging areas. A plain one is a queue that may be peeked into; a map holds elements by key, and takes and gives
// them a few components at a time. All the ops on one area name it in their attrs, and the first to run makes it.
#include "base/alloc.h"
#include "kernels/common/arguments.h"
#include "kernels/common/named_resource.h"
#include "kernels/common/waitable.h"
#include "kernels/queues/family.h"
#include "kernels/queues/tuples.h"

typedef struct {
  int64_t capacity;  // For these two, zero means no limit.
  int64_t memory_limit;
} limits_t;

typedef struct {
  tr_waitable_t waitable;  // Guards all but `limits`.
  limits_t limits;
  tr_tuples_t complete;    // In order of arrival, or in a map sorted by key.
  tr_tuples_t incomplete;  // Sorted by key.
  int64_t bytes;           // In the complete elements.
} area_t;

static void destroy_area(tr_object_t *object) {
  area_t *area = (area_t *)object;
  tr_tuples_clear(&area->complete);
  tr_tuples_clear(&area->incomplete);
  tr_free(area);
}

static const tr_class_t queue_class = {"staging area", destroy_area};
static const tr_class_t map_class = {"staging map", destroy_area};

typedef struct {
  tr_resource_name_t name;
  limits_t limits;
  tr_components_t *components;  // For an op that takes from a map, only those that it takes.
} user_t;

static const tr_components_t *components_of(const tr_call_t *call) { return ((const user_t *)call->state)->components; }

static tr_status_t create_user(const tr_setup_t *setup, void *state) {
  user_t *user = state;
  user->limits.capacity = tr_attr_int(setup->node, "capacity");
  user->limits.memory_limit = tr_attr_int(setup->node, "memory_limit");
  TR_TRY(tr_components_create(setup->node, (tr_components_options_t){.dtypes_attr = "dtypes"}, &user->components));
  const tr_class_t *type = strstr(setup->node->op_name, "Map") ? &map_class : &queue_class;
  return tr_resource_name_init(setup, type, TR_NAMED_AFTER_NODE, &user->name);
}

static void destroy_user(void *state) {
  tr_resource_name_deinit(&((user_t *)state)->name);
  tr_components_release(((user_t *)state)->components);
}

static tr_status_t make_area(const tr_call_t *call, TR_UNUSED const char *name, tr_object_t **out_resource) {
  const user_t *user = call->state;
  area_t *area = TR_NEW(area_t);
  if (!area) return tr_out_of_memory();
  tr_waitable_init(&area->waitable, user->name.type);
  area->limits = user->limits;
  *out_resource = &area->waitable.object;
  return TR_OK;
}

static area_t *area_of(const tr_waiting_op_t *op) { return (area_t *)op->waitable; }

static tr_status_t join_wait_list(tr_waiting_op_t *op, tr_wait_list_t wait_list) {
  op->wait_list = wait_list;
  return tr_resource_open(op->call, &((const user_t *)op->call->state)->name, make_area, &op->waitable);
}

static tr_status_t join(tr_waiting_op_t *op) { return join_wait_list(op, TR_UNORDERED); }

static int64_t bytes_of(const tr_tensor_t *tensors, int count) {
  int64_t bytes = 0;
  for (int i = 0; i < count; i++) bytes += tr_tensor_is_set(&tensors[i]) ? (int64_t)tr_tensor_bytes(&tensors[i]) : 0;
  return bytes;
}

static tr_status_t check_can_ever_fit(const area_t *area, int64_t bytes) {
  int64_t limit = area->limits.memory_limit;
  if (!limit || bytes <= limit) return TR_OK;
  return tr_error(TR_RESOURCE_EXHAUSTED,
                  "%" PRId64 " bytes can never fit a staging area whose memory limit is %" PRId64, bytes, limit);
}

static bool has_room(const area_t *area, int64_t bytes) {
  return (!area->limits.capacity || area->complete.count < area->limits.capacity) &&
         (!area->limits.memory_limit || bytes <= area->limits.memory_limit - area->bytes);
}

static tr_status_t add_complete(area_t *area, int64_t index, tr_tuple_t **tuple) {
  int64_t bytes = bytes_of((*tuple)->items, (*tuple)->count);
  TR_TRY(tr_tuples_insert(&area->complete, index, tuple));
  area->bytes += bytes;
  return TR_OK;
}

static tr_status_t prepare_stage(tr_waiting_op_t *op) {
  TR_TRY(join_wait_list(op, TR_PRODUCERS));
  return check_can_ever_fit(area_of(op), bytes_of(op->call->inputs, op->call->input_count));
}

static tr_attempt_result_t attempt_stage(tr_waiting_op_t *op) {
  const tr_call_t *call = op->call;
  area_t *area = area_of(op);
  if (!has_room(area, bytes_of(call->inputs, call->input_count))) return TR_BLOCKED;
  TR_AUTO_TUPLE *tuple = NULL;
  tr_status_t status = tr_tuple_of(tr_call_memory(call), call->inputs, call->input_count, -1, &tuple);
  return tr_waiting_op_finish(op, status ? status : add_complete(area, area->complete.count, &tuple));
}

static tr_status_t prepare_unstage(tr_waiting_op_t *op) { return join_wait_list(op, TR_CONSUMERS); }

static tr_status_t give_tuple(tr_call_t *call, const tr_tuple_t *tuple) {
  TR_REQUIRE(tuple->count == call->output_count, "the staged element has %d components, not %d", tuple->count,
             call->output_count);
  for (int i = 0; i < tuple->count; i++) {
    TR_TRY(tr_components_check_value(components_of(call), i, &tuple->items[i], -1));
    tr_tensor_share(&tuple->items[i], &call->outputs[i]);
  }
  return TR_OK;
}

static tr_attempt_result_t attempt_unstage(tr_waiting_op_t *op) {
  area_t *area = area_of(op);
  if (!area->complete.count) return TR_BLOCKED;
  tr_status_t status = give_tuple(op->call, *tr_tuples_at(&area->complete, 0));
  if (status) return tr_waiting_op_finish(op, status);
  tr_tuple_destroy(tr_tuples_remove(&area->complete, 0));
  area->bytes -= bytes_of(op->call->outputs, op->call->output_count);
  return TR_FINISHED;
}

static tr_status_t prepare_peek(tr_waiting_op_t *op) {
  int64_t index;
  TR_TRY(tr_read_int(&op->call->inputs[0], "index", &index));
  TR_REQUIRE(index >= 0, "cannot peek at element %" PRId64, index);
  return join(op);
}

static tr_attempt_result_t attempt_peek(tr_waiting_op_t *op) {
  int64_t index = tr_tensor_int(&op->call->inputs[0], 0);
  if (index >= area_of(op)->complete.count) return TR_BLOCKED;
  return tr_waiting_op_finish(op, give_tuple(op->call, *tr_tuples_at(&area_of(op)->complete, index)));
}

static tr_attempt_result_t report_size(const tr_waiting_op_t *op, const tr_tuples_t *tuples) {
  op->call->outputs[0] = tr_tensor_scalar(TR_INT32, &(int32_t){(int32_t)tuples->count});
  return TR_FINISHED;
}

static tr_attempt_result_t attempt_size(tr_waiting_op_t *op) { return report_size(op, &area_of(op)->complete); }

static tr_attempt_result_t attempt_incomplete_size(tr_waiting_op_t *op) {
  return report_size(op, &area_of(op)->incomplete);
}

static tr_attempt_result_t attempt_clear(tr_waiting_op_t *op) {
  area_t *area = area_of(op);
  tr_tuples_clear(&area->complete);
  tr_tuples_clear(&area->incomplete);
  area->bytes = 0;
  return TR_FINISHED;
}

// Checks that `indices` names `count` components below `limit`, in increasing order.
static tr_status_t check_indices(const tr_tensor_t *indices, int count, int limit) {
  TR_REQUIRE(indices->count == count, "there are %" PRId64 " indices for %d values", indices->count, count);
  for (int64_t i = 0, least = 0; i < count; least = tr_tensor_int(indices, i++) + 1) {
    TR_REQUIRE(tr_tensor_int(indices, i) >= least && tr_tensor_int(indices, i) < limit,
               "the indices must increase strictly and be below %d, but one is %" PRId64, limit,
               tr_tensor_int(indices, i));
  }
  return TR_OK;
}

static tr_status_t prepare_put(tr_waiting_op_t *op) {
  const tr_call_t *call = op->call;
  TR_TRY(tr_check_rank(&call->inputs[0], "key", 0));
  TR_TRY(check_indices(&call->inputs[1], call->input_count - 2, components_of(call)->count));
  for (int i = 2; i < call->input_count; i++) {
    int component = (int)tr_tensor_int(&call->inputs[1], i - 2);
    TR_TRY(tr_components_check_value(components_of(call), component, &call->inputs[i], -1));
  }
  return join(op);
}

// Makes a tuple of the call's values and those of `earlier`, which may be NULL.
static tr_status_t combine(const tr_call_t *call, const area_t *area, const tr_tuple_t *earlier,
                           tr_tuple_t **out_tuple) {
  int count = components_of(call)->count;
  TR_REQUIRE(!earlier || earlier->count == count, "the staged element has %d components, not %d", earlier->count,
             count);
  tr_tuple_t *tuple = *out_tuple = tr_tuple_create(tr_call_memory(call), count);
  if (!tuple) return tr_out_of_memory();
  tuple->key = tr_tensor_int(&call->inputs[0], 0);
  for (int i = 0; earlier && i < tuple->count; i++) tr_tensor_share(&earlier->items[i], &tuple->items[i]);
  for (int i = 2; i < call->input_count; i++) {
    int64_t component = tr_tensor_int(&call->inputs[1], i - 2);
    TR_REQUIRE(!tr_tensor_is_set(&tuple->items[component]), "key %" PRId64 " already has component %" PRId64,
               tuple->key, component);
    tr_tensor_share(&call->inputs[i], &tuple->items[component]);
  }
  TR_TRY(check_can_ever_fit(area, bytes_of(tuple->items, tuple->count)));
  return tr_tuple_charge(tuple);
}

// Only a complete element takes up room, so that parts of elements can never fill the map for good.
// An element whose key is in the map already is dropped.
static tr_attempt_result_t attempt_put(tr_waiting_op_t *op) {
  const tr_call_t *call = op->call;
  area_t *area = area_of(op);
  int64_t key = tr_tensor_int(&call->inputs[0], 0), place, earlier_place;
  bool is_whole = call->input_count - 2 == components_of(call)->count;
  tr_tuple_t *earlier = is_whole ? NULL : tr_tuples_search(&area->incomplete, key, &earlier_place);
  TR_AUTO_TUPLE *tuple = NULL;
  tr_status_t status = combine(call, area, earlier, &tuple);
  if (status) return tr_waiting_op_finish(op, status);
  if (!is_whole && tr_tuple_count_set(tuple) < tuple->count) {
    status = tr_tuples_insert(&area->incomplete, earlier_place++, &tuple);
  } else if (!has_room(area, bytes_of(tuple->items, tuple->count))) {
    return TR_BLOCKED;
  } else if (!tr_tuples_search(&area->complete, key, &place)) {
    status = add_complete(area, place, &tuple);
  }
  if (earlier && !status) tr_tuple_destroy(tr_tuples_remove(&area->incomplete, earlier_place));
  return tr_waiting_op_finish(op, status);
}

// An op without a key for an input gives one as its first output.
static bool has_key(const tr_call_t *call) { return call->input_count == 2; }

static tr_status_t prepare_get(tr_waiting_op_t *op) {
  const tr_call_t *call = op->call;
  if (has_key(call)) TR_TRY(tr_check_rank(&call->inputs[0], "key", 0));
  TR_TRY(check_indices(&call->inputs[call->input_count - 1], components_of(call)->count, INT32_MAX));
  return join(op);
}

static tr_status_t give_components(tr_call_t *call, const tr_tuple_t *tuple) {
  const tr_tensor_t *indices = &call->inputs[call->input_count - 1];
  const tr_components_t *wanted = components_of(call);
  TR_TRY(check_indices(indices, wanted->count, tuple->count));
  if (!has_key(call)) call->outputs[0] = tr_tensor_scalar(TR_INT64, &tuple->key);
  for (int i = 0; i < wanted->count; i++) {
    const tr_tensor_t *item = &tuple->items[tr_tensor_int(indices, i)];
    TR_REQUIRE(tr_tensor_is_set(item), "Tensor at index '%" PRId64 "' for key '%" PRId64 "' has already been removed.",
               tr_tensor_int(indices, i), tuple->key);
    TR_TRY(tr_components_check_value(wanted, i, item, -1));
    tr_tensor_share(item, &call->outputs[has_key(call) ? i : i + 1]);
  }
  return TR_OK;
}

static tr_attempt_result_t attempt_get(tr_waiting_op_t *op, bool removes) {
  tr_call_t *call = op->call;
  area_t *area = area_of(op);
  int64_t place = 0;
  if (has_key(call) ? !tr_tuples_search(&area->complete, tr_tensor_int(&call->inputs[0], 0), &place)
                    : !area->complete.count) {
    return TR_BLOCKED;
  }
  tr_tuple_t *tuple = *tr_tuples_at(&area->complete, place);
  tr_status_t status = give_components(call, tuple);
  if (status || !removes) return tr_waiting_op_finish(op, status);
  const tr_tensor_t *indices = &call->inputs[call->input_count - 1];
  for (int64_t i = 0; i < indices->count; i++) {
    tr_tensor_t *item = &tuple->items[tr_tensor_int(indices, i)];
    area->bytes -= bytes_of(item, 1);
    tr_tensor_release(item);
  }
  if (tr_tuple_count_set(tuple) == 0) tr_tuple_destroy(tr_tuples_remove(&area->complete, place));
  return TR_FINISHED;
}

static tr_attempt_result_t attempt_map_peek(tr_waiting_op_t *op) { return attempt_get(op, false); }
static tr_attempt_result_t attempt_map_unstage(tr_waiting_op_t *op) { return attempt_get(op, true); }

static void transfer(tr_object_t *resource, tr_state_t *state) {
  area_t *area = (area_t *)resource;
  tr_lock(&area->waitable.mutex);
  tr_tuples_transfer(&area->complete, NULL, state);
  tr_tuples_transfer(&area->incomplete, NULL, state);
  tr_state_int(state, "bytes", &area->bytes, 0, INT64_MAX / 2);
  tr_waitable_wake_and_unlock(&area->waitable);
}

const tr_saveable_t tr_saveable_staging_area = {&queue_class, transfer};
const tr_saveable_t tr_saveable_staging_map = {&map_class, transfer};

static tr_status_t publish_area(tr_call_t *call) {
  TR_AUTO_RESOURCE area_t *area = NULL;
  return tr_resource_publish(call, &((const user_t *)call->state)->name, make_area, &area);
}

#define ANY_DTYPES "; dtypes: list(type)"
#define SOME_DTYPES ANY_DTYPES " >= 1"
#define USER(head, ...)                                                                                           \
  {                                                                                                               \
    "stateful " head                                                                                              \
    "; capacity: int >= 0 = 0; memory_limit: int >= 0 = 0; container: string = ''; shared_name: string = ''",     \
        .flags = TR_KERNEL_TRIVIAL, .state_size = sizeof(user_t), .create = create_user, .destroy = destroy_user, \
        __VA_ARGS__                                                                                               \
  }
#define KERNEL(head, prepare_op, attempt_op)                                                          \
  USER(head, .data = &(const tr_waiting_op_kind_t){.prepare = (prepare_op), .attempt = (attempt_op)}, \
       .start = tr_waiting_op_start, .scratch_size = sizeof(tr_waiting_op_t))
#define MAP_KERNELS(head, ...) KERNEL("Map" head, __VA_ARGS__), KERNEL("OrderedMap" head, __VA_ARGS__)

const tr_kernel_def_t tr_staging_kernels[] = {
    KERNEL("Stage(values: dtypes) -> ()" SOME_DTYPES, prepare_stage, attempt_stage),
    KERNEL("Unstage() -> (values: dtypes)" SOME_DTYPES, prepare_unstage, attempt_unstage),
    KERNEL("StagePeek(index: int32) -> (values: dtypes)" SOME_DTYPES, prepare_peek, attempt_peek),
    KERNEL("StageSize() -> (size: int32)" ANY_DTYPES, join, attempt_size),
    KERNEL("StageClear() -> ()" ANY_DTYPES, join, attempt_clear),
    MAP_KERNELS("Stage(key: int64, indices: int32, values: fake_dtypes) -> (); fake_dtypes: list(type) >= 1" ANY_DTYPES,
                prepare_put, attempt_put),
    MAP_KERNELS("Unstage(key: int64, indices: int32) -> (values: dtypes)" SOME_DTYPES, prepare_get,
                attempt_map_unstage),
    MAP_KERNELS("UnstageNoKey(indices: int32) -> (key: int64, values: dtypes)" SOME_DTYPES, prepare_get,
                attempt_map_unstage),
    MAP_KERNELS("Peek(key: int64, indices: int32) -> (values: dtypes)" SOME_DTYPES, prepare_get, attempt_map_peek),
    MAP_KERNELS("Size() -> (size: int32)" ANY_DTYPES, join, attempt_size),
    MAP_KERNELS("IncompleteSize() -> (size: int32)" ANY_DTYPES, join, attempt_incomplete_size),
    MAP_KERNELS("Clear() -> ()" ANY_DTYPES, join, attempt_clear),
    // No public op gives a handle, by which a job could save the area.
    USER("_StageHandle() -> (handle: resource)" ANY_DTYPES, .compute = publish_area),
    USER("_MapHandle() -> (handle: resource)" ANY_DTYPES, .compute = publish_area),
    {0},
};
