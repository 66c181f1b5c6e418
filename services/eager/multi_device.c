#include "services/eager/multi_device.h"

#include <ctype.h>

#include "base/alloc.h"
#include "master/step.h"
#include "tensor/proto.h"

typedef struct spread spread_t;

typedef struct {
  tr_unary_t unary;
  spread_t *spread;
  const tr_component_t *component;
} stock_run_t;

// Counted: by each part that is running, and by whoever fires the token.
struct spread {
  tr_object_t object;
  tr_eager_call_t *call;
  tr_cancel_t cancel;
  tr_watch_t watch;
  tr_step_t *step;
  tr_run_call_t turn;
  stock_run_t *stock_runs;  // By component. They follow the feeds.
  tr_feed_t feeds[];
};

// An error names the task that it is about last, as in "A cannot reach B".
static const tr_task_t *find_culprit(const tr_view_t *view, const char *message) {
  const tr_task_t *culprit = NULL;
  for (const char *at = message; (at = strstr(at, "/job:")); at++) {
    for (int32_t position = 0; position < view->session->cluster.tasks.count; position++) {
      const tr_task_t *task = tr_view_task(view, position);
      tr_str_t rest = tr_str(at);
      if (position != view->session->task && tr_str_consume(&rest, task->name) && !isdigit((unsigned char)*rest.data))
        culprit = task;
    }
  }
  return culprit;
}

tr_status_t tr_spread_blame(const tr_view_t *view, tr_status_t status) {
  tr_code_t code = tr_status_code(status);
  if (code != TR_UNAVAILABLE && code != TR_ABORTED && code != TR_INVALID_ARGUMENT) return status;
  const char *message = tr_status_message(status);
  const tr_task_t *task = strstr(message, "GRPC error information") ? NULL : find_culprit(view, message);
  if (!task) return status;
  return tr_unary_blame(&(tr_unary_t){.address = task->address, .task = task->name, .method = "/tryst.v1.Link/Connect"},
                        status);
}

static void clean_up(const spread_t *spread, const tr_component_t *component) {
  const tr_eager_call_t *call = spread->call;
  Tensorflow__Eager__CleanupFunctionOp cleanup = TENSORFLOW__EAGER__CLEANUP_FUNCTION_OP__INIT;
  cleanup.step_id = (int64_t)tr_step_id(spread->step);
  Tensorflow__Eager__QueueItem item = TENSORFLOW__EAGER__QUEUE_ITEM__INIT;
  item.item_case = TENSORFLOW__EAGER__QUEUE_ITEM__ITEM_CLEANUP_FUNCTION;
  item.cleanup_function = &cleanup;
  Tensorflow__Eager__EnqueueRequest request = TENSORFLOW__EAGER__ENQUEUE_REQUEST__INIT;
  request.context_id = call->context->entry.hash;
  request.queue = (Tensorflow__Eager__QueueItem *[]){&item};
  request.n_queue = 1;
  tr_unary_notify(tr_links_async_client(call->context->eager->options.links),
                  tr_view_task(call->view, component->task)->address, TR_EAGER_PATH("Enqueue"), &request);
}

// The last part has ended. A task that has lost the routine's partition gets it again at the next call.
static void finish(tr_object_t *object) {
  spread_t *spread = (spread_t *)object;
  tr_eager_call_t *call = spread->call;
  tr_routine_t *routine = call->routine;
  tr_cancel_unwatch(call->cancel, &spread->watch);
  for (int32_t i = 0; i < routine->components.count; i++) clean_up(spread, &routine->components.items[i]);
  tr_status_t status = tr_spread_blame(call->view, tr_cancel_reason(&spread->cancel));
  if (tr_status_code(status) == TR_ABORTED) tr_routine_drop(call->context, routine);
  for (int32_t i = 0; i < spread->turn.feed_count; i++) tr_tensor_release(&spread->feeds[i].value);
  tr_step_release(&spread->step);
  tr_cancel_deinit(&spread->cancel);
  tr_free(spread);
  tr_eager_call_end(call, status);
}

