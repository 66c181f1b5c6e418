#include "services/eager/stock_call.h"

#include "services/eager/enqueue_request.h"
#include "tensor/proto.h"

void tr_component_register(const tr_eager_call_t *call, const tr_component_t *component,
                           Tensorflow__Eager__RegisterFunctionOp *definition, tr_unary_t *rpc) {
  tr_one_item_request_t enqueue;
  tr_one_item_request_init(&enqueue, call->context->id, TR_QUEUE_ITEM(REGISTER_FUNCTION));
  enqueue.item.register_function = definition;
  *rpc = tr_eager_call_rpc(call, component->task, TR_EAGER_PATH("Enqueue"), rpc->done);
  tr_unary_start_message(tr_eager_call_rpc_client(call), rpc, &enqueue.request);
}

void tr_component_clean_up(const tr_component_run_t *run) {
  const tr_eager_call_t *call = run->call;
  Tensorflow__Eager__CleanupFunctionOp cleanup = TENSORFLOW__EAGER__CLEANUP_FUNCTION_OP__INIT;
  cleanup.step_id = (int64_t)run->step_id;
  tr_one_item_request_t enqueue;
  tr_one_item_request_init(&enqueue, call->context->id, TR_QUEUE_ITEM(CLEANUP_FUNCTION));
  enqueue.item.cleanup_function = &cleanup;
  tr_unary_notify(tr_eager_call_rpc_client(call), tr_context_view_task(call->view, run->component->task)->address,
                  TR_EAGER_PATH("Enqueue"), &enqueue.request);
}

static tr_status_t read_shapes(const tr_component_run_t *run, tr_reader_t bytes) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__Eager__RunComponentFunctionResponse *response;
  TR_TRY(tr_message_read(&tensorflow__eager__run_component_function_response__descriptor, bytes, &arena, &response));
  const tr_ints_t *results = &run->component->results;
  if (response->n_shape != (size_t)results->count)
    return tr_error(TR_INTERNAL, "%s has given %zu results, not %d", run->rpc.task, response->n_shape, results->count);
  for (int32_t i = 0; i < results->count; i++) {
    int64_t dims[TR_MAX_RANK];
    tr_shape_t shape;
    TR_TRY(tr_shape_from_proto(response->shape[i], dims, &shape));
    tr_tensor_t *result = &run->results[results->items[i]];
    TR_TRY(tr_tensor_create(NULL, TR_INT64, TR_SHAPE(shape.rank), result));
    memcpy(tr_tensor_data(result), dims, tr_tensor_bytes(result));
  }
  return TR_OK;
}

static void on_response(tr_unary_t *rpc, tr_status_t status, tr_reader_t response) {
  tr_component_run_t *run = TR_CONTAINER_OF(rpc, tr_component_run_t, rpc);
  run->done(run, status ? status : read_shapes(run, response));
}

typedef struct {
  const tr_component_run_t *run;
  tr_arena_t arena;
  tr_rope_t request;
} writer_t;

static tr_status_t write_input(writer_t *writer, int32_t operand, Tensorflow__Eager__Operation__Input *input) {
  const tr_eager_call_t *call = writer->run->call;
  const tr_tensor_t *value = &call->values[operand];
  if (call->operands[operand].is_here) {
    input->item_case = TENSORFLOW__EAGER__OPERATION__INPUT__ITEM_TENSOR;
    return tr_tensor_to_proto(value, &writer->arena, &input->tensor);
  }
  input->item_case = TENSORFLOW__EAGER__OPERATION__INPUT__ITEM_REMOTE_HANDLE;
  Tensorflow__Eager__RemoteTensorHandle *handle = input->remote_handle =
      tr_message_new(&tensorflow__eager__remote_tensor_handle__descriptor, &writer->arena);
  handle->op_id = tr_tensor_int(value, 0);
  handle->output_num = (int32_t)tr_tensor_int(value, 1);
  handle->device = handle->op_device = (char *)tr_context_view_task(call->view, call->operands[operand].task)->device;
  handle->dtype = call->operands[operand].dtype;
  return TR_OK;
}

static tr_status_t write_request(void *closure) {
  writer_t *writer = closure;
  const tr_eager_call_t *call = writer->run->call;
  const tr_component_t *component = writer->run->component;
  Tensorflow__Eager__Operation operation = TENSORFLOW__EAGER__OPERATION__INIT;
  operation.id = call->operation->id;
  operation.name = (char *)component->name;
  operation.device = (char *)tr_context_view_task(call->view, component->task)->device;
  operation.is_function = operation.is_component_function = true;
  operation.func_step_id = (int64_t)writer->run->step_id;
  operation.op_inputs = TR_ARENA_NEW(&writer->arena, Tensorflow__Eager__Operation__Input *, component->operands.count);
  for (int32_t i = 0; i < component->operands.count; i++) {
    operation.op_inputs[operation.n_op_inputs++] =
        tr_message_new(&tensorflow__eager__operation__input__descriptor, &writer->arena);
    TR_TRY(write_input(writer, component->operands.items[i], operation.op_inputs[i]));
  }
  Tensorflow__Eager__RunComponentFunctionRequest request = TENSORFLOW__EAGER__RUN_COMPONENT_FUNCTION_REQUEST__INIT;
  request.context_id = call->context->id;
  request.operation = &operation;
  request.output_num = component->results.items;
  request.n_output_num = (size_t)component->results.count;
  tr_message_pack(&request, &writer->request.own);
  return TR_OK;
}

void tr_component_run(tr_component_run_t *run) {
  writer_t writer = {.run = run};
  tr_status_t status = tr_arena_guard(&writer.arena, write_request, &writer);
  tr_arena_deinit(&writer.arena);
  if (status) {
    run->done(run, status);
    return;
  }
  run->rpc = tr_eager_call_rpc(run->call, run->component->task, TR_EAGER_PATH("RunComponentFunction"), on_response);
  run->rpc.cancel = run->cancel;
  tr_unary_start(tr_eager_call_rpc_client(run->call), &run->rpc, &writer.request);
}
