#include "graph/passes/composites.h"

#include "graph/passes/composite_ops.h"
#include "graph/passes/formula.h"
#include "graph/validate.h"
#include "tensor/proto.h"

// One step of a fused op. Its formula is applied to the value g, and x is its first argument. A step that is not listed
// here must be an op that takes g alone.
typedef struct {
  const char *name;
  const char *formula;
  int32_t argument_count;
  bool is_in_kernels;  // Whether the kernels of _FusedMatMul and the fused convolutions support it.
} fused_step_t;

static const fused_step_t steps[] = {
    {"BiasAdd", "BiasAdd(g, x)", 1, true},
    {"Add", "AddV2(g, x)", 1, true},
    {"FusedBatchNorm", "FusedBatchNormV3(g, x2, x3, x4, x5; is_training=false)", 4, true},
    {"Mul", "Mul(g, x)", 1, false},
    {"Identity", "g", 0, false},
    {"GeluExact", "Mul(Mul(g, 0.5), Erfc(Mul(g, -0.7071067811865476)))", 0, false},
    {"GeluApproximate",
     "Mul(Mul(g, 0.5), AddV2(1.0, Tanh(Mul(0.7978845608028654, AddV2(g, Mul(Mul(g, 0.044715), Square(g)))))))", 0,
     false},
    {"_MklSwish", "Mul(g, Sigmoid(g))", 0, false},
    {"_MklFusedMish", "Mul(g, Tanh(Softplus(g)))", 0, false},
    {"_FusedHardSwish", "Mul(g, RealDiv(Relu6(AddV2(g, 3.0)), 6.0))", 0, false},
};

static const fused_step_t *find_step(tr_str_t name) {
  for (const fused_step_t *step = steps; step < steps + TR_COUNT_OF(steps); step++) {
    if (tr_str_is(name, step->name)) return step;
  }
  return NULL;
}

typedef struct {
  tr_graph_t *graph;
  tr_node_t *node;
  tr_endpoint_t values[4];  // The values of g, g1, g2 and g3.
  int32_t next_argument;
} unfolding_t;

static tr_status_t build(unfolding_t *job, const char *formula, tr_endpoint_t *out_value) {
  tr_formula_scope_t scope = {job->graph, job->node, job->values, job->next_argument, job->node->inputs.items[0].node};
  return tr_formula_build(&scope, formula, out_value);
}

static tr_status_t apply_unary(unfolding_t *job, tr_str_t name) {
  tr_graph_t *graph = job->graph;
  const tr_op_t *op = tr_ops_find(graph->ops, tr_arena_strdup(graph->arena, name));
  if (!op || op->role != TR_ROLE_KERNEL || op->inputs.count != 1 || op->outputs.count != 1 ||
      op->outputs.items[0].count_attr)
    return tr_error(TR_UNIMPLEMENTED, "it has '%.*s' fused into it, which Tryst does not know", TR_STR_ARGS(name));
  TR_TRY(build(job, tr_arena_printf(graph->arena, "%s(g)", op->name), &job->values[0]));
  const tr_attr_t *alpha = tr_str_is(name, "LeakyRelu") ? tr_node_attr(job->node, "leakyrelu_alpha") : NULL;
  if (alpha) tr_node_set_attr(graph, tr_graph_node(graph, job->values[0].node), "alpha", alpha);
  return TR_OK;
}

static tr_status_t apply_step(unfolding_t *job, tr_str_t name) {
  const fused_step_t *step = find_step(name);
  if (!step) return apply_unary(job, name);
  TR_REQUIRE(job->next_argument + step->argument_count <= job->node->inputs.count &&
                 (step->argument_count < 2 || job->next_argument == 2),
             "it lacks the arguments of its '%s'", step->name);
  TR_TRY(build(job, step->formula, &job->values[0]));
  job->next_argument += step->argument_count;
  return TR_OK;
}

