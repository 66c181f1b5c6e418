#include "services/eager/operation.h"

#include "graph/passes/function.h"
#include "proto/canonical.h"
#include "services/eager/function_cache.h"
#include "services/eager/multi_device.h"
#include "tensor/proto.h"

static int32_t result_count(const tr_eager_call_t *call) {
  return call->routine ? call->routine->result_count : (int32_t)(call->results != NULL);  // A lone _Recv has one.
}

static tr_status_t return_value(tr_eager_call_t *call, const tr_tensor_t *value) {
  Tensorflow__TensorProto **proto = &call->response->tensor[call->response->n_tensor];
  TR_TRY(tr_tensor_to_proto(value, call->arena, proto));
  ProtobufCBinaryData *content = &(*proto)->tensor_content;
  content->data = tr_arena_copy(call->arena, content->data, content->len);
  call->response->n_tensor++;
  return TR_OK;
}

static tr_status_t answer_result(tr_eager_call_t *call, int32_t index) {
  tr_tensor_t *value = &call->results[index];
  TR_REQUIRE(tr_tensor_is_set(value), "output %d of '%s' has no value", index, call->operation->name);
  if (tr_eager_call_returns_values(call)) return return_value(call, value);
  Tensorflow__Eager__QueueResponse *response = call->response;
  const tr_result_t *places = call->routine ? call->routine->results : NULL;
  bool is_here = !places || places[index].task == call->view->session->task;
  if (places) {
    response->device[response->n_device++] =
        is_here ? "" : tr_arena_strdup(call->arena, tr_str(tr_view_task(call->view, places[index].task)->device));
  }
  TR_REQUIRE(is_here || (value->dtype == TR_INT64 && value->count <= TR_MAX_RANK), "output %d has no shape", index);
  tr_shape_t shape = is_here ? tr_tensor_shape(value) : (tr_shape_t){(int)value->count, tr_tensor_data(value)};
  response->shape[response->n_shape++] = tr_shape_to_proto(shape, call->arena);
  if (!is_here) return TR_OK;
  tr_handle_id_t id = {call->operation->id, call->component ? call->component->output_num[index] : index};
  return tr_handles_keep(call->context->handles, id, false, value);
}

static tr_status_t answer(void *context) {
  tr_eager_call_t *call = context;
  int32_t count = result_count(call);
  call->response->shape = TR_ARENA_NEW(call->arena, Tensorflow__TensorShapeProto *, count);
  call->response->tensor = TR_ARENA_NEW(call->arena, Tensorflow__TensorProto *, count);
  call->response->device = TR_ARENA_NEW(call->arena, char *, count);
  for (int32_t i = 0; i < count; i++) TR_TRY(answer_result(call, i));
  return TR_OK;
}

// With this mark, a Python client adds the traceback of the node's creation. A component's client sets it itself.
static tr_status_t mark_function(const tr_eager_call_t *call, tr_status_t status) {
  if (!status || !call->serial || tr_eager_call_is_component(call) || !strstr(tr_status_message(status), "{{node "))
    return status;
  tr_status_t marked =
      tr_error(tr_status_code(status), "{{function_node %s}} %s", call->operation->name, tr_status_message(status));
  tr_status_free(status);
  return marked;
}

void tr_eager_call_end(tr_eager_call_t *call, tr_status_t status) {
  status = mark_function(call, status);
  if (!status) status = tr_arena_guard(call->arena, answer, call);
  for (int32_t i = 0; i < call->operand_count; i++) tr_tensor_release(&call->values[i]);
  for (int32_t i = 0; call->results && i < result_count(call); i++) tr_tensor_release(&call->results[i]);
  tr_release((tr_object_t *)call->routine);
  tr_release(&call->view->object);
  call->done(call, status);
}

static void has_run(tr_partition_call_t *run, tr_status_t status) {
  tr_eager_call_end(TR_CONTAINER_OF(run, tr_eager_call_t, run), status);
}

static tr_status_t make_room_for_results(tr_eager_call_t *call) {
  size_t count = (size_t)call->routine->result_count;
  bool numbers_outputs = call->component && !tr_eager_call_returns_values(call);
  TR_REQUIRE(!numbers_outputs || call->component->n_output_num == count, "function '%s' has %zu outputs, not %zu",
             call->operation->name, count, call->component->n_output_num);
  call->results = TR_ARENA_NEW(call->arena, tr_tensor_t, count + 1);
  return call->results ? TR_OK : tr_out_of_memory();
}

void tr_eager_call_run(tr_eager_call_t *call, tr_status_t status) {
  if (!status) status = make_room_for_results(call);
  if (status) {
    tr_eager_call_end(call, status);
    return;
  }
  const tr_routine_t *routine = call->routine;
  call->has_no_outputs = !routine->result_count;
  if (!routine->partition) {
    tr_spread_start(call);
    return;
  }
  bool has_step = tr_eager_call_is_component(call);
  call->run = (tr_partition_call_t){
      .step_id = has_step ? (uint64_t)call->operation->func_step_id : tr_eager_new_id(call->context->eager),
      .cancel = call->cancel,
      .args = call->values,
      .arg_count = call->operand_count,
      .results = call->results,
      .result_count = routine->result_count,
      .done = has_run};
  tr_partition_run(routine->partition, &call->run);
}

// What a call turns out to be, besides one of a routine.
typedef struct {
  tr_eager_call_t *call;
  tr_buf_t key;
  tr_node_t *transfer;  // A lone _Send or _Recv. Each has a name of its own, so there is nothing to cache.
} opening_t;

