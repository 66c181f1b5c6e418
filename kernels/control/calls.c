// The ops that call a function at run time. All others are inlined before they get to a task.
#include "base/alloc.h"
#include "executor/function.h"
#include "graph/cluster.h"
#include "kernels/common/arguments.h"
#include "kernels/common/string_output.h"
#include "kernels/control/family.h"

enum { FOR_BOUND_COUNT = 3 };

typedef struct {
  tr_function_call_t function_call;
  tr_call_t *call;
  int64_t index;  // These three are only for For.
  int64_t limit;
  int64_t delta;
} caller_t;

static tr_status_t create_caller(const tr_setup_t *setup, void *state) {
  return tr_setup_function(setup, setup->def->data, state);
}

static caller_t *open_caller(tr_call_t *call, int first_arg) {
  caller_t *caller = call->scratch;
  *caller = (caller_t){.call = call,
                       .function_call = {.function = *(tr_function_t **)call->state,
                                         .context = call->context,
                                         .args = call->inputs + first_arg,
                                         .arg_count = call->input_count - first_arg}};
  return caller;
}

static tr_status_t take_results(const caller_t *caller, tr_tensor_t *results, int32_t count, tr_tensor_t *out_values) {
  TR_REQUIRE(count == caller->call->output_count, "function '%s' returns %d tensors, not %d",
             caller->function_call.function->name, count, caller->call->output_count);
  for (int32_t i = 0; i < count; i++) {
    TR_REQUIRE(!tr_tensor_is_set(&out_values[i]) || results[i].dtype == out_values[i].dtype,
               "result %d of function '%s' is %s, not %s", i, caller->function_call.function->name,
               tr_dtype_name(results[i].dtype), tr_dtype_name(out_values[i].dtype));
    tr_tensor_release(&out_values[i]);
    tr_tensor_move(&results[i], &out_values[i]);
  }
  return TR_OK;
}

static void call_returned(tr_function_call_t *function_call, tr_status_t status, tr_tensor_t *results, int32_t count) {
  caller_t *caller = (caller_t *)function_call;
  caller->call->done(caller->call, status ? status : take_results(caller, results, count, caller->call->outputs));
}

static void call_from(tr_call_t *call, int first_arg) {
  caller_t *caller = open_caller(call, first_arg);
  caller->function_call.done = call_returned;
  tr_function_start(&caller->function_call);
}

static void start_call(tr_call_t *call) { call_from(call, 0); }

static tr_status_t check_target(const tr_call_t *call) {
  tr_str_t name;
  tr_device_spec_t target;
  tr_device_spec_t own;
  TR_TRY(tr_call_string_input(call, 0, "target", &name));
  TR_TRY(tr_device_spec_parse(name.data, &target));
  TR_TRY(tr_device_spec_parse(call->context->device_name, &own));
  if (tr_device_spec_merge(&own, &target)) return TR_OK;
  return tr_error(TR_UNIMPLEMENTED, "the target is '%s', but a RemoteCall can reach only its own device", name.data);
}

static void start_remote_call(tr_call_t *call) {
  tr_status_t status = check_target(call);
  if (status) {
    call->done(call, status);
  } else {
    call_from(call, 1);
  }
}

// The arguments are the index and then the loop's values. Consumes `status`.
static void iterate(caller_t *caller, tr_status_t status) {
  tr_call_t *call = caller->call;
  tr_tensor_t *args = (tr_tensor_t *)caller->function_call.args;
  if (!status && (caller->delta > 0 ? caller->index < caller->limit : caller->index > caller->limit)) {
    args[0] = tr_tensor_scalar(TR_INT32, &(int32_t){(int32_t)caller->index});
    caller->index += caller->delta;
    tr_function_start(&caller->function_call);
    return;
  }
  for (int32_t i = 0; i < call->output_count; i++) tr_tensor_move(&args[1 + i], &call->outputs[i]);
  tr_free(args);
  call->done(call, status);
}

static void body_returned(tr_function_call_t *function_call, tr_status_t status, tr_tensor_t *results, int32_t count) {
  caller_t *caller = (caller_t *)function_call;
  iterate(caller, status ? status : take_results(caller, results, count, (tr_tensor_t *)function_call->args + 1));
}

static tr_status_t prepare_for(caller_t *caller) {
  tr_call_t *call = caller->call;
  TR_TRY(tr_read_int(&call->inputs[0], "start", &caller->index));
  TR_TRY(tr_read_int(&call->inputs[1], "limit", &caller->limit));
  TR_TRY(tr_read_int(&call->inputs[2], "delta", &caller->delta));
  TR_REQUIRE(caller->index == caller->limit || (caller->index < caller->limit ? caller->delta > 0 : caller->delta < 0),
             "steps of %" PRId64 " do not lead from %" PRId64 " to %" PRId64, caller->delta, caller->index,
             caller->limit);
  tr_tensor_t *args = tr_alloc_array((size_t)call->output_count + 1, sizeof *args);
  if (!args) return tr_out_of_memory();
  for (int32_t i = 0; i < call->output_count; i++) tr_tensor_move(&call->inputs[FOR_BOUND_COUNT + i], &args[1 + i]);
  caller->function_call.args = args;
  caller->function_call.done = body_returned;
  return TR_OK;
}

static void start_for(tr_call_t *call) {
  caller_t *caller = open_caller(call, FOR_BOUND_COUNT - 1);
  tr_status_t status = prepare_for(caller);
  if (status) {
    call->done(call, status);
  } else {
    iterate(caller, TR_OK);
  }
}

#define CALLER .state_size = sizeof(tr_function_t *), .create = create_caller, .scratch_size = sizeof(caller_t)

const tr_kernel_def_t tr_call_kernels[] = {
    {"stateful _Call(args: Tin) -> (output: Tout); Tin: list(type); Tout: list(type); f: func", .data = "f", CALLER,
     .start = start_call},
    {"stateful RemoteCall(target: string, args: Tin) -> (output: Tout); Tin: list(type) >= 1; Tout: list(type) >= 1"
     "; f: func",
     .data = "f", CALLER, .start = start_remote_call},
    {"For(start: int32, limit: int32, delta: int32, input: T) -> (output: T); T: list(type); body: func",
     .data = "body", CALLER, .start = start_for},
    {0},
};