static tr_status_t apply_steps(unfolding_t *job, const char *attr) {
  tr_node_t *node = job->node;
  const tr_attr_t *layout = tr_node_optional_attr(node, "data_format", TR_ATTR_KIND(S));
  if (tr_node_is(node, "_FusedConv3D")) {  // BiasAdd has two names for the layouts of any rank.
    bool has_channels_first = layout && tr_str_is(tr_str_of_bytes(layout->s), "NCDHW");
    tr_node_set_string(job->graph, node, "data_format", has_channels_first ? "NCHW" : "NHWC");
  }
  if (!tr_op_find_attr(node->op, attr)->is_list) {  // A batch norm's activation, which follows its side inputs.
    while (job->next_argument < node->inputs.count) TR_TRY(apply_step(job, tr_str("Add")));
    return apply_step(job, tr_attr_string(node, attr));
  }
  const tr_attr_list_t *names = tr_attr_list(node, attr);
  for (size_t i = 0; i < names->n_s; i++) TR_TRY(apply_step(job, tr_str_of_bytes(names->s[i])));
  return TR_OK;
}

// Adds a constant vector, or a scalar if `count` is negative.
static tr_endpoint_t add_constant(const unfolding_t *job, tr_dtype_t dtype, const void *elements, int64_t count) {
  tr_graph_t *graph = job->graph;
  Tensorflow__TensorProto *proto = tr_message_new(&tensorflow__tensor_proto__descriptor, graph->arena);
  size_t size = (size_t)(count < 0 ? 1 : count) * tr_dtype_size(dtype);
  proto->dtype = (Tensorflow__DataType)dtype;
  proto->tensor_shape = tr_shape_to_proto((tr_shape_t){.rank = count >= 0, .dims = &count}, graph->arena);
  proto->tensor_content = (ProtobufCBinaryData){size, tr_arena_copy(graph->arena, elements, size)};
  tr_node_t *node = tr_graph_add_beside(graph, job->node, "Const", "Const");
  tr_node_new_attr(graph, node, "value", TR_ATTR_KIND(TENSOR))->tensor = proto;
  tr_node_set_dtype(graph, node, "dtype", dtype);
  tr_node_add_control(graph, node, job->node->inputs.items[0].node);
  tr_node_seal(graph, node);
  return tr_output(node, 0);
}

static void add_list_constants(unfolding_t *job, const tr_attr_list_t *list) {
  job->values[1] = add_constant(job, TR_INT64, list->i, (int64_t)list->n_i);
  int64_t rank = list->i[0] == 1 ? 1 : 1 + (int64_t)list->n_i;
  int64_t *shape = TR_ARENA_NEW(job->graph->arena, int64_t, rank);
  for (int64_t i = 0; i < rank; i++) shape[i] = i ? 1 : -1;
  job->values[3] = add_constant(job, TR_INT64, shape, rank);
}

static tr_status_t unfold(tr_graph_t *graph, tr_node_t *node, const tr_composite_t *composite, tr_endpoint_t *results) {
  unfolding_t job = {graph, node, {node->inputs.items[0]}, 0};
  int32_t first_new = graph->nodes.count;
  const char *formula = composite->formulas[0];
  const tr_attr_list_t *list = composite->list_attr ? tr_attr_list(node, composite->list_attr) : NULL;
  if (list && list->n_i) add_list_constants(&job, list);
  if (list && !list->n_i) formula = composite->formula_for_empty_list;
  if (tr_op_find_attr(node->op, "epsilon"))
    job.values[2] = add_constant(&job, TR_FLOAT, &(float){tr_attr_float(node, "epsilon")}, -1);
  TR_TRY(build(&job, formula, &results[0]));
  for (int32_t i = 1; i < node->output_count; i++) results[i] = (tr_endpoint_t){results[0].node, i};
  if (composite->formulas[1]) TR_TRY(build(&job, composite->formulas[1], &results[1]));
  job.values[0] = results[0];
  job.next_argument = composite->first_argument;
  if (composite->steps_attr) TR_TRY(apply_steps(&job, composite->steps_attr));
  results[0] = job.values[0];
  TR_REQUIRE(tr_type_dtype(tr_graph_type(graph, results[0])) == node->output_types[0], "its steps change the dtype");
  if (graph->nodes.count == first_new) {  // Some new node must inherit the node's control inputs.
    results[0] =
        tr_output(tr_graph_add_typed(graph, node, "Identity", "Identity", node->output_types[0], results[0]), 0);
  }
  for (int32_t id = first_new; id < graph->nodes.count; id++)
    tr_node_add_controls_of(graph, tr_graph_node(graph, id), node);
  return TR_OK;
}

