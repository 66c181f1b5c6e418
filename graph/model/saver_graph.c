#include "graph/model/saver_graph.h"

#include "graph/graph_def.h"
#include "graph/model/node_defs.h"
#include "graph/passes/call_nodes.h"
#include "graph/passes/inline.h"
#include "graph/passes/prune.h"
#include "tensor/elements.h"
#include "tensor/proto.h"

static tr_str_t node_of(const char *tensor) { return tr_tensor_name_split(tensor + (*tensor == '^'), &(int32_t){0}); }

// The node that holds the file's name is replaced on the way. It becomes node 0, and `op` becomes node 1.
static tr_status_t import_ancestors(tr_graph_t *graph, const tr_model_saver_t *saver, const char *op) {
  tr_arena_t *arena = graph->arena;
  tr_index_t positions = {0};
  for (size_t i = 0; i < saver->def->n_node; i++)
    tr_index_add(&positions, arena, tr_str(saver->def->node[i]->name), (int32_t)i);
  TR_VECTOR(const char *) wanted = {0};
  TR_PUSH(arena, &wanted, saver->filename_tensor);
  TR_PUSH(arena, &wanted, op);
  TR_REQUIRE(!tr_str_equal(node_of(op), node_of(saver->filename_tensor)), "the saver's op '%s' is its file name", op);
  tr_index_t seen = {0};
  TR_VECTOR(Tensorflow__NodeDef *) nodes = {0};
  for (int32_t i = 0; i < wanted.count; i++) {
    tr_str_t name = node_of(wanted.items[i]);
    if (tr_index_add(&seen, arena, name, i) != i) continue;
    int32_t position = tr_index_get(&positions, name);
    if (position < 0) return tr_error(TR_NOT_FOUND, "the graph has no node '%.*s'", TR_STR_ARGS(name));
    Tensorflow__NodeDef *def = saver->def->node[position];
    if (i == 0) def = tr_string_constant_def(arena, def->name, saver->checkpoint, "");
    TR_PUSH(arena, &nodes, def);
    for (size_t j = 0; j < def->n_input; j++) TR_PUSH(arena, &wanted, def->input[j]);
  }
  return tr_graph_import(graph, &(tr_index_t){0},
                         &(Tensorflow__GraphDef){.node = nodes.items, .n_node = (size_t)nodes.count});
}

bool tr_saver_graph_is_new(const tr_saver_graph_t *copy, const tr_node_t *node) {
  return strncmp(node->name, copy->scope, strlen(copy->scope)) == 0;
}

static void make_new(const tr_saver_graph_t *copy, tr_node_t *node) {
  if (!tr_saver_graph_is_new(copy, node))
    node->name = tr_arena_printf(copy->graph.arena, "%s%s", copy->scope, node->name);
}

// The call becomes a NoOp that waits for the function's side effects and results.
static tr_status_t inline_call(tr_graph_t *graph, tr_node_t *call, tr_endpoint_t **out_results) {
  tr_invocation_t invocation = {
      call, tr_node_callee(graph, call), call->inputs.items, call->inputs.count, call->controls, TR_RUNS_NO_MORE};
  tr_inlined_t inlined;
  TR_TRY(tr_graph_inline(graph, &invocation, &inlined));
  TR_REQUIRE(inlined.result_count == call->output_count, "'%s' does not have the results of its function", call->name);
  tr_node_change_op(graph, call, "NoOp");
  call->inputs.count = call->controls.count = 0;
  tr_node_add_control(graph, call, inlined.done);
  for (int32_t i = 0; i < inlined.result_count; i++) tr_node_add_control(graph, call, inlined.results[i].node);
  *out_results = inlined.results;
  return TR_OK;
}

// Makes new nodes of all that depend on the file's name, and inlines the calls among them.
static tr_status_t copy_dependents(tr_saver_graph_t *copy) {
  tr_graph_t *graph = &copy->graph;
  int32_t count = graph->nodes.count;
  tr_endpoint_t **results = TR_ARENA_NEW(graph->arena, tr_endpoint_t *, count);
  for (int32_t id = 0; id < count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    for (int32_t i = 0; i < tr_node_source_count(node); i++) {
      if (tr_saver_graph_is_new(copy, tr_graph_node(graph, *tr_node_source(node, i)))) make_new(copy, node);
    }
    for (int32_t i = 0; i < node->inputs.count; i++) {
      tr_endpoint_t *input = &node->inputs.items[i];
      if (results[input->node]) *input = results[input->node][input->port];
    }
    if (tr_saver_graph_is_new(copy, node) && tr_node_role(node) == TR_ROLE_CALL)
      TR_TRY(inline_call(graph, node, &results[id]));
  }
  return TR_OK;
}

