#include "api/eager/remote_tensor.h"

#include "graph/graph.h"
#include "services/eager/paths.h"
#include "tensor/proto.h"

tr_remote_tensor_t tr_remote_tensor_new(tr_eager_client_t *client, int32_t task, tr_dtype_t dtype) {
  return (tr_remote_tensor_t){.task = task, .op_id = tr_eager_client_new_op_id(client), .dtype = dtype};
}

static Tensorflow__Eager__RemoteTensorHandle to_proto(const tr_eager_client_t *client, tr_remote_tensor_t tensor) {
  Tensorflow__Eager__RemoteTensorHandle name = TENSORFLOW__EAGER__REMOTE_TENSOR_HANDLE__INIT;
  name.op_id = tensor.op_id;
  name.output_num = tensor.output;
  name.device = name.op_device = (char *)client->devices[tensor.task];
  name.dtype = (Tensorflow__DataType)tensor.dtype;
  return name;
}

void tr_remote_tensor_drop(tr_eager_client_t *client, tr_remote_tensor_t tensor) {
  if (!tensor.op_id) return;
  Tensorflow__Eager__RemoteTensorHandle name = to_proto(client, tensor);
  tr_one_item_request_t enqueue;
  tr_one_item_request_init(&enqueue, client->context_id, TR_QUEUE_ITEM(HANDLE_TO_DECREF));
  enqueue.item.handle_to_decref = &name;
  tr_eager_client_notify(client, tensor.task, &enqueue);
}

typedef struct {
  tr_eager_client_t *client;
  tr_arena_t *arena;
  const tr_node_t *node;
  const tr_remote_tensor_t *inputs;
  Tensorflow__Eager__Operation operation;
} writer_t;

static tr_status_t write_attrs_and_inputs(void *closure) {
  writer_t *writer = closure;
  Tensorflow__Eager__Operation *operation = &writer->operation;
  operation->attrs = TR_ARENA_NEW(writer->arena, Tensorflow__Eager__Operation__AttrsEntry *, operation->n_attrs);
  for (size_t i = 0; i < operation->n_attrs; i++) {
    operation->attrs[i] = tr_message_new(&tensorflow__eager__operation__attrs_entry__descriptor, writer->arena);
    operation->attrs[i]->key = writer->node->attrs.items[i]->key;
    operation->attrs[i]->value = writer->node->attrs.items[i]->value;
  }
  operation->op_inputs = TR_ARENA_NEW(writer->arena, Tensorflow__Eager__Operation__Input *, operation->n_op_inputs);
  for (size_t i = 0; i < operation->n_op_inputs; i++) {
    Tensorflow__Eager__RemoteTensorHandle name = to_proto(writer->client, writer->inputs[i]);
    operation->op_inputs[i] = tr_message_new(&tensorflow__eager__operation__input__descriptor, writer->arena);
    operation->op_inputs[i]->item_case = TENSORFLOW__EAGER__OPERATION__INPUT__ITEM_REMOTE_HANDLE;
    operation->op_inputs[i]->remote_handle = tr_arena_copy(writer->arena, &name, sizeof name);
  }
  return TR_OK;
}

tr_status_t tr_remote_op_run(tr_eager_client_t *client, int32_t task, int64_t op_id, const tr_node_t *node,
                             const tr_remote_tensor_t *inputs, size_t input_count, int64_t deadline, tr_arena_t *arena,
                             Tensorflow__Eager__QueueResponse **out_response) {
  writer_t writer = {client, arena, node, inputs, TENSORFLOW__EAGER__OPERATION__INIT};
  writer.operation.id = op_id;
  writer.operation.name = (char *)node->op_name;
  writer.operation.device = (char *)client->devices[task];
  writer.operation.is_function = node->op && node->op->function;
  writer.operation.n_attrs = (size_t)node->attrs.count;
  writer.operation.n_op_inputs = input_count;
  TR_TRY(tr_arena_guard(arena, write_attrs_and_inputs, &writer));
  tr_one_item_request_t enqueue;
  tr_one_item_request_init(&enqueue, client->context_id, TR_QUEUE_ITEM(OPERATION));
  enqueue.item.operation = &writer.operation;
  return tr_eager_client_enqueue(client, task, &enqueue, deadline, arena, out_response);
}

tr_status_t tr_remote_tensor_write(tr_eager_client_t *client, tr_remote_tensor_t tensor, const tr_tensor_t *value,
                                   int64_t deadline) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__TensorProto *proto;
  TR_TRY(tr_tensor_to_proto(value, &arena, &proto));
  Tensorflow__Eager__SendTensorOp send = TENSORFLOW__EAGER__SEND_TENSOR_OP__INIT;
  send.op_id = tensor.op_id;
  send.tensors = &proto;
  send.n_tensors = 1;
  send.device_name = (char *)client->devices[tensor.task];
  tr_one_item_request_t enqueue;
  tr_one_item_request_init(&enqueue, client->context_id, TR_QUEUE_ITEM(SEND_TENSOR));
  enqueue.item.send_tensor = &send;
  return tr_eager_client_enqueue(client, tensor.task, &enqueue, deadline, &arena,
                                 &(Tensorflow__Eager__QueueResponse *){0});
}

// The nodes that move a tensor. They live in `arena`.
typedef struct {
  const tr_eager_client_t *client;
  tr_remote_tensor_t from;
  tr_remote_tensor_t to;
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

tr_status_t tr_remote_tensor_read(tr_eager_client_t *client, tr_remote_tensor_t tensor, int64_t deadline,
                                  tr_tensor_t *out_value) {
  TR_CLEANUP(deinit_move) move_t move = {.from = tensor};
  TR_TRY(tr_arena_guard(&move.arena, describe_identity, &move));
  Tensorflow__Eager__QueueResponse *response;
  TR_TRY(
      tr_remote_op_run(client, tensor.task, TR_NO_OP_ID, &move.nodes[0], &tensor, 1, deadline, &move.arena, &response));
  if (!response->n_tensor) return tr_error(TR_INTERNAL, "%s returned no tensor", client->devices[tensor.task]);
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
    tr_node_set_string(&graph, node, "send_device", move->client->devices[move->from.task]);
    tr_node_set_string(&graph, node, "recv_device", move->client->devices[move->to.task]);
    tr_node_set_int(&graph, node, "send_device_incarnation", (int64_t)move->client->incarnations[move->from.task]);
    tr_node_set_bool(&graph, node, "client_terminated", false);
  }
  return TR_OK;
}

// A tensor goes directly from one task of the cluster to another. A copy to or from the local task passes through this
// client instead, so that no task has to dial this process.
tr_status_t tr_remote_tensor_copy(tr_eager_client_t *client, tr_remote_tensor_t from, tr_remote_tensor_t to,
                                  int64_t deadline) {
  if (from.task == client->local_task || to.task == client->local_task) {
    TR_AUTO_TENSOR value = {0};
    TR_TRY(tr_remote_tensor_read(client, from, deadline, &value));
    return tr_remote_tensor_write(client, to, &value, deadline);
  }
  TR_CLEANUP(deinit_move) move_t move = {.client = client, .from = from, .to = to};
  TR_TRY(tr_arena_guard(&move.arena, describe_send_and_receive, &move));
  Tensorflow__Eager__QueueResponse *response;
  TR_TRY(tr_remote_op_run(client, from.task, to.op_id, &move.nodes[0], &from, 1, deadline, &move.arena, &response));
  return tr_remote_op_run(client, to.task, to.op_id, &move.nodes[1], NULL, 0, deadline, &move.arena, &response);
}
