#include "graph/passes/optimizer_passes.h"
#include "graph/passes/rewrite.h"
#include "tensor/proto.h"

enum {
  MAX_FOLDED_BYTES = 10 << 20,  // A larger result is folded only if the inputs were as large.
  MAX_FOLDED_CONTROLS = 4,
  MAX_FOLDED_INPUTS = 1024,
};

typedef struct {
  tr_graph_t *graph;
  tr_tensor_t value;
  Tensorflow__TensorProto *proto;
} keeping_t;

static tr_status_t keep_value(void *context) {
  keeping_t *job = context;
  TR_TRY(tr_tensor_to_proto(&job->value, job->graph->arena, &job->proto));
  ProtobufCBinaryData *content = &job->proto->tensor_content;
  content->data = tr_arena_copy(job->graph->arena, content->data, content->len);
  return TR_OK;
}

// Returns the node's value, or NULL if it is not to be folded. Any error will come up again if a step runs the node.
static Tensorflow__TensorProto *evaluate(tr_graph_t *graph, const tr_optimizer_options_t *optimizer,
                                         const tr_node_t *node) {
  tr_tensor_t *inputs = TR_ARENA_NEW(graph->arena, tr_tensor_t, node->inputs.count);
  tr_status_t status = TR_OK;
  size_t input_size = 0;
  for (int i = 0; i < node->inputs.count && !status; i++) {
    status = tr_tensor_from_proto(optimizer->memory, tr_node_attr(tr_graph_input_node(graph, node, i), "value")->tensor,
                                  &inputs[i]);
    if (!status && inputs[i].dtype != node->input_types[i]) status = tr_invalid("the constant has the wrong dtype");
    input_size += tr_tensor_bytes(&inputs[i]);
  }
  keeping_t job = {.graph = graph};
  bool is_folded = !status && optimizer->evaluate(optimizer->context, node, inputs, &job.value) &&
                   job.value.dtype == node->output_types[0] &&
                   tr_tensor_bytes(&job.value) <= TR_MAX(input_size, MAX_FOLDED_BYTES);
  if (is_folded) status = tr_arena_guard(graph->arena, keep_value, &job);
  is_folded &= !status;
  tr_status_free(status);
  tr_tensor_release(&job.value);
  for (int i = 0; i < node->inputs.count; i++) tr_tensor_release(&inputs[i]);
  return is_folded ? job.proto : NULL;
}

bool tr_node_fold(tr_graph_t *graph, const tr_optimizer_options_t *optimizer, tr_node_t *node) {
  if (tr_node_role(node) != TR_ROLE_KERNEL || node->output_count != 1) return false;
  if (!node->inputs.count || node->inputs.count > MAX_FOLDED_INPUTS || !tr_node_is_pure(graph, node)) return false;
  for (int i = 0; i < node->inputs.count; i++) {
    const tr_node_t *source = tr_graph_input_node(graph, node, i);
    if (tr_node_role(source) != TR_ROLE_CONST || source->controls.count > MAX_FOLDED_CONTROLS) return false;
  }
  Tensorflow__TensorProto *value = evaluate(graph, optimizer, node);
  if (!value) return false;
  for (int i = 0; i < node->inputs.count; i++)
    tr_node_add_controls_of(graph, node, tr_graph_input_node(graph, node, i));
  node->inputs.count = 0;
  tr_node_normalize_controls(node);
  tr_node_change_op(graph, node, "Const");
  tr_node_new_attr(graph, node, "value", TR_ATTR_KIND(TENSOR))->tensor = value;
  tr_node_set_dtype(graph, node, "dtype", (tr_dtype_t)value->dtype);
  tr_node_seal(graph, node);
  return true;
}