// An Identity on the default device would otherwise take a value there on its way between a file and a variable.
static void bypass_identities(tr_graph_t *graph) {
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    for (int32_t i = 0; i < node->inputs.count; i++) {
      const tr_node_t *source = tr_graph_input_node(graph, node, i);
      if (tr_node_is(source, "Identity") && source->inputs.count == 1 && !source->controls.count)
        node->inputs.items[i] = source->inputs.items[0];
    }
  }
}

tr_status_t tr_saver_graph_init(tr_saver_graph_t *copy, const tr_model_saver_t *saver, const char *op,
                                const char *scope, tr_arena_t *arena) {
  *copy = (tr_saver_graph_t){.graph = {.arena = arena, .ops = saver->ops, .library = &copy->library}, .scope = scope};
  tr_graph_t *graph = &copy->graph;
  TR_TRY(tr_library_add(&copy->library, arena, saver->def->library));
  TR_TRY(import_ancestors(graph, saver, op));
  for (int32_t id = 0; id < graph->nodes.count; id++)
    TR_REQUIRE(!tr_saver_graph_is_new(copy, tr_graph_node(graph, id)), "the name '%s' is reserved",
               tr_graph_node(graph, id)->name);
  copy->filename = tr_graph_node(graph, 0);
  make_new(copy, tr_graph_node(graph, 0));
  tr_node_t *root = tr_saver_graph_add(copy, "_all", "NoOp", "");
  tr_node_add_control(graph, root, 1);
  TR_PUSH(arena, &graph->roots, root->id);
  TR_TRY(tr_graph_prune(graph));
  TR_TRY(copy_dependents(copy));
  tr_graph_make_names_unique(graph);
  TR_TRY(tr_graph_prune(graph));
  bypass_identities(graph);
  return tr_graph_prune(graph);
}

tr_node_t *tr_saver_graph_add(tr_saver_graph_t *copy, const char *name, const char *op_name, const char *device) {
  name = tr_arena_printf(copy->graph.arena, "%s%s_%d", copy->scope, name, copy->added_count++);
  tr_node_t *node = tr_graph_add(&copy->graph, name, op_name);
  node->requested_device = device;
  return node;
}

tr_node_t *tr_saver_graph_add_root(tr_saver_graph_t *copy, const char *name, const char *op_name,
                                   const tr_node_t *companion) {
  tr_graph_t *graph = &copy->graph;
  tr_node_t *node = tr_saver_graph_add(copy, name, op_name, companion->requested_device);
  ProtobufCBinaryData *group = TR_ARENA_NEW(graph->arena, ProtobufCBinaryData, 1);
  *group = tr_bytes_of_str(tr_str(tr_arena_printf(graph->arena, "loc:@%s", companion->name)));
  tr_node_set_strings(graph, node, "_class", group, 1);
  TR_PUSH(graph->arena, &graph->roots, node->id);
  return node;
}

tr_node_t *tr_saver_graph_add_input(tr_saver_graph_t *copy, tr_dtype_t dtype, const char *device) {
  tr_node_t *node = tr_saver_graph_add(copy, "_input", "Placeholder", device);
  tr_node_set_dtype(&copy->graph, node, "dtype", dtype);
  return node;
}

tr_node_t *tr_saver_graph_add_constant(tr_saver_graph_t *copy, const char *name, Tensorflow__TensorProto *value,
                                       const char *device) {
  tr_node_t *node = tr_saver_graph_add(copy, name, "Const", device);
  tr_node_set_dtype(&copy->graph, node, "dtype", (tr_dtype_t)value->dtype);
  tr_node_new_attr(&copy->graph, node, "value", TR_ATTR_KIND(TENSOR))->tensor = value;
  return node;
}