static void end_part(spread_t *spread, tr_status_t status) {
  if (status) tr_cancel_fire(&spread->cancel, status);
  tr_release(&spread->object);
}

static void on_cancel(tr_watch_t *watch) {
  spread_t *spread = TR_CONTAINER_OF(watch, spread_t, watch);
  if (tr_try_retain(&spread->object)) end_part(spread, tr_cancel_reason(spread->call->cancel));
}

static void step_done(tr_run_call_t *turn, tr_status_t status, const tr_step_results_t *results) {
  spread_t *spread = TR_CONTAINER_OF(turn, spread_t, turn);
  const tr_routine_t *routine = spread->call->routine;
  for (int32_t i = 0; !status && i < routine->result_count; i++) {
    if (routine->results[i].fetch >= 0)
      tr_tensor_share(&results->fetches[routine->results[i].fetch], &spread->call->results[i]);
  }
  end_part(spread, status);
}

static tr_status_t read_shapes(const stock_run_t *run, tr_reader_t bytes) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__Eager__RunComponentFunctionResponse *response;
  TR_TRY(tr_message_read(&tensorflow__eager__run_component_function_response__descriptor, bytes, &arena, &response));
  const tr_ints_t *results = &run->component->results;
  if (response->n_shape != (size_t)results->count)
    return tr_error(TR_INTERNAL, "%s has given %zu results, not %d", run->unary.task, response->n_shape,
                    results->count);
  for (int32_t i = 0; i < results->count; i++) {
    int64_t dims[TR_MAX_RANK];
    tr_shape_t shape;
    TR_TRY(tr_shape_from_proto(response->shape[i], dims, &shape));
    tr_tensor_t *result = &run->spread->call->results[results->items[i]];
    TR_TRY(tr_tensor_create(NULL, TR_INT64, TR_SHAPE(shape.rank), result));
    memcpy(tr_tensor_data(result), dims, tr_tensor_bytes(result));
  }
  return TR_OK;
}

static void component_done(tr_unary_t *unary, tr_status_t status, tr_reader_t response) {
  const stock_run_t *run = (stock_run_t *)unary;
  end_part(run->spread, status ? status : read_shapes(run, response));
}

typedef struct {
  const stock_run_t *run;
  tr_arena_t arena;
  tr_rope_t request;
} writing_t;

static tr_status_t write_input(writing_t *job, int32_t operand, Tensorflow__Eager__Operation__Input *input) {
  const tr_eager_call_t *call = job->run->spread->call;
  const tr_tensor_t *value = &call->values[operand];
  if (call->operands[operand].is_here) {
    input->item_case = TENSORFLOW__EAGER__OPERATION__INPUT__ITEM_TENSOR;
    return tr_tensor_to_proto(value, &job->arena, &input->tensor);
  }
  input->item_case = TENSORFLOW__EAGER__OPERATION__INPUT__ITEM_REMOTE_HANDLE;
  Tensorflow__Eager__RemoteTensorHandle *handle = input->remote_handle =
      tr_message_new(&tensorflow__eager__remote_tensor_handle__descriptor, &job->arena);
  handle->op_id = tr_tensor_int(value, 0);
  handle->output_num = (int32_t)tr_tensor_int(value, 1);
  handle->device = handle->op_device = (char *)tr_view_task(call->view, call->operands[operand].task)->device;
  handle->dtype = call->operands[operand].dtype;
  return TR_OK;
}

