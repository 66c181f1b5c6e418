// EagerService by its messages, on a ps and a worker in this process. Each test ends with nothing allocated.
#include <stdio.h>

#include "base/clock.h"
#include "proto/eager.pb-c.h"
#include "proto/text_format.h"
#include "rpc/grpc/channel.h"
#include "server/server.h"
#include "services/eager/paths.h"
#include "tensor/proto.h"
#include "tests/support/support.h"

enum { PS, WORKER, TASK_COUNT };

#define PS_DEVICE "'/job:ps/replica:0/task:0/device:CPU:0'"
#define TYPE(name, dtype) " attrs {key: '" name "' value {type: " dtype "}}"
#define INT32S TYPE("T", "DT_INT32")
#define NUMBER(value) "{dtype: DT_INT32 int_val: " #value "}"
#define INLINE(value) " op_inputs {tensor " NUMBER(value) "}"
#define HANDLE(id) " op_inputs {remote_handle {op_id: " #id "}}"
#define ON_PS(id, dtype) " op_inputs {remote_handle {op_id: " #id " dtype: " dtype " device: " PS_DEVICE "}}"
#define OPERATION(id, name, rest) " queue {operation {id: " #id " name: '" name "'" rest "}}"
#define CALL(id, name, rest) OPERATION(id, name, " is_function: true" rest)
#define SEND(id, value) " queue {send_tensor {op_id: " #id " tensors " NUMBER(value) "}}"
#define DECREF(id) " queue {handle_to_decref {op_id: " #id "}}"
#define READ(id) OPERATION(-1, "Identity", INT32S HANDLE(id))
#define FAILING_ASSERT    \
  OPERATION(90, "Assert", \
            " attrs {key: 'T' value {list {type: DT_INT32}}} op_inputs {tensor {dtype: DT_BOOL}}" INLINE(4321))

// z = x OP y, on the device.
#define BINARY_FUNCTION(op, device)                                                                            \
  " queue {register_function {function_def {signature {name: 'f' input_arg {name: 'x' type: DT_INT32}"         \
  " input_arg {name: 'y' type: DT_INT32} output_arg {name: 'z' type: DT_INT32}} ret {key: 'z' value: 'n:z:0'}" \
  " node_def {name: 'n' op: '" op "' input: 'x' input: 'y' device: " device                                    \
  " attr {key: 'T' value {type: DT_INT32}}}}}}"

typedef struct {
  tr_server_t *servers[TASK_COUNT];
  tr_channel_t *channels[TASK_COUNT];
  char addresses[TASK_COUNT][32];
  tr_arena_t arena;
  void *response;
} fixture_t;

static fixture_t f;

typedef struct {
  const char *path;
  const ProtobufCMessageDescriptor *request;
  const ProtobufCMessageDescriptor *response;
} method_t;

