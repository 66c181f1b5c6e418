#include "services/eager/operation.h"

#include "device/deferred.h"
#include "graph/passes/function.h"
#include "services/eager/errors.h"
#include "tensor/proto.h"

static tr_status_t return_value(tr_eager_operation_t *operation, const tr_tensor_t *value) {
  tr_arena_t *arena = operation->call.arena;
  Tensorflow__TensorProto **proto = &operation->response->tensor[operation->response->n_tensor];
  TR_TRY(tr_tensor_to_proto(value, arena, proto));
  ProtobufCBinaryData *content = &(*proto)->tensor_content;
  content->data = tr_arena_copy(arena, content->data, content->len);
  operation->response->n_tensor++;
  return TR_OK;
}

static tr_status_t deliver_result(tr_eager_operation_t *operation, int32_t index) {
  const tr_eager_call_t *call = &operation->call;
  tr_tensor_t *value = &operation->results[index];
  TR_REQUIRE(tr_tensor_is_set(value), "output %d of '%s' has no value", index, call->callee.name);
  if (tr_eager_call_returns_values(call)) return return_value(operation, value);
  Tensorflow__Eager__QueueResponse *response = operation->response;
  const tr_result_location_t *locations = operation->function ? operation->function->results : NULL;
  bool is_here = !locations || locations[index].task == call->view->own_task;
  if (locations) {
    const char *device = tr_context_view_task(call->view, locations[index].task)->device;
    response->device[response->n_device++] = is_here ? "" : tr_arena_strdup(call->arena, tr_str(device));
  }
  TR_REQUIRE(is_here || (value->dtype == TR_INT64 && value->count <= TR_MAX_RANK), "output %d has no shape", index);
  tr_shape_t shape = is_here ? tr_tensor_shape(value) : (tr_shape_t){(int)value->count, tr_tensor_data(value)};
  response->shape[response->n_shape++] = tr_shape_to_proto(shape, call->arena);
  if (!is_here) return TR_OK;
  tr_handle_id_t id = {call->operation->id, operation->component ? operation->component->output_num[index] : index};
  return tr_handles_keep(call->context->handles, id, false, value);
}

static tr_status_t deliver_results(void *closure) {
  tr_eager_operation_t *operation = closure;
  tr_arena_t *arena = operation->call.arena;
  int32_t count = operation->result_count;
  operation->response->shape = TR_ARENA_NEW(arena, Tensorflow__TensorShapeProto *, count);
  operation->response->tensor = TR_ARENA_NEW(arena, Tensorflow__TensorProto *, count);
  operation->response->device = TR_ARENA_NEW(arena, char *, count);
  for (int32_t i = 0; i < count; i++) TR_TRY(deliver_result(operation, i));
  return TR_OK;
}

static void finish(tr_eager_operation_t *operation, tr_status_t status) {
  tr_eager_call_t *call = &operation->call;
  if (!status) {
    status = tr_arena_guard(call->arena, deliver_results, operation);
  } else if (call->serial && !call->is_component) {  // The caller of a component names the function itself.
    status = tr_eager_name_failed_function(call->callee.name, operation->function, status);
  }
  for (int32_t i = 0; i < operation->result_count; i++) tr_tensor_release(&operation->results[i]);
  tr_release((tr_object_t *)operation->function);
  tr_eager_call_deinit(call);
  operation->done(operation, status);
}

static tr_status_t allocate_results(tr_eager_operation_t *operation, int32_t count) {
  const Tensorflow__Eager__RunComponentFunctionRequest *component = operation->component;
  TR_REQUIRE(!component || tr_eager_call_returns_values(&operation->call) || component->n_output_num == (size_t)count,
             "function '%s' has %d outputs, not %zu", operation->call.callee.name, count, component->n_output_num);
  if (!(operation->results = TR_ARENA_NEW(operation->call.arena, tr_tensor_t, count + 1))) return tr_out_of_memory();
  operation->result_count = count;
  return TR_OK;
}

static void local_call_done(tr_partition_call_t *local, tr_status_t status) {
  finish(TR_CONTAINER_OF(local, tr_eager_operation_t, local), status);
}

static void multi_device_call_done(tr_multi_device_call_t *multi_device, tr_status_t status) {
  finish(TR_CONTAINER_OF(multi_device, tr_eager_operation_t, multi_device), status);
}

static void run_function(tr_eager_operation_t *operation) {
  const tr_eager_call_t *call = &operation->call;
  tr_eager_function_t *function = operation->function;
  tr_status_t status = allocate_results(operation, function->result_count);
  if (status) {
    finish(operation, status);
    return;
  }
  operation->has_no_outputs = !function->result_count;
  if (!function->partition) {
    operation->multi_device = (tr_multi_device_call_t){call, function, operation->results, multi_device_call_done};
    tr_multi_device_call_start(&operation->multi_device);
    return;
  }
  operation->local = (tr_partition_call_t){
      .step_id = call->is_component ? (uint64_t)call->operation->func_step_id : tr_eager_context_new_id(call->context),
      .cancel = call->cancel,
      .args = call->values,
      .arg_count = call->operand_count,
      .results = operation->results,
      .result_count = operation->result_count,
      .done = local_call_done};
  tr_partition_run(function->partition, &operation->local);
}

