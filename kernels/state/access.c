// The ops that read and assign whole variables.
#include "device/deferred.h"
#include "graph/passes/checkpoints.h"
#include "kernels/common/arguments.h"
#include "kernels/common/named_resource.h"
#include "kernels/common/updates.h"
#include "kernels/math/elementwise.h"
#include "kernels/state/family.h"

static tr_status_t create_typed(const tr_setup_t *setup, void *state) {
  *(tr_dtype_t *)state = tr_type_dtype(setup->node->output_types[0]);
  return TR_OK;
}

static tr_status_t read_variable(tr_call_t *call) {
  TR_AUTO_RESOURCE tr_object_t *variable = NULL;
  TR_TRY(tr_resources_try_find(call->context->resources, &call->inputs[0], &tr_variable_class, &variable));
  if (!variable) {
    return tr_error(TR_FAILED_PRECONDITION, "Could not find variable %s: it is uninitialized, or has been deleted",
                    tr_handle_name(&call->inputs[0]));
  }
  return tr_call_read_variable(call, (tr_variable_t *)variable, *(const tr_dtype_t *)call->state, &call->outputs[0]);
}

static tr_status_t variable_shape(tr_call_t *call) {
  TR_AUTO_RESOURCE tr_variable_t *variable = NULL;
  TR_TRY(tr_call_find_variable(call, 0, &variable));
  tr_dims_t shape;
  tr_variable_describe(variable, &shape.rank, shape.dims);
  tr_dtype_t dtype = *(const tr_dtype_t *)call->state;
  TR_TRY(tr_call_output(call, 0, dtype, TR_SHAPE(shape.rank)));
  for (int i = 0; i < shape.rank; i++) {
    if (dtype == TR_INT64) {
      ((int64_t *)tr_tensor_data(&call->outputs[0]))[i] = shape.dims[i];
    } else {
      TR_REQUIRE(shape.dims[i] <= INT32_MAX, "dimension %d of variable %s does not fit an int32", i, variable->name);
      ((int32_t *)tr_tensor_data(&call->outputs[0]))[i] = (int32_t)shape.dims[i];
    }
  }
  return TR_OK;
}

static tr_status_t is_initialized(tr_call_t *call) {
  TR_AUTO_RESOURCE tr_variable_t *variable = NULL;
  tr_status_free(tr_call_find_variable(call, 0, &variable));
  bool answer = variable && tr_variable_is_initialized(variable);
  call->outputs[0] = tr_tensor_scalar(TR_BOOL, &answer);
  return TR_OK;
}

// Reads never copy here, so there is nothing to turn off.
static tr_status_t disable_copy_on_read(tr_call_t *call) {
  TR_AUTO_RESOURCE tr_object_t *variable = NULL;
  TR_TRY(tr_resources_try_find(call->context->resources, &call->inputs[0], &tr_variable_class, &variable));
  if (variable) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION, "Could not find variable %s", tr_handle_name(&call->inputs[0]));
}

static tr_status_t select_reference(tr_call_t *call) {
  int64_t index;
  TR_TRY(tr_read_int(&call->inputs[0], "index", &index));
  TR_REQUIRE(index >= 0 && index < call->input_count - 1, "index is %" PRId64 ", which is not in [0, %d)", index,
             call->input_count - 1);
  tr_tensor_move(&call->inputs[1 + index], &call->outputs[0]);
  return TR_OK;
}

// A kernel's writes are complete when it ends, so the edges into this node have already done the waiting.
static tr_status_t sync_device(TR_UNUSED tr_call_t *call) { return TR_OK; }

typedef struct {
  bool keeps_shape;
  bool only_checks;
} assignment_t;

static tr_status_t create_assign(const tr_setup_t *setup, void *state) {
  *(assignment_t *)state = (assignment_t){tr_attr_bool(setup->node, "validate_shape"),
                                          tr_node_attr(setup->node, TR_ONLY_CHECKS_ATTR) != NULL};
  return TR_OK;
}

static tr_status_t check_assignment_locked(const tr_variable_t *variable, const tr_tensor_t *value, bool keeps_shape) {
  bool is_set = tr_tensor_is_set(&variable->value);
  tr_dtype_t dtype = is_set ? variable->value.dtype : variable->declared_dtype;
  TR_REQUIRE(!dtype || dtype == value->dtype, "variable %s holds %s, not %s", variable->name, tr_dtype_name(dtype),
             tr_dtype_name(value->dtype));
  const tr_tensor_t *declared = &variable->declared_shape;
  if (!keeps_shape || !(is_set || tr_tensor_is_set(declared))) return TR_OK;
  tr_shape_t shape =
      is_set ? tr_tensor_shape(&variable->value) : (tr_shape_t){(int)declared->count, tr_tensor_data(declared)};
  TR_REQUIRE(tr_shape_equal(shape, tr_tensor_shape(value)), "variable %s has shape %s, but the value has shape %s",
             variable->name, TR_SHAPE_TEXT(shape), TR_TENSOR_SHAPE_TEXT(value));
  return TR_OK;
}