#define METHOD(name, type)                                                                             \
  static const method_t type = {TR_EAGER_PATH(name), &tensorflow__eager__##type##_request__descriptor, \
                                &tensorflow__eager__##type##_response__descriptor}
METHOD("CreateContext", create_context);
METHOD("UpdateContext", update_context);
METHOD("CloseContext", close_context);
METHOD("KeepAlive", keep_alive);
METHOD("Enqueue", enqueue);
METHOD("WaitQueueDone", wait_queue_done);
METHOD("RunComponentFunction", run_component_function);

static void *parse(const method_t *method, const char *fields) {
  void *request;
  assert_ok(tr_message_parse_text(method->request, tr_str(tr_arena_printf(&f.arena, "context_id: 7 %s", fields)),
                                  &f.arena, &request));
  return request;
}

static tr_status_t call(int task, const method_t *method, const char *fields) {
  return tr_channel_call(f.channels[task], method->path, parse(method, fields), tr_deadline_after(60, TR_SECOND),
                         method->response, &f.arena, &f.response);
}

static const char *with_cluster(int task, const char *fields) {
  return tr_arena_printf(&f.arena,
                         "server_def {job_name: '%s' cluster {job {name: 'ps' tasks {value: '%s'}}"
                         " job {name: 'worker' tasks {value: '%s'}}}} %s",
                         task == PS ? "ps" : "worker", f.addresses[PS], f.addresses[WORKER], fields);
}

static void create(int task, const char *fields) { assert_ok(call(task, &create_context, with_cluster(task, fields))); }

static const Tensorflow__Eager__QueueResponse *last_answer(void) {
  const Tensorflow__Eager__EnqueueResponse *response = f.response;
  return response->queue_response[response->n_queue_response - 1];
}

// The last item returns one number.
static int64_t evaluate(int task, const char *items) {
  assert_ok(call(task, &enqueue, items));
  TR_AUTO_TENSOR value = {0};
  assert_int_equal(last_answer()->n_tensor, 1);
  assert_ok(tr_tensor_from_proto(NULL, last_answer()->tensor[0], &value));
  return tr_tensor_int(&value, 0);
}

static int start(void **state) {
  test_track_allocations(state);
  f = (fixture_t){0};
  for (int task = 0; task < TASK_COUNT; task++) {
    assert_ok(
        tr_server_create(&(tr_server_options_t){.listen = "127.0.0.1:0", .limits.max_sessions = 3}, &f.servers[task]));
    snprintf(f.addresses[task], sizeof f.addresses[task], "127.0.0.1:%d", tr_server_port(f.servers[task]));
  }
  const char *spec = tr_arena_printf(&f.arena, "ps=%s;worker=%s", f.addresses[PS], f.addresses[WORKER]);
  for (int task = 0; task < TASK_COUNT; task++) {
    assert_ok(tr_server_start(f.servers[task], spec, task == PS ? "ps:0" : "worker:0"));
    assert_ok(tr_channel_create(f.addresses[task], &f.channels[task]));
    create(task, "");
  }
  return 0;
}

static int stop(void **state) {
  for (int task = 0; task < TASK_COUNT; task++) {
    tr_channel_destroy(f.channels[task]);
    tr_server_destroy(f.servers[task]);
  }
  tr_arena_deinit(&f.arena);
  return test_check_for_leaks(state);
}

static void outputs_are_kept_until_they_are_released(TR_UNUSED void **state) {
  assert_ok(
      call(PS, &enqueue, SEND(1, 3) OPERATION(2, "Range", TYPE("Tidx", "DT_INT32") HANDLE(1) INLINE(8) INLINE(1))));
  assert_int_equal(last_answer()->shape[0]->dim[0]->size, 5);
  assert_int_equal(evaluate(PS, DECREF(1) READ(2)), 3);
  assert_fails(call(PS, &enqueue, READ(1)), TR_INVALID_ARGUMENT, "Unable to find the relevant tensor remote_handle");
  assert_fails(call(PS, &enqueue, DECREF(1)), TR_INVALID_ARGUMENT, "Op ID: 1,");
}

static void bad_operations_are_named_and_end_only_their_request(TR_UNUSED void **state) {
  static const struct {
    const char *items;
    tr_code_t code;
    const char *text;
  } cases[] = {
      {OPERATION(1, "Frobnicate", ""), TR_NOT_FOUND, "Op type not registered 'Frobnicate'"},
      {CALL(1, "g", ""), TR_NOT_FOUND,
       "is neither a type of a primitive operation nor a name of a function registered"},
      {OPERATION(1, "Neg", INLINE(1)), TR_INVALID_ARGUMENT, "attr 'T' is missing"},
      {OPERATION(1, "Neg", INT32S), TR_INVALID_ARGUMENT, "takes 1 inputs, not 0"},
      {OPERATION(1, "Neg", TYPE("T", "DT_FLOAT") INLINE(1)), TR_INVALID_ARGUMENT, "must be float, not int32"},
      {OPERATION(1, "Neg", INT32S " op_inputs {}"), TR_INVALID_ARGUMENT, "input 0 of 'Neg'"},
      {OPERATION(1, "Neg", INT32S INLINE(1) " device: '/job:ps'"), TR_INVALID_ARGUMENT, "unknown device '/job:ps'"},
      {OPERATION(1, "Neg", INT32S " op_inputs {remote_handle {device: '/job:x'}}"), TR_INVALID_ARGUMENT,
       "unknown device"},
      {OPERATION(1, "Neg", INT32S ON_PS(5, "DT_INVALID")), TR_INVALID_ARGUMENT, "invalid dtype"},
      {OPERATION(1, "Neg", INT32S ON_PS(5, "DT_INT32")), TR_INVALID_ARGUMENT, "from remote target /job:ps"},
      {OPERATION(1, "Switch", INT32S INLINE(1) " op_inputs {tensor {dtype: DT_BOOL}}"), TR_INVALID_ARGUMENT,
       "no value"},
      {OPERATION(1, "_Send", INT32S INLINE(1)), TR_INVALID_ARGUMENT, "'tensor_name' is missing"},
      {OPERATION(1, "_Arg", INT32S " attrs {key: 'index' value {i: 9}}"), TR_INVALID_ARGUMENT, "_Arg"},
      {FAILING_ASSERT, TR_INVALID_ARGUMENT, "4321"},
      {"queue {register_function {}}", TR_INVALID_ARGUMENT, "no name"},
      {"queue {send_packed_handle {}}", TR_INVALID_ARGUMENT, "at least one member"},
      {"queue {}", TR_UNIMPLEMENTED, "does not know"},
  };
  for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
    assert_fails(call(WORKER, &enqueue, tr_arena_printf(&f.arena, "%s" SEND(3, 3), cases[i].items)), cases[i].code,
                 cases[i].text);
    assert_fails(call(WORKER, &enqueue, READ(3)), TR_INVALID_ARGUMENT, "Op ID: 3,");
  }
  assert_fails(call(WORKER, &run_component_function, ""), TR_INVALID_ARGUMENT, "no operation");
  assert_fails(call(WORKER, &create_context, ""), TR_INVALID_ARGUMENT, "no cluster");
}

