// Runs an op or a function: chooses its task, brings its inputs there, and learns where its outputs are.
#include "api/eager/context.h"
#include "api/nodes.h"
#include "graph/cluster_def.h"
#include "graph/graph.h"
#include "monitor/log.h"
#include "tensor/proto.h"

// The `shared_name` that makes a variable which lives as long as its handles.
#define ANONYMOUS_NAME "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

// An op runs where its resource is. A function need not, because the task that calls it places its nodes.
static int32_t choose_task(const tr_eager_op_t *op) {
  for (size_t i = 0; !op->node.op->function && i < op->input_count; i++) {
    if (op->inputs[i]->dtype == TR_RESOURCE) return op->inputs[i]->tensor.task;
  }
  return op->task;
}

static tr_log_event_t requested_log(const tr_eager_client_t *client, tr_log_level_t level) {
  return (tr_log_event_t){
      .level = level, .task = client->cluster->tasks.items[client->local_task].name, .is_asked_for = true};
}

static tr_status_t check_copy_policy(const tr_eager_op_t *op, size_t index, int32_t task) {
  const tryst_handle_t *input = op->inputs[index];
  const char *from = op->client->devices[input->tensor.task];
  const char *to = op->client->devices[task];
  tr_copying_t copying = op->options.policies.copying;
  TR_REQUIRE(
      copying != TR_COPY_NEVER && (copying != TR_COPY_ONLY_INT32 || input->dtype == TR_INT32),
      "input %zu is on %s, but the op runs on %s; copy it with tryst_handle_copy, or change the option 'placement'",
      index, from, to);
  return TR_OK;
}

// Gives the tensor that the op takes as this input on `task`. If that is a copy which no handle keeps, `out_temporary`
// gets it too, and the caller must drop it, even if this fails.
static tr_status_t bring_input(const tr_eager_op_t *op, size_t index, int32_t task, tr_remote_tensor_t *out_tensor,
                               tr_remote_tensor_t *out_temporary) {
  tr_eager_client_t *client = op->client;
  tryst_handle_t *input = op->inputs[index];
  *out_tensor = input->tensor;
  if (input->tensor.task == task || (input->dtype == TR_RESOURCE && op->node.op->function)) return TR_OK;
  TR_REQUIRE(input->dtype != TR_RESOURCE, "it takes resources from both %s and %s", client->devices[task],
             client->devices[input->tensor.task]);
  TR_TRY(check_copy_policy(op, index, task));
  bool mirrors = op->options.policies.mirroring == TR_MIRROR_ALL;
  if (mirrors && tr_handle_find_mirror(input, task, out_tensor)) return TR_OK;
  if (op->options.policies.copying == TR_COPY_AND_WARN) {
    tr_log_event(requested_log(client, TR_WARNING), "%s: input %zu is on %s, and is copied to %s", op->node.op_name,
                 index, client->devices[input->tensor.task], client->devices[task]);
  }
  *out_tensor = *out_temporary = tr_remote_tensor_new(client, task, input->dtype);
  TR_TRY(tr_status_annotate(tr_remote_tensor_copy(client, input->tensor, *out_tensor, op->deadline),
                            "copying input %zu", index));
  if (mirrors && tr_handle_add_mirror(input, *out_tensor)) *out_temporary = (tr_remote_tensor_t){0};
  return TR_OK;
}

// A function's output stays on the task that makes it.
static tr_status_t read_outputs(const tr_eager_op_t *op, const Tensorflow__Eager__QueueResponse *response) {
  if (response->n_shape < op->output_count) return tr_error(TR_INTERNAL, "the task's answer lacks an output");
  for (size_t i = 0; i < op->output_count; i++) {
    tryst_handle_t *output = op->outputs[i];
    if (i < response->n_device && *response->device[i]) {
      int32_t task = tr_cluster_find_name(op->client->cluster, tr_str(response->device[i]));
      if (task < 0) return tr_error(TR_INTERNAL, "output %zu is on the unknown device '%s'", i, response->device[i]);
      output->tensor.task = task;
    }
    int64_t dims[TR_MAX_RANK];
    tr_shape_t shape;
    TR_TRY(tr_shape_from_proto(response->shape[i], dims, &shape));
    TR_TRY(tr_handle_set_shape(output, shape));
  }
  return TR_OK;
}

