// The stacks in which the gradient of a loop finds the values of each iteration.
#include "base/alloc.h"
#include "kernels/common/arguments.h"
#include "kernels/lists/family.h"
#include "kernels/lists/step_resource.h"
#include "kernels/lists/variants.h"

typedef struct {
  tr_object_t object;
  tr_dtype_t dtype;
  int64_t max_count;  // Negative for no limit.
  tr_mutex_t mutex;   // Guards the rest.
  tr_storage_t tensors;
  int64_t count;
  bool is_closed;
} tensor_stack_t;

static tr_tensor_t *tensors_of(const tensor_stack_t *stack) { return stack->tensors.items; }

static void drop_tensors(tensor_stack_t *stack) {
  while (stack->count) tr_tensor_release(&tensors_of(stack)[--stack->count]);
  tr_storage_deinit(&stack->tensors);
}

static void destroy_stack(tr_object_t *object) {
  drop_tensors((tensor_stack_t *)object);
  tr_free(object);
}

static const tr_class_t stack_class = {"stack", destroy_stack};

static tr_status_t create_maker(const tr_setup_t *setup, void *state) {
  *(tr_dtype_t *)state = tr_attr_dtype(setup->node, "elem_type");
  return TR_OK;
}

// The older op has no limit for an input, and gives a reference.
static tr_status_t make_stack(tr_call_t *call) {
  int64_t max_count = -1;
  if (call->input_count) TR_TRY(tr_read_int(&call->inputs[0], "max_size", &max_count));
  tensor_stack_t *stack = TR_NEW(tensor_stack_t);
  if (!stack) return tr_out_of_memory();
  tr_object_init(&stack->object, &stack_class);
  stack->dtype = *(const tr_dtype_t *)call->state;
  stack->max_count = max_count;
  if (call->input_count) return tr_step_resource_add(call, &stack->object, &call->outputs[0]);
  TR_AUTO_TENSOR handle = {0};
  TR_TRY(tr_step_resource_add(call, &stack->object, &handle));
  return tr_handle_to_reference(&handle, &call->outputs[0]);
}

static tr_status_t check_usable(const tensor_stack_t *stack, tr_dtype_t dtype) {
  TR_REQUIRE(!stack->is_closed, "the stack has been closed");
  TR_REQUIRE(dtype == stack->dtype, "the stack holds %s, not %s", tr_dtype_name(stack->dtype), tr_dtype_name(dtype));
  return TR_OK;
}

static tr_status_t push_locked(tr_call_t *call, tensor_stack_t *stack) {
  TR_TRY(check_usable(stack, call->inputs[1].dtype));
  TR_REQUIRE(stack->max_count < 0 || stack->count < stack->max_count, "the stack overflowed its max_size of %" PRId64,
             stack->max_count);
  TR_TRY(tr_storage_reserve(&stack->tensors, tr_call_memory(call), stack->count + 1, sizeof(tr_tensor_t)));
  tr_tensor_share(&call->inputs[1], &tensors_of(stack)[stack->count++]);
  tr_tensor_move(&call->inputs[1], &call->outputs[0]);
  return TR_OK;
}

static tr_status_t pop_locked(tr_call_t *call, tensor_stack_t *stack) {
  TR_TRY(check_usable(stack, *(const tr_dtype_t *)call->state));
  TR_REQUIRE(stack->count > 0, "cannot pop from an empty stack");
  tr_tensor_move(&tensors_of(stack)[--stack->count], &call->outputs[0]);
  return TR_OK;
}

static tr_status_t close_locked(TR_UNUSED tr_call_t *call, tensor_stack_t *stack) {
  stack->is_closed = true;
  drop_tensors(stack);
  return TR_OK;
}

typedef struct {
  tr_status_t (*run_locked)(tr_call_t *call, tensor_stack_t *stack);
} operation_t;

static tr_status_t use_stack(tr_call_t *call) {
  TR_AUTO_RESOURCE tensor_stack_t *stack = NULL;
  TR_TRY(tr_call_find_step_resource(call, 0, &stack_class, &stack));
  tr_lock(&stack->mutex);
  tr_status_t status = ((const operation_t *)call->def->data)->run_locked(call, stack);
  tr_unlock(&stack->mutex);
  return status;
}

#define MAKER .state_size = sizeof(tr_dtype_t), .create = create_maker, .compute = make_stack
#define USER(run_locked) .data = &(const operation_t){run_locked}, .flags = TR_KERNEL_TRIVIAL, .compute = use_stack
#define PUSH ", elem: T) -> (output: T); T: type; swap_memory: bool = false"
#define POP ") -> (elem: elem_type); elem_type: type"

const tr_kernel_def_t tr_stack_kernels[] = {
    {"stateful Stack() -> (handle: ref string); elem_type: type; stack_name: string = ''", MAKER},
    {"stateful StackV2(max_size: int32) -> (handle: resource); elem_type: type; stack_name: string = ''", MAKER},
    {"StackPush(handle: ref string" PUSH, USER(push_locked)},
    {"stateful StackPushV2(handle: resource" PUSH, USER(push_locked)},
    {"StackPop(handle: ref string" POP, TR_WITH_OUTPUT_DTYPE, USER(pop_locked)},
    {"stateful StackPopV2(handle: resource" POP, TR_WITH_OUTPUT_DTYPE, USER(pop_locked)},
    {"StackClose(handle: ref string) -> ()", USER(close_locked)},
    {"stateful StackCloseV2(handle: resource) -> ()", USER(close_locked)},
    {0},
};