static void a_name_has_one_definition_until_it_is_removed(TR_UNUSED void **state) {
#define CALL_F CALL(-1, "f", INLINE(7) INLINE(2))
#define REMOVE_F " queue {remove_function {function_name: 'f'}}"
  assert_int_equal(evaluate(WORKER, BINARY_FUNCTION("Sub", "''") BINARY_FUNCTION("Sub", "''") CALL_F), 5);
  assert_fails(call(WORKER, &enqueue, BINARY_FUNCTION("Mul", "''")), TR_INVALID_ARGUMENT, "another definition");
  assert_int_equal(evaluate(WORKER, REMOVE_F BINARY_FUNCTION("Mul", PS_DEVICE) CALL_F), 14);
  assert_fails(call(WORKER, &enqueue, REMOVE_F REMOVE_F), TR_INVALID_ARGUMENT, "not registered");
  assert_fails(call(WORKER, &enqueue, CALL_F), TR_NOT_FOUND, "'f'");
}

static void a_function_reads_and_keeps_handles_on_another_task(TR_UNUSED void **state) {
  assert_ok(call(PS, &enqueue, SEND(1, 40) SEND(2, 50)));
  assert_ok(call(WORKER, &enqueue, BINARY_FUNCTION("Sub", PS_DEVICE) CALL(3, "f", ON_PS(1, "DT_INT32") INLINE(1))));
  assert_string_equal(last_answer()->device[0], "/job:ps/replica:0/task:0/device:CPU:0");
  assert_int_equal(evaluate(PS, READ(3)), 39);
  assert_int_equal(evaluate(WORKER, CALL(-1, "f", ON_PS(2, "DT_INT32") ON_PS(3, "DT_INT32"))), 11);

  assert_ok(call(PS, &close_context, ""));
  for (int i = 0; i < 2; i++) {  // While running, and then while registering again.
    assert_fails(call(WORKER, &enqueue, CALL(4, "f", ON_PS(1, "DT_INT32") INLINE(1))), TR_ABORTED,
                 "GRPC error information from remote target /job:ps");
  }
  create(PS, "");
  assert_ok(call(PS, &enqueue, SEND(1, 60)));
  assert_ok(call(WORKER, &enqueue, CALL(5, "f", ON_PS(1, "DT_INT32") INLINE(1))));
  assert_int_equal(evaluate(PS, READ(5)), 59);
}