// The values have been verified before, and a cancel does not interrupt this. If the read fails halfway all the same,
// no value is better than a mix of two.
static tr_status_t overwrite(tr_call_t *call, tr_locks_t *locks, tr_variable_t *variable, tr_deferred_t *deferred) {
  TR_TRY(tr_call_make_writable(call, locks, variable));
  tr_deferred_read_t read = {.target = &variable->value};
  tr_status_t status = deferred->read(deferred, &read);
  if (!status || !read.has_written) return status;
  TR_AUTO_TENSOR mix = {0};
  tr_variable_exchange(variable, &mix);
  return tr_status_append(status, "; variable %s was partly restored, and is uninitialized now", variable->name);
}

// Reads the value straight into the variable's buffer, unless that has another shape or a reader shares it.
static tr_status_t assign_deferred(tr_call_t *call, tr_variable_t *variable, tr_deferred_t *deferred) {
  const tr_tensor_t *input = &call->inputs[1];
  TR_AUTO_TENSOR value = {0};
  tr_group_lock_t *wanted[] = {&variable->lock, deferred->turn};  // It must outlive `locks`.
  TR_AUTO_LOCKS locks = {0};
  tr_locks_init(&locks, wanted, deferred->turn ? 2 : 1);
  TR_TRY(tr_call_lock_to_block(call, &locks));
  TR_TRY(check_assignment_locked(variable, input, ((const assignment_t *)call->state)->keeps_shape));
  if (!tr_tensor_is_set(&variable->value) ||
      !tr_shape_equal(tr_tensor_shape(&variable->value), tr_tensor_shape(input))) {
    TR_TRY(tr_tensor_create(tr_call_memory(call), input->dtype, tr_tensor_shape(input), &value));
  } else if (tr_tensor_is_writable(&variable->value)) {
    return overwrite(call, &locks, variable, deferred);
  } else {
    TR_TRY(tr_call_wait_for_room(call, &locks, tr_variable_create_buffer(variable, tr_call_memory(call), &value)));
    TR_TRY(tr_tensor_reshape(&value, tr_tensor_shape(input)));
  }
  TR_TRY(deferred->read(deferred, &(tr_deferred_read_t){.target = &value, .cancel = call->context->cancel}));
  tr_variable_exchange(variable, &value);
  return TR_OK;
}

static tr_status_t assign_to(tr_call_t *call, tr_variable_t *variable) {
  const assignment_t *assignment = call->state;
  tr_tensor_t *input = &call->inputs[1];
  if (TR_UNLIKELY(tr_deferred_of(input)) && !assignment->only_checks && !tr_deferred_try_resolve(input))
    return assign_deferred(call, variable, tr_deferred_of(input));
  TR_AUTO_TENSOR value = {0};  // It ends up with the former value, which is released after the lock.
  TR_AUTO_LOCKS locks = {0};
  TR_TRY(tr_call_lock_one(call, &variable->lock, TR_EXCLUSIVE, &locks));
  TR_TRY(check_assignment_locked(variable, input, assignment->keeps_shape));
  if (assignment->only_checks) return TR_OK;
  if (variable->overlay) TR_TRY(tr_call_expect(call, &locks, tr_variable_make_writable_nanos(variable)));
  tr_tensor_move(input, &value);
  tr_variable_exchange(variable, &value);
  return TR_OK;
}

static tr_status_t assign_reference(tr_call_t *call) {
  TR_TRY(assign_to(call, tr_referenced_variable(&call->inputs[0])));
  tr_call_forward_reference(call);
  return TR_OK;
}

static tr_status_t assign_resource(tr_call_t *call) {
  tr_resources_t *resources = call->context->resources;
  TR_AUTO_RESOURCE tr_object_t *variable = NULL;
  TR_TRY(tr_resources_try_find(resources, &call->inputs[0], &tr_variable_class, &variable));
  if (!variable) {
    if (((const assignment_t *)call->state)->only_checks) return TR_OK;
    tr_variable_t *fresh = tr_variable_create(tr_handle_name(&call->inputs[0]));
    if (!fresh) return tr_out_of_memory();
    TR_TRY(tr_resources_install(resources, &call->inputs[0], &fresh->object, &variable));
  }
  return assign_to(call, (tr_variable_t *)variable);
}

static tr_status_t create_update(const tr_setup_t *setup, void *state) {
  return tr_elementwise_init(state, setup->device->isa, setup->def->data, tr_type_dtype(setup->node->input_types[1]));
}

static void combine(const void *context, char *const *slots, int64_t first, int64_t count) {
  const tr_call_t *call = context;
  tr_elementwise_apply(call->state, slots[0], slots[0], tr_tensor_element(&call->inputs[1], first), count);
}