static void instantiated(tr_instantiation_t *instantiation, tr_status_t status, tr_eager_function_t *function) {
  tr_eager_operation_t *operation = TR_CONTAINER_OF(instantiation, tr_eager_operation_t, instantiation);
  operation->function = function;
  if (status) {
    finish(operation, status);
  } else {
    run_function(operation);
  }
}

typedef struct {
  tr_eager_operation_t *operation;
  tr_node_t *node;
} transfer_t;

static tr_status_t describe_transfer(void *closure) {
  transfer_t *transfer = closure;
  const tr_eager_call_t *call = &transfer->operation->call;
  tr_graph_t graph = {.arena = call->arena, .ops = call->context->options->ops};
  int32_t input_count;
  TR_TRY(
      tr_graph_add_call(&graph, &(tr_node_t){.name = call->callee.name}, &call->callee, &transfer->node, &input_count));
  TR_REQUIRE(call->operand_count == input_count && (!input_count || call->operands[0].is_here),
             "'%s' takes %d inputs, which must be on its task", call->callee.name, input_count);
  return input_count ? TR_OK : allocate_results(transfer->operation, 1);
}

static void received(tr_recv_t *recv, tr_status_t status) {
  tr_eager_operation_t *operation = TR_CONTAINER_OF(recv, tr_eager_operation_t, recv);
  if (!status) operation->results[0] = recv->value;
  finish(operation, status);
}

// A client copies a tensor between tasks with a _Send on one and a _Recv on the other. They run without a graph.
static void run_transfer(tr_eager_operation_t *operation) {
  const tr_eager_call_t *call = &operation->call;
  transfer_t transfer = {.operation = operation};
  tr_status_t status = tr_arena_guard(call->arena, describe_transfer, &transfer);
  if (status) {
    finish(operation, status);
    return;
  }
  tr_named_edge_t edge = tr_named_edge_of(transfer.node);
  if (tr_node_role(transfer.node) == TR_ROLE_SEND) {
    finish(operation, tr_worker_session_send(call->view->session, call->context->id, &edge, call->values));
  } else {
    operation->recv = (tr_recv_t){.cancel = call->cancel, .done = received};
    tr_worker_session_recv(call->view->session, call->context->id, &edge, &operation->recv);
  }
}

static void dispatch(tr_eager_operation_t *operation, tr_status_t status) {
  tr_eager_call_t *call = &operation->call;
  if (status) {
    finish(operation, status);
  } else if (call->is_transfer) {
    run_transfer(operation);
  } else if ((operation->function = tr_function_cache_find(&call->context->functions, call->view, call->key))) {
    run_function(operation);
  } else {
    operation->instantiation = (tr_instantiation_t){call, instantiated};
    tr_instantiation_start(&operation->instantiation);
  }
}

// A RestoreV2 may leave a handle's elements in the checkpoint. An assignment or an import reads them straight into
// its variable or table, if that is on this task, and an Identity passes them on. Any other op needs them loaded first.
static bool must_load_operands(const tr_eager_call_t *call) {
  bool has_deferred = false;
  bool is_local = !tr_eager_call_returns_values(call);
  for (int32_t i = 0; i < call->operand_count; i++) {
    has_deferred |= tr_deferred_of(&call->values[i]) && !tr_deferred_try_resolve(&call->values[i]);
    is_local &= call->operands[i].task == call->view->own_task;
  }
  if (!has_deferred || !is_local) return has_deferred;
  return !tr_eager_call_is_op(call, "AssignVariableOp") && !tr_eager_call_is_op(call, "LookupTableImportV2") &&
         !tr_eager_call_is_op(call, "Identity");
}

static void load_operands(tr_work_t *work) {
  tr_eager_operation_t *operation = TR_CONTAINER_OF(work, tr_eager_operation_t, loading);
  const tr_eager_call_t *call = &operation->call;
  tr_status_t status = TR_OK;
  for (int32_t i = 0; !status && i < call->operand_count; i++)
    status = tr_deferred_load(&call->values[i], call->context->options->device->memory, call->cancel);
  dispatch(operation, status);
}

void tr_eager_operation_start(tr_eager_operation_t *operation) {
  tr_eager_call_t *call = &operation->call;
  tr_status_t status = tr_eager_call_resolve(call);
  if (!status && TR_UNLIKELY(must_load_operands(call))) {
    operation->loading = (tr_work_t){.run = load_operands};
    tr_streams_submit(call->context->options->device->env->blocking_streams, &operation->loading);
  } else {
    dispatch(operation, status);
  }
}