// Calls z = x + StringToNumber(text) on the worker, with x on the ps. The error quotes `text`, which is no number.
static tr_status_t fail_to_parse(const char *device, const char *text) {
  assert_ok(call(PS, &enqueue, SEND(1, 40)));
  return call(WORKER, &enqueue,
              tr_arena_printf(
                  &f.arena,
                  " queue {register_function {function_def {signature {name: 'f' input_arg {name: 'x' type: DT_INT32}"
                  " input_arg {name: 'text' type: DT_STRING} output_arg {name: 'z' type: DT_INT32}}"
                  " node_def {name: 'parse' op: 'StringToNumber' input: 'text' device: '%s'"
                  " attr {key: 'out_type' value {type: DT_INT32}}}"
                  " node_def {name: 'add' op: 'AddV2' input: 'x' input: 'parse:output:0' attr {key: 'T' value {type: "
                  "DT_INT32}}}"
                  " ret {key: 'z' value: 'add:z:0'}}}}" CALL(
                      2, "f", ON_PS(1, "DT_INT32") " op_inputs {tensor {dtype: DT_STRING string_val: '%s'}}"),
                  device, text));
}

static bool mentions(tr_status_t status, const char *text) { return strstr(tr_status_message(status), text) != NULL; }

static void a_failure_of_this_task_does_not_blame_a_task_that_it_mentions(TR_UNUSED void **state) {
  tr_status_t status = fail_to_parse("/job:worker", "/job:ps/replica:0/task:0");
  assert_false(mentions(status, "remote target"));
  assert_fails(status, TR_INVALID_ARGUMENT, "/job:ps/replica:0/task:0");
}

static void a_failure_of_another_task_names_it_whatever_the_message_says(TR_UNUSED void **state) {
  tr_status_t status = fail_to_parse("/job:ps", "GRPC error information about /job:worker/replica:0/task:0");
  assert_true(mentions(status, "GRPC error information about"));
  assert_fails(status, TR_INVALID_ARGUMENT, "GRPC error information from remote target /job:ps/replica:0/task:0");
}

// The context calls the server that was started as the worker "ps", and the other way round.
static void a_task_is_blamed_under_its_name_in_the_context(TR_UNUSED void **state) {
  for (int task = 0; task < TASK_COUNT; task++) {
    assert_ok(call(task, &create_context,
                   tr_arena_printf(&f.arena,
                                   "server_def {job_name: '%s' cluster {job {name: 'ps' tasks {value: '%s'}}"
                                   " job {name: 'worker' tasks {value: '%s'}}}}",
                                   task == PS ? "worker" : "ps", f.addresses[WORKER], f.addresses[PS])));
  }
  assert_ok(call(WORKER, &close_context, ""));
  assert_fails(call(PS, &enqueue, BINARY_FUNCTION("Sub", PS_DEVICE) CALL(3, "f", INLINE(2) INLINE(1))), TR_ABORTED,
               "GRPC error information from remote target /job:ps");
}