static tr_status_t update(tr_call_t *call) {
  const tr_elementwise_t *op = call->state;
  const tr_tensor_t *operand = &call->inputs[1];
  TR_AUTO_UNLOCK locked = {0};
  TR_TRY(tr_variables_lock_to_update(call, 1, operand->dtype, operand->count, 0, &locked));
  TR_TRY(tr_check_shape(operand, "the update", tr_tensor_shape(tr_locked_value(&locked, 0))));
  TR_TRY(tr_update_elements(call, &locked, op->loop.nanos, combine, call));
  tr_call_forward_reference(call);
  return TR_OK;
}

typedef struct {
  tr_dtype_t dtype;
  int64_t limit;
} counter_t;

static tr_status_t create_counter(const tr_setup_t *setup, void *state) {
  counter_t *counter = state;
  *counter = (counter_t){tr_attr_dtype(setup->node, "T"), tr_attr_int(setup->node, "limit")};
  TR_REQUIRE(counter->dtype == TR_INT64 || counter->limit == (int32_t)counter->limit,
             "the limit does not fit an int32");
  return TR_OK;
}

static tr_status_t count_up_to(tr_call_t *call) {
  const counter_t *counter = call->state;
  TR_AUTO_UNLOCK locked = {0};
  TR_TRY(tr_variable_lock_to_write(call, counter->dtype, &locked));
  tr_tensor_t *value = tr_locked_value(&locked, 0);
  TR_TRY(tr_check_rank(value, "the counter", 0));
  int64_t count = tr_tensor_int(value, 0);
  if (count >= counter->limit) return tr_error(TR_OUT_OF_RANGE, "Reached limit of %" PRId64, counter->limit);
  call->outputs[0] = counter->dtype == TR_INT64 ? tr_tensor_scalar(TR_INT64, &(int64_t){count + 1})
                                                : tr_tensor_scalar(TR_INT32, &(int32_t){(int32_t)count + 1});
  tr_variable_exchange(locked.variables[0], &call->outputs[0]);
  return TR_OK;
}

#define TYPED .state_size = sizeof(tr_dtype_t), .create = create_typed
#define ASSIGNMENT .state_size = sizeof(assignment_t), .create = create_assign
#define COUNTER .state_size = sizeof(counter_t), .create = create_counter, .compute = count_up_to
#define UPDATE(op) .data = (op), .state_size = sizeof(tr_elementwise_t), .create = create_update, .compute = update
#define REFERENCE_UPDATE "(ref: ref T, value: T) -> (output_ref: ref T); T: {numbers}; use_locking: bool = false"
#define RESOURCE_UPDATE "(resource: resource, value: dtype) -> (); dtype: {numbers}"

const tr_kernel_def_t tr_access_kernels[] = {
    {"stateful ReadVariableOp(resource: resource) -> (value: dtype); dtype: type", TYPED, .flags = TR_KERNEL_TRIVIAL,
     .compute = read_variable},
    {"stateful VariableShape(input: resource) -> (output: out_type); out_type: {int32, int64} = int32", TYPED,
     .compute = variable_shape},
    {"stateful VarIsInitializedOp(resource: resource) -> (is_initialized: bool)", .compute = is_initialized},
    {"IsVariableInitialized(ref: ref dtype) -> (is_initialized: bool); dtype: type",
     .flags = TR_KERNEL_ALLOWS_UNINITIALIZED, .compute = is_initialized},
    {"stateful DisableCopyOnRead(resource: resource) -> ()", .compute = disable_copy_on_read},
    {"RefSelect(index: int32, inputs: ref N*T) -> (output: ref T); T: type; N: int >= 1", .flags = TR_KERNEL_TRIVIAL,
     .compute = select_reference},
    {"stateful SyncDevice() -> ()", .compute = sync_device},
    {"Assign(ref: ref T, value: T) -> (output_ref: ref T); T: type; validate_shape: bool = true; "
     "use_locking: bool = true",
     ASSIGNMENT, .flags = TR_KERNEL_ALLOWS_UNINITIALIZED | TR_KERNEL_TRIVIAL, .compute = assign_reference},
    {"stateful AssignVariableOp(resource: resource, value: dtype) -> (); dtype: type; validate_shape: bool = false",
     ASSIGNMENT, .flags = TR_KERNEL_TRIVIAL, .compute = assign_resource},
    {"AssignAdd" REFERENCE_UPDATE, UPDATE("AddV2")},
    {"AssignSub" REFERENCE_UPDATE, UPDATE("Sub")},
    {"stateful AssignAddVariableOp" RESOURCE_UPDATE, UPDATE("AddV2")},
    {"stateful AssignSubVariableOp" RESOURCE_UPDATE, UPDATE("Sub")},
    {"CountUpTo(ref: ref T) -> (output: T); limit: int; T: {int32, int64}", COUNTER},
    {"stateful ResourceCountUpTo(resource: resource) -> (output: T); limit: int; T: {int32, int64}", COUNTER},
    {0},
};