// TensorFlow turns a ParallelConcat into a start node that allocates the output, and update nodes that write into it in
// place. This turns them back into a ParallelConcat.
static tr_status_t rejoin_concat(tr_graph_t *graph, tr_node_t *start) {
  const Tensorflow__TensorShapeProto *shape = tr_node_attr(start, "shape")->shape;
  TR_REQUIRE(shape && shape->n_dim && shape->dim[0]->size > 0 && shape->dim[0]->size < graph->nodes.count,
             "its shape does not fit its updates");
  int32_t count = (int32_t)shape->dim[0]->size;
  const tr_node_t **updates = TR_ARENA_NEW(graph->arena, const tr_node_t *, count);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    bool is_update = tr_node_is(node, "_ParallelConcatUpdate") && tr_node_is_composite(node) &&
                     node->inputs.items[0].node == start->id;
    if (is_update && tr_attr_int(node, "loc") < count) updates[tr_attr_int(node, "loc")] = node;
  }
  for (int32_t i = 0; i < count; i++) {
    TR_REQUIRE(updates[i], "nothing on its task fills in part %d", i);
    tr_node_add_input(graph, start, updates[i]->inputs.items[1]);
  }
  start->op_name = "ParallelConcat";
  start->op = tr_ops_find(graph->ops, start->op_name);
  tr_node_set_int(graph, start, "N", count);
  tr_node_set_dtype(graph, start, "T", start->output_types[0]);
  tr_node_seal(graph, start);
  return TR_OK;
}

// _FusedMatMul and the fused convolutions have kernels. But TensorFlow's oneDNN build may fuse steps into them that
// those kernels do not support, and such a node is decomposed too.
static const tr_composite_t *find_overfull_product(const tr_node_t *node) {
  static const tr_composite_t products[] = {
      {"_FusedMatMul", .formulas = {"MatMul(x0, x1)"}, .steps_attr = "fused_ops", 2},
      {"_FusedConv2D", .formulas = {"Conv2D(x0, x1)"}, .steps_attr = "fused_ops", 2},
      {"_FusedDepthwiseConv2dNative", .formulas = {"DepthwiseConv2dNative(x0, x1)"}, .steps_attr = "fused_ops", 2},
  };
  for (const tr_composite_t *product = products; product < products + TR_COUNT_OF(products); product++) {
    if (tr_node_role(node) != TR_ROLE_KERNEL || !tr_node_is(node, product->signature)) continue;
    const tr_attr_list_t *names = tr_attr_list(node, "fused_ops");
    for (size_t i = 0; i < names->n_s; i++) {
      const fused_step_t *step = find_step(tr_str_of_bytes(names->s[i]));
      if (step && !step->is_in_kernels) return product;
    }
  }
  return NULL;
}

tr_status_t tr_graph_decompose(tr_graph_t *graph, tr_node_t *node, const tr_endpoint_t **out_results) {
  *out_results = NULL;
  if (node->op_name[0] != '_') return TR_OK;
  const tr_composite_t *composite = tr_node_is_composite(node) ? node->op->kernel : find_overfull_product(node);
  if (!composite) return TR_OK;
  if (composite->plain) {
    node->op_name = composite->plain;
    node->op = tr_ops_find(graph->ops, composite->plain);
    return tr_graph_decompose(graph, node, out_results);
  }
  if (!composite->formulas[0]) return rejoin_concat(graph, node);
  // A _ParallelConcatStart must be rejoined before any of its updates is decomposed.
  tr_node_t *first = tr_graph_input_node(graph, node, 0);
  if (tr_node_is_composite(first) && tr_node_is(first, "_ParallelConcatStart")) TR_TRY(rejoin_concat(graph, first));
  tr_endpoint_t *results = TR_ARENA_NEW(graph->arena, tr_endpoint_t, node->output_count);
  *out_results = results;
  return unfold(graph, node, composite, results);
}