static void only_the_failure_of_a_node_names_its_function(TR_UNUSED void **state) {
  assert_fails(fail_to_parse("/job:ps", "seven"), TR_INVALID_ARGUMENT, "{{function_node f}} ");
  tr_status_t status = call(WORKER, &enqueue, CALL(3, "f", " op_inputs {remote_handle {device: '{{node n}}'}}"));
  assert_false(mentions(status, "function_node"));
  assert_fails(status, TR_INVALID_ARGUMENT, "unknown device '{{node n}}'");
}

static void a_component_keeps_its_results_under_the_numbers_given(TR_UNUSED void **state) {
#define COMPONENT "operation {id: 4 name: 'f'" INLINE(9) INLINE(4) "}"
  assert_ok(call(PS, &enqueue, BINARY_FUNCTION("Sub", PS_DEVICE)));
  assert_fails(call(PS, &run_component_function, COMPONENT), TR_INVALID_ARGUMENT, "has 1 outputs, not 0");
  assert_ok(call(PS, &run_component_function, COMPONENT " output_num: 6"));
  assert_int_equal(
      evaluate(PS, OPERATION(-1, "Identity", INT32S " op_inputs {remote_handle {op_id: 4 output_num: 6}}")), 5);
}

static void an_asynchronous_error_is_kept_until_it_is_waited_for(TR_UNUSED void **state) {
  create(PS, "async: true");
  assert_ok(call(PS, &enqueue, SEND(1, 8) FAILING_ASSERT));
  assert_fails(call(PS, &enqueue, READ(1)), TR_INVALID_ARGUMENT, "4321");
  assert_fails(call(PS, &wait_queue_done, ""), TR_INVALID_ARGUMENT, "4321");
  assert_ok(call(PS, &wait_queue_done, ""));
  assert_int_equal(evaluate(PS, READ(1)), 8);
}

static tr_status_t count_answer(void *count, TR_UNUSED void *response) {
  ++*(int *)count;
  return TR_OK;
}

static void a_stream_that_ends_tells_of_the_error_that_it_has_kept(TR_UNUSED void **state) {
  int count = 0;
  assert_fails(tr_channel_stream(f.channels[PS], TR_EAGER_PATH("StreamingEnqueue"), parse(&enqueue, FAILING_ASSERT),
                                 tr_deadline_after(60, TR_SECOND), enqueue.response, count_answer, &count),
               TR_INVALID_ARGUMENT, "4321");
  assert_int_equal(count, 1);
}

static uint64_t view_of(int task) {
  assert_ok(call(task, &keep_alive, ""));
  return ((Tensorflow__Eager__KeepAliveResponse *)f.response)->context_view_id;
}

static void views_go_up_by_one_and_keep_what_the_context_has(TR_UNUSED void **state) {
  assert_ok(call(PS, &enqueue, SEND(1, 40)));
  assert_int_equal(
      evaluate(WORKER, SEND(1, 2) BINARY_FUNCTION("Sub", "''") CALL(-1, "f", ON_PS(1, "DT_INT32") HANDLE(1))), 38);
  assert_fails(call(WORKER, &update_context, "context_view_id: 2"), TR_INVALID_ARGUMENT, "cannot go on to view 2");
  assert_ok(call(WORKER, &update_context, "context_view_id: 1"));
#define DEVICES " cluster_device_attributes {name: " PS_DEVICE "}"
  assert_fails(call(WORKER, &update_context, with_cluster(PS, "context_view_id: 2" DEVICES)), TR_INVALID_ARGUMENT,
               "another name");
  const char *grown =
      "context_view_id: 2 server_def {job_name: 'worker' cluster {job {name: 'a' tasks {value: '127.0.0.1:1'}}"
      " job {name: 'ps' tasks {value: '%s'}} job {name: 'worker' tasks {value: '%s'}}}}" DEVICES;
  assert_ok(call(WORKER, &update_context, tr_arena_printf(&f.arena, grown, f.addresses[PS], f.addresses[WORKER])));
  assert_int_equal(evaluate(WORKER, CALL(-1, "f", ON_PS(1, "DT_INT32") HANDLE(1))), 38);

  assert_ok(call(WORKER, &close_context, "context_view_id: 1"));
  assert_fails(call(WORKER, &create_context, with_cluster(WORKER, "")), TR_INVALID_ARGUMENT, "later view 2");
  assert_int_equal(view_of(WORKER), 2);
  assert_ok(call(WORKER, &close_context, "context_view_id: 2"));
  assert_fails(call(WORKER, &keep_alive, ""), TR_ABORTED, "has no eager context 7");
  assert_ok(call(WORKER, &close_context, ""));
}