static tr_status_t open_transfer(opening_t *opening) {
  tr_eager_call_t *call = opening->call;
  tr_graph_t graph = {.arena = call->arena, .ops = call->context->eager->options.ops};
  int32_t input_count;
  TR_TRY(tr_graph_add_call(&graph, &(tr_node_t){.name = call->callee.name}, &call->callee, &opening->transfer,
                           &input_count));
  TR_REQUIRE(call->operand_count == input_count && (!input_count || call->operands[0].is_here),
             "'%s' takes %d inputs, which must be on its task", call->callee.name, input_count);
  if (!input_count) call->results = TR_ARENA_NEW(call->arena, tr_tensor_t, 1);
  return TR_OK;
}

static void received(tr_recv_t *recv, tr_status_t status) {
  tr_eager_call_t *call = TR_CONTAINER_OF(recv, tr_eager_call_t, recv);
  if (!status) call->results[0] = recv->value;
  tr_eager_call_end(call, status);
}

static void transfer(tr_eager_call_t *call, const tr_node_t *node) {
  tr_named_edge_t edge = tr_named_edge_of(node);
  uint64_t step_id = call->context->entry.hash;
  if (tr_node_role(node) == TR_ROLE_SEND) {
    tr_eager_call_end(call, tr_worker_session_send(call->view->session, step_id, &edge, call->values));
  } else {
    call->recv = (tr_recv_t){.cancel = call->cancel, .done = received};
    tr_worker_session_recv(call->view->session, step_id, &edge, &call->recv);
  }
}

static tr_status_t check_device(const tr_eager_call_t *call) {
  const tr_task_t *own = tr_worker_session_task(call->view->session);
  const char *device = call->operation->device;
  if (strcmp(device, own->device) == 0) return TR_OK;
  tr_device_spec_t spec;
  TR_TRY(tr_device_spec_parse(device, &spec));
  TR_REQUIRE(tr_device_spec_matches_task(&spec, own) &&
                 (call->view->config->allow_soft_placement || tr_device_spec_matches_cpu(&spec)),
             "'%s' is to run on the unknown device '%s', but this task has only %s", call->operation->name, device,
             own->device);
  return TR_OK;
}

static tr_status_t write_key(opening_t *opening) {
  tr_eager_call_t *call = opening->call;
  tr_buf_t *key = &opening->key;
  const uint64_t head[] = {call->serial, (uint64_t)call->operand_count << 2 | tr_eager_call_is_component(call) << 1 |
                                             tr_eager_call_returns_values(call)};
  tr_buf_append(key, head, sizeof head);
  tr_buf_append(key, call->operands, (size_t)call->operand_count * sizeof(tr_operand_t));
  tr_message_pack_canonical(&call->callee, key);
  TR_TRY(tr_buf_status(key));
  call->key = (tr_str_t){tr_arena_copy(call->arena, key->data, key->size), key->size};
  return TR_OK;
}

static void name_callee(tr_eager_call_t *call) {
  const Tensorflow__Eager__Operation *operation = call->operation;
  Tensorflow__NameAttrList *callee = &call->callee;
  tensorflow__name_attr_list__init(callee);
  callee->name = operation->name;
  callee->attr = TR_ARENA_NEW(call->arena, Tensorflow__NameAttrList__AttrEntry *, operation->n_attrs);
  for (size_t i = 0; i < operation->n_attrs; i++) {
    callee->attr[callee->n_attr++] = tr_message_new(&tensorflow__name_attr_list__attr_entry__descriptor, call->arena);
    callee->attr[i]->key = operation->attrs[i]->key;
    callee->attr[i]->value = operation->attrs[i]->value;
  }
}

static tr_status_t open_call(void *context) {
  opening_t *opening = context;
  tr_eager_call_t *call = opening->call;
  Tensorflow__Eager__Operation *operation = call->operation;
  name_callee(call);
  TR_TRY(check_device(call));
  call->serial = tr_definitions_find_serial(&call->context->definitions, operation->name);
  const tr_op_t *op = call->serial ? NULL : tr_ops_find(call->context->eager->options.ops, operation->name);
  if (!call->serial && (operation->is_function || tr_eager_call_is_component(call))) {
    // ClusterCoordinator takes these words for the sign of a restart.
    return tr_error(TR_NOT_FOUND,
                    "'%s' is neither a type of a primitive operation nor a name of a function registered on %s",
                    operation->name, tr_worker_session_task(call->view->session)->name);
  }
  if (!call->serial && !op) return tr_error(TR_NOT_FOUND, "Op type not registered '%s' in Tryst", operation->name);
  TR_TRY(tr_eager_call_read_inputs(call));
  return op && *op->name == '_' && (op->role == TR_ROLE_SEND || op->role == TR_ROLE_RECV) ? open_transfer(opening)
                                                                                          : write_key(opening);
}

void tr_eager_call_start(tr_eager_call_t *call) {
  call->view = tr_eager_context_view(call->context);
  opening_t opening = {.call = call};
  tr_status_t status = tr_arena_guard(call->arena, open_call, &opening);
  tr_buf_deinit(&opening.key);
  if (status) {
    tr_eager_call_end(call, status);
  } else if (opening.transfer) {
    transfer(call, opening.transfer);
  } else if ((call->routine = tr_routine_find(call->context, call->view, call->key))) {
    tr_eager_call_run(call, TR_OK);
  } else {
    tr_routine_prepare(call);
  }
}