tr_node_t *tr_saver_graph_add_strings(tr_saver_graph_t *copy, const char *name, tr_shape_t shape,
                                      const tr_str_t *strings, const char *device) {
  tr_arena_t *arena = copy->graph.arena;
  Tensorflow__TensorProto *value = tr_message_new(&tensorflow__tensor_proto__descriptor, arena);
  value->dtype = TENSORFLOW__DATA_TYPE__DT_STRING;
  value->tensor_shape = tr_shape_to_proto(shape, arena);
  value->n_string_val = (size_t)tr_shape_product(shape, 0, shape.rank);
  value->string_val = TR_ARENA_NEW(arena, ProtobufCBinaryData, value->n_string_val);
  for (size_t i = 0; i < value->n_string_val; i++) value->string_val[i] = tr_bytes_of_str(strings[i]);
  return tr_saver_graph_add_constant(copy, name, value, device);
}

void tr_saver_graph_add_listing(tr_saver_graph_t *copy, tr_node_t *node, const tr_node_t *key, const tr_str_t *names,
                                const tr_str_t *slices, int32_t count) {
  const char *device = node->requested_device;
  const tr_node_t *names_node = tr_saver_graph_add_strings(copy, "_names", TR_SHAPE(count), names, device);
  const tr_node_t *slices_node = tr_saver_graph_add_strings(copy, "_slices", TR_SHAPE(count), slices, device);
  tr_node_add_input(&copy->graph, node, tr_output(key, 0));
  tr_node_add_input(&copy->graph, node, tr_output(names_node, 0));
  tr_node_add_input(&copy->graph, node, tr_output(slices_node, 0));
}

const char *tr_saver_graph_tensor_name(const tr_saver_graph_t *copy, tr_endpoint_t tensor) {
  return tr_arena_printf(copy->graph.arena, "%s:%d", tr_graph_node(&copy->graph, tensor.node)->name, tensor.port);
}

const char *tr_saver_graph_home(const tr_saver_graph_t *copy, const tr_node_t *node) {
  tr_type_t type = node->inputs.count ? tr_graph_type(&copy->graph, node->inputs.items[0]) : TR_NO_DTYPE;
  if (type == TR_RESOURCE || tr_type_is_ref(type)) node = tr_graph_input_node(&copy->graph, node, 0);
  return node->requested_device;
}

static tr_status_t split_strings(const Tensorflow__TensorProto *proto, int32_t count, tr_arena_t *arena,
                                 tr_str_t *out_strings) {
  TR_AUTO_TENSOR tensor = {0};
  TR_TRY(tr_tensor_from_proto(NULL, proto, &tensor));
  TR_REQUIRE(tensor.dtype == TR_STRING && tensor.count == count, "it is not %d strings", count);
  for (int32_t i = 0; i < count; i++) {
    tr_str_t text = tr_tensor_string(&tensor, i);
    if (!(out_strings[i].data = tr_arena_strdup(arena, text))) return tr_out_of_memory();
    out_strings[i].size = text.size;
  }
  return TR_OK;
}

tr_status_t tr_saver_graph_strings(const tr_saver_graph_t *copy, const tr_node_t *node, int input, int32_t count,
                                   tr_str_t **out_strings) {
  TR_REQUIRE(input < node->inputs.count, "'%s' lacks an input", node->name);
  const tr_node_t *source = tr_graph_input_node(&copy->graph, node, input);
  TR_REQUIRE(tr_node_role(source) == TR_ROLE_CONST, "'%s' is not a constant", source->name);
  *out_strings = TR_ARENA_NEW(copy->graph.arena, tr_str_t, count);
  tr_arena_t unguarded = {0};  // A guarded arena could jump past the release of the tensor.
  tr_status_t status = split_strings(tr_node_attr(source, "value")->tensor, count, &unguarded, *out_strings);
  tr_arena_adopt(copy->graph.arena, &unguarded);
  return tr_status_annotate(status, "'%s'", source->name);
}

tr_status_t tr_saver_graph_export(tr_saver_graph_t *copy, Tensorflow__GraphDef **out_nodes) {
  tr_graph_t *graph = &copy->graph;
  TR_TRY(tr_graph_prune(graph));
  Tensorflow__GraphDef *def = *out_nodes = tr_message_new(&tensorflow__graph_def__descriptor, graph->arena);
  def->node = TR_ARENA_NEW(graph->arena, Tensorflow__NodeDef *, graph->nodes.count);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    if (tr_saver_graph_is_new(copy, node))
      def->node[def->n_node++] = tr_node_export(graph, node, node->requested_device);
  }
  return TR_OK;
}