static tr_status_t create_other(uint64_t id, const char *fields) {
  Tensorflow__Eager__CreateContextRequest *request = parse(&create_context, with_cluster(PS, fields));
  request->context_id = id;
  return tr_channel_call(f.channels[PS], create_context.path, request, TR_NEVER, create_context.response, &f.arena,
                         &f.response);
}

static void contexts_have_a_limit_and_can_be_cleared(TR_UNUSED void **state) {
  assert_ok(create_other(8, ""));
  assert_ok(create_other(9, ""));
  assert_fails(create_other(10, ""), TR_RESOURCE_EXHAUSTED, "--max-sessions");
  assert_ok(create_other(10, "clear_existing_contexts: true"));
  assert_fails(call(PS, &keep_alive, ""), TR_ABORTED, "has no eager context 7");
}

static void expiry_ends_an_op_that_waits(TR_UNUSED void **state) {
#define COMPONENT_TYPES " attrs {key: 'component_types' value {list {type: DT_INT32}}}"
  create(PS, "keep_alive_secs: 2");
  assert_fails(
      call(PS, &enqueue,
           OPERATION(1, "FIFOQueueV2", COMPONENT_TYPES) OPERATION(2, "QueueDequeueV2", COMPONENT_TYPES HANDLE(1))),
      TR_ABORTED, "expired");
}

static void the_cache_makes_room_for_new_ops(TR_UNUSED void **state) {
  for (int i = 0; i < 45; i++) {
    TR_AUTO_BUF items = {0};
    for (int j = 0; j < 100; j++) {
      tr_buf_printf(&items,
                    OPERATION(-1, "Const",
                              TYPE("dtype", "DT_INT32") " attrs {key: 'value' value {tensor "
                                                        "{dtype: DT_INT32 int_val: %d}"
                                                        "}}"),
                    100 * i + j);
    }
    assert_int_equal(evaluate(PS, items.data), 100 * i + 99);
  }
}

int main(void) {
#define with_tasks(test) cmocka_unit_test_setup_teardown(test, start, stop)
  const struct CMUnitTest tests[] = {
      with_tasks(outputs_are_kept_until_they_are_released),
      with_tasks(bad_operations_are_named_and_end_only_their_request),
      with_tasks(a_name_has_one_definition_until_it_is_removed),
      with_tasks(a_function_reads_and_keeps_handles_on_another_task),
      with_tasks(a_failure_of_this_task_does_not_blame_a_task_that_it_mentions),
      with_tasks(a_failure_of_another_task_names_it_whatever_the_message_says),
      with_tasks(a_task_is_blamed_under_its_name_in_the_context),
      with_tasks(only_the_failure_of_a_node_names_its_function),
      with_tasks(a_component_keeps_its_results_under_the_numbers_given),
      with_tasks(an_asynchronous_error_is_kept_until_it_is_waited_for),
      with_tasks(a_stream_that_ends_tells_of_the_error_that_it_has_kept),
      with_tasks(views_go_up_by_one_and_keep_what_the_context_has),
      with_tasks(contexts_have_a_limit_and_can_be_cleared),
      with_tasks(expiry_ends_an_op_that_waits),
      with_tasks(the_cache_makes_room_for_new_ops),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
