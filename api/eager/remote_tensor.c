#include "api/eager/remote_tensor.h"

#include "graph/graph.h"
#include "services/eager/paths.h"
#include "tensor/proto.h"

tr_place_t tr_place_new(tryst_context_t *context, int32_t task, tr_dtype_t dtype) {
  return (tr_place_t){.task = task, .op_id = ++context->last_op_id, .dtype = dtype};
}

static Tensorflow__Eager__RemoteTensorHandle name_of(const tryst_context_t *context, tr_place_t place) {
  Tensorflow__Eager__RemoteTensorHandle name = TENSORFLOW__EAGER__REMOTE_TENSOR_HANDLE__INIT;
  name.op_id = place.op_id;
  name.output_num = place.output;
  name.device = name.op_device = (char *)context->devices[place.task];
  name.dtype = (Tensorflow__DataType)place.dtype;
  return name;
}

void tr_place_drop(tryst_context_t *context, tr_place_t place) {
  if (!place.op_id || tr_cancel_has_fired(&context->closing)) return;
  Tensorflow__Eager__RemoteTensorHandle name = name_of(context, place);
  Tensorflow__Eager__QueueItem item = TENSORFLOW__EAGER__QUEUE_ITEM__INIT;
  item.item_case = TENSORFLOW__EAGER__QUEUE_ITEM__ITEM_HANDLE_TO_DECREF;
  item.handle_to_decref = &name;
  Tensorflow__Eager__EnqueueRequest request = TENSORFLOW__EAGER__ENQUEUE_REQUEST__INIT;
  request.context_id = context->id;
  request.queue = (Tensorflow__Eager__QueueItem *[]){&item};
  request.n_queue = 1;
  tr_unary_notify(context->caller, tr_context_task(context, place.task)->address, TR_EAGER_PATH("Enqueue"), &request);
}

typedef struct {
  tryst_context_t *context;
  tr_arena_t *arena;
  const tr_node_t *node;
  const tr_place_t *inputs;
  Tensorflow__Eager__Operation operation;
} writing_t;

static tr_status_t write_attrs_and_inputs(void *closure) {
  writing_t *job = closure;
  Tensorflow__Eager__Operation *operation = &job->operation;
  operation->attrs = TR_ARENA_NEW(job->arena, Tensorflow__Eager__Operation__AttrsEntry *, operation->n_attrs);
  for (size_t i = 0; i < operation->n_attrs; i++) {
    operation->attrs[i] = tr_message_new(&tensorflow__eager__operation__attrs_entry__descriptor, job->arena);
    operation->attrs[i]->key = job->node->attrs.items[i]->key;
    operation->attrs[i]->value = job->node->attrs.items[i]->value;
  }
  operation->op_inputs = TR_ARENA_NEW(job->arena, Tensorflow__Eager__Operation__Input *, operation->n_op_inputs);
  for (size_t i = 0; i < operation->n_op_inputs; i++) {
    Tensorflow__Eager__RemoteTensorHandle name = name_of(job->context, job->inputs[i]);
    operation->op_inputs[i] = tr_message_new(&tensorflow__eager__operation__input__descriptor, job->arena);
    operation->op_inputs[i]->item_case = TENSORFLOW__EAGER__OPERATION__INPUT__ITEM_REMOTE_HANDLE;
    operation->op_inputs[i]->remote_handle = tr_arena_copy(job->arena, &name, sizeof name);
  }
  return TR_OK;
}

tr_status_t tr_places_run(tryst_context_t *context, int32_t task, int64_t op_id, const tr_node_t *node,
                          const tr_place_t *inputs, size_t input_count, int64_t deadline, tr_arena_t *arena,
                          Tensorflow__Eager__QueueResponse **out_response) {
  writing_t job = {context, arena, node, inputs, TENSORFLOW__EAGER__OPERATION__INIT};
  job.operation.id = op_id;
  job.operation.name = (char *)node->op_name;
  job.operation.device = (char *)context->devices[task];
  job.operation.is_function = node->op && node->op->function;
  job.operation.n_attrs = (size_t)node->attrs.count;
  job.operation.n_op_inputs = input_count;
  TR_TRY(tr_arena_guard(arena, write_attrs_and_inputs, &job));
  Tensorflow__Eager__QueueItem item = TENSORFLOW__EAGER__QUEUE_ITEM__INIT;
  item.item_case = TENSORFLOW__EAGER__QUEUE_ITEM__ITEM_OPERATION;
  item.operation = &job.operation;
  return tr_task_enqueue(context, task, &item, deadline, arena, out_response);
}