static tr_status_t write_request(void *context) {
  writing_t *job = context;
  const tr_eager_call_t *call = job->run->spread->call;
  const tr_component_t *component = job->run->component;
  Tensorflow__Eager__Operation operation = TENSORFLOW__EAGER__OPERATION__INIT;
  operation.id = call->operation->id;
  operation.name = (char *)component->name;
  operation.device = (char *)tr_view_task(call->view, component->task)->device;
  operation.is_function = operation.is_component_function = true;
  operation.func_step_id = (int64_t)tr_step_id(job->run->spread->step);
  operation.op_inputs = TR_ARENA_NEW(&job->arena, Tensorflow__Eager__Operation__Input *, component->operands.count);
  for (int32_t i = 0; i < component->operands.count; i++) {
    operation.op_inputs[operation.n_op_inputs++] =
        tr_message_new(&tensorflow__eager__operation__input__descriptor, &job->arena);
    TR_TRY(write_input(job, component->operands.items[i], operation.op_inputs[i]));
  }
  Tensorflow__Eager__RunComponentFunctionRequest request = TENSORFLOW__EAGER__RUN_COMPONENT_FUNCTION_REQUEST__INIT;
  request.context_id = call->context->entry.hash;
  request.operation = &operation;
  request.output_num = component->results.items;
  request.n_output_num = (size_t)component->results.count;
  tr_message_pack(&request, &job->request.own);
  return TR_OK;
}

static void start_component(spread_t *spread, int32_t index) {
  const tr_eager_call_t *call = spread->call;
  const tr_component_t *component = &call->routine->components.items[index];
  const tr_task_t *task = tr_view_task(call->view, component->task);
  stock_run_t *run = &spread->stock_runs[index];
  *run = (stock_run_t){{.address = task->address,
                        .task = task->name,
                        .method = TR_EAGER_PATH("RunComponentFunction"),
                        .cancel = &spread->cancel,
                        .done = component_done},
                       spread,
                       component};
  writing_t job = {.run = run};
  tr_status_t status = tr_arena_guard(&job.arena, write_request, &job);
  tr_arena_deinit(&job.arena);
  tr_retain(&spread->object);
  if (status) {
    end_part(spread, status);
  } else {
    tr_unary_start(tr_links_async_client(call->context->eager->options.links), &run->unary, &job.request);
  }
}

static void start_step(spread_t *spread) {
  const tr_eager_call_t *call = spread->call;
  for (int32_t i = 0; i < call->operand_count; i++) {
    spread->feeds[i].index = i;
    tr_tensor_share(&call->values[i], &spread->feeds[i].value);
  }
  spread->feeds[call->operand_count] =
      (tr_feed_t){call->operand_count, tr_tensor_scalar(TR_INT64, &call->operation->id)};
  spread->turn = (tr_run_call_t){.feeds = spread->feeds,
                                 .feed_count = call->operand_count + 1,
                                 .fetch_count = tr_prepared_graph_signature(call->routine->program)->fetches.count,
                                 .cancel = &spread->cancel,
                                 .deadline = TR_NEVER,
                                 .done = step_done};
  tr_retain(&spread->object);
  tr_step_run(spread->step, &spread->turn);
}

void tr_spread_start(tr_eager_call_t *call) {
  static const tr_class_t type = {"spread call", finish};
  const tr_routine_t *routine = call->routine;
  size_t feed_count = (size_t)call->operand_count + 1;
  spread_t *spread = tr_alloc_array(
      1, sizeof *spread + feed_count * sizeof(tr_feed_t) + (size_t)routine->components.count * sizeof(stock_run_t));
  tr_status_t status =
      spread ? tr_master_create_step(routine->master, routine->program, &spread->step) : tr_out_of_memory();
  if (status) {
    if (spread) tr_step_release(&spread->step);
    tr_free(spread);
    tr_eager_call_end(call, status);
    return;
  }
  tr_object_init(&spread->object, &type);
  spread->call = call;
  spread->stock_runs = (stock_run_t *)(spread->feeds + feed_count);
  if (!tr_cancel_watch(call->cancel, &spread->watch, on_cancel)) on_cancel(&spread->watch);
  for (int32_t i = 0; i < routine->components.count; i++) start_component(spread, i);
  start_step(spread);
  tr_release(&spread->object);
}