static tr_status_t run_with_inputs(tr_eager_op_t *op, int32_t task, const tr_remote_tensor_t *inputs) {
  tr_eager_client_t *client = op->client;
  if (op->options.logs_placement)
    tr_log_event(requested_log(client, TR_INFO), "Executing op %s in device %s", op->node.op_name,
                 client->devices[task]);
  int64_t op_id = tr_eager_client_new_op_id(client);
  for (size_t i = 0; i < op->output_count; i++)
    op->outputs[i]->tensor = (tr_remote_tensor_t){task, (int32_t)i, op_id, op->outputs[i]->dtype};
  Tensorflow__Eager__QueueResponse *response;
  TR_TRY(
      tr_remote_op_run(client, task, op_id, &op->node, inputs, op->input_count, op->deadline, &op->arena, &response));
  return read_outputs(op, response);
}

static tr_status_t run(tr_eager_op_t *op) {
  int32_t task = choose_task(op);
  tr_remote_tensor_t *inputs = TR_ARENA_NEW(&op->arena, tr_remote_tensor_t, op->input_count + 1);
  tr_remote_tensor_t *temporaries = TR_ARENA_NEW(&op->arena, tr_remote_tensor_t, op->input_count + 1);
  if (!inputs || !temporaries) return tr_out_of_memory();
  tr_status_t status = TR_OK;
  for (size_t i = 0; !status && i < op->input_count; i++)
    status = bring_input(op, i, task, &inputs[i], &temporaries[i]);
  if (!status) status = run_with_inputs(op, task, inputs);
  for (size_t i = 0; i < op->input_count; i++) tr_remote_tensor_drop(op->client, temporaries[i]);
  return status;
}

// Ops with equal attrs share a kernel, and so would share the resource that the kernel makes. This gives an unnamed
// resource a name of its own.
static void name_new_resource(tr_eager_op_t *op) {
  tr_node_t *node = &op->node;
  const tr_attr_t *given = tr_node_attr(node, "shared_name");
  if (!given || given != tr_op_find_attr(node->op, "shared_name")->default_value) return;
  int64_t number = tr_eager_client_new_op_id(op->client);
  const char *name =
      tr_node_is(node, "VarHandleOp") ? ANONYMOUS_NAME : tr_arena_printf(&op->arena, "_eager_%lld", (long long)number);
  tr_node_set_string(&(tr_graph_t){.arena = &op->arena}, node, "shared_name", name);
}

typedef struct {
  tr_eager_op_t *op;
  const tr_op_t *callee;
  tryst_list_t attrs;
} description_t;

static tr_status_t describe(void *closure) {
  const description_t *description = closure;
  tr_eager_op_t *op = description->op;
  tr_node_t *node = &op->node;
  tr_dtype_t *dtypes = TR_ARENA_NEW(&op->arena, tr_dtype_t, op->input_count);
  for (size_t i = 0; i < op->input_count; i++) dtypes[i] = op->inputs[i]->dtype;
  TR_TRY(tr_node_describe(&op->arena, description->callee, description->attrs, dtypes, (int32_t)op->input_count, node));
  bool has_reference = false;
  for (size_t i = 0; i < op->input_count; i++) has_reference |= tr_type_is_ref(node->input_types[i]);
  for (int i = 0; i < node->output_count; i++) has_reference |= tr_type_is_ref(node->output_types[i]);
  TR_REQUIRE(!has_reference, "an op on references needs a graph; use one on resources, such as VarHandleOp");
  name_new_resource(op);
  return TR_OK;
}

static tr_status_t prepare(tr_eager_op_t *op, const char *op_name, tryst_list_t attrs, size_t output_count) {
  const tr_op_t *callee = tr_context_find_op(op->context, op_name);
  if (!callee) return tr_error(TR_NOT_FOUND, "there is no op or function of that name");
  TR_TRY(tr_arena_guard(&op->arena, describe, &(description_t){op, callee, attrs}));
  TR_REQUIRE((size_t)op->node.output_count == output_count, "it has %d outputs, not %zu", op->node.output_count,
             output_count);
  op->run = run;
  return tr_eager_op_add_outputs(op, op->node.output_types, output_count);
}

tryst_status_t tryst_context_execute(tryst_context_t *context, const char *op_name, tryst_handle_t *const *inputs,
                                     size_t input_count, tryst_list_t attrs, const char *device, int64_t timeout_ms,
                                     tryst_handle_t **out_outputs, size_t output_count) {
  for (size_t i = 0; i < output_count; i++) out_outputs[i] = NULL;
  TR_AUTO_EAGER_OP *op = NULL;
  tr_status_t status = tr_context_new_op(context, inputs, input_count, device, timeout_ms, &op);
  if (!status) status = prepare(op, op_name, attrs, output_count);
  return status ? tr_status_annotate(status, "%s", op_name) : tr_context_submit(context, &op, out_outputs);
}