tr_status_t tr_place_write(tryst_context_t *context, tr_place_t place, const tr_tensor_t *value, int64_t deadline) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__TensorProto *proto;
  TR_TRY(tr_tensor_to_proto(value, &arena, &proto));
  Tensorflow__Eager__SendTensorOp sending = TENSORFLOW__EAGER__SEND_TENSOR_OP__INIT;
  sending.op_id = place.op_id;
  sending.tensors = &proto;
  sending.n_tensors = 1;
  sending.device_name = (char *)context->devices[place.task];
  Tensorflow__Eager__QueueItem item = TENSORFLOW__EAGER__QUEUE_ITEM__INIT;
  item.item_case = TENSORFLOW__EAGER__QUEUE_ITEM__ITEM_SEND_TENSOR;
  item.send_tensor = &sending;
  return tr_task_enqueue(context, place.task, &item, deadline, &arena, &(Tensorflow__Eager__QueueResponse *){0});
}

// The nodes that move a tensor. They live in `arena`.
typedef struct {
  const tryst_context_t *context;
  tr_place_t from;
  tr_place_t to;
  tr_arena_t arena;
  tr_node_t nodes[2];
} move_t;

static void deinit_move(move_t *move) { tr_arena_deinit(&move->arena); }

static tr_status_t describe_identity(void *closure) {
  move_t *move = closure;
  move->nodes[0].op_name = "Identity";
  tr_node_set_dtype(&(tr_graph_t){.arena = &move->arena}, &move->nodes[0], "T", move->from.dtype);
  return TR_OK;
}

tr_status_t tr_place_read(tryst_context_t *context, tr_place_t place, int64_t deadline, tr_tensor_t *out_value) {
  TR_CLEANUP(deinit_move) move_t move = {.from = place};
  TR_TRY(tr_arena_guard(&move.arena, describe_identity, &move));
  Tensorflow__Eager__QueueResponse *response;
  TR_TRY(tr_places_run(context, place.task, TR_NO_OP_ID, &move.nodes[0], &place, 1, deadline, &move.arena, &response));
  if (!response->n_tensor) return tr_error(TR_INTERNAL, "%s returned no tensor", context->devices[place.task]);
  return tr_tensor_from_proto(NULL, response->tensor[0], out_value);
}

static tr_status_t describe_send_and_receive(void *closure) {
  move_t *move = closure;
  tr_graph_t graph = {.arena = &move->arena};
  for (int i = 0; i < 2; i++) {
    tr_node_t *node = &move->nodes[i];
    node->op_name = i ? "_Recv" : "_Send";
    tr_node_set_dtype(&graph, node, i ? "tensor_type" : "T", move->from.dtype);
    tr_node_set_string(&graph, node, "tensor_name",
                       tr_arena_printf(&move->arena, "copy_%lld", (long long)move->to.op_id));
    tr_node_set_string(&graph, node, "send_device", move->context->devices[move->from.task]);
    tr_node_set_string(&graph, node, "recv_device", move->context->devices[move->to.task]);
    tr_node_set_int(&graph, node, "send_device_incarnation", (int64_t)move->context->incarnations[move->from.task]);
    tr_node_set_bool(&graph, node, "client_terminated", false);
  }
  return TR_OK;
}

// Between remote tasks a tensor goes directly. Otherwise it passes through here, so that nobody has to dial this
// process.
tr_status_t tr_place_copy(tryst_context_t *context, tr_place_t from, tr_place_t to, int64_t deadline) {
  if (from.task == context->local_task || to.task == context->local_task) {
    TR_AUTO_TENSOR value = {0};
    TR_TRY(tr_place_read(context, from, deadline, &value));
    return tr_place_write(context, to, &value, deadline);
  }
  TR_CLEANUP(deinit_move) move_t move = {.context = context, .from = from, .to = to};
  TR_TRY(tr_arena_guard(&move.arena, describe_send_and_receive, &move));
  Tensorflow__Eager__QueueResponse *response;
  TR_TRY(tr_places_run(context, from.task, to.op_id, &move.nodes[0], &from, 1, deadline, &move.arena, &response));
  return tr_places_run(context, to.task, to.op_id, &move.nodes[1], NULL, 0, deadline, &move.arena, &response);
}
