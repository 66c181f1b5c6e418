#include "graph/passes/inline.h"

#include "graph/communication.h"
#include "graph/passes/effects.h"
#include "graph/validate.h"

// A run of tensors that has a name in a function's body: an argument, or a node with its outputs.
typedef struct {
  int32_t first_node;
  int32_t length;  // For an argument, its number of tensors, each of which has an Identity. -1 for a node.
} symbol_t;

typedef struct {
  tr_graph_t *graph;
  const tr_invocation_t *invocation;
  tr_node_t call;  // The function as an op, with the attrs of this invocation. It is in no graph.
  tr_index_t names;
  TR_VECTOR(symbol_t) symbols;
  tr_node_t *start;
  int32_t first_body_node;
  bool shares_loops;
} inliner_t;

tr_status_t tr_graph_find_function(const tr_graph_t *graph, const Tensorflow__NameAttrList *function,
                                   const tr_op_t **out_function) {
  *out_function = tr_library_find(graph->library, function->name);
  return *out_function ? TR_OK : tr_error(TR_NOT_FOUND, "function '%s' is not defined", function->name);
}

static tr_status_t define(inliner_t *inliner, const char *name, symbol_t symbol) {
  int32_t position = inliner->symbols.count;
  TR_REQUIRE(tr_index_add(&inliner->names, inliner->graph->arena, tr_str(name), position) == position,
             "'%s' is defined twice", name);
  TR_PUSH(inliner->graph->arena, &inliner->symbols, symbol);
  return TR_OK;
}

static tr_status_t look_up(const inliner_t *inliner, tr_str_t name, symbol_t *out_symbol) {
  int32_t position = tr_index_get(&inliner->names, name);
  TR_REQUIRE(position >= 0, "'%.*s' is not defined", TR_STR_ARGS(name));
  *out_symbol = inliner->symbols.items[position];
  return TR_OK;
}

// Finds the ports of the output argument `name`.
static tr_status_t find_output(const tr_node_t *node, tr_str_t name, int32_t *out_first, int32_t *out_length) {
  *out_first = 0;
  for (int i = 0; i < node->op->outputs.count; i++) {
    *out_length = tr_arg_length(node, &node->op->outputs.items[i]);
    if (tr_str_is(name, node->op->outputs.items[i].name)) return TR_OK;
    *out_first += *out_length;
  }
  return tr_invalid("op '%s' has no output '%.*s'", node->op_name, TR_STR_ARGS(name));
}

// Appends to the inputs of `consumer` what "argument", "node:output" or either with ":index" stands for.
static tr_status_t add_inputs(inliner_t *inliner, const char *reference, tr_node_t *consumer) {
  tr_str_t rest = tr_str(reference);
  symbol_t symbol = {0};
  TR_TRY(look_up(inliner, tr_str_split(&rest, ':'), &symbol));
  bool is_argument = symbol.length >= 0;
  int32_t first = 0;
  int32_t length = symbol.length;
  if (!is_argument) {
    const tr_node_t *source = tr_graph_node(inliner->graph, symbol.first_node);
    if (!source->op) {  // A step that needs this node fails anyway, so any port will do.
      tr_node_add_input(inliner->graph, consumer, tr_output(source, 0));
      return TR_OK;
    }
    TR_TRY(find_output(source, tr_str_split(&rest, ':'), &first, &length));
  }
  if (rest.size) {
    int32_t index;
    TR_REQUIRE(tr_str_to_index(rest, &index) && index < length, "'%s' is out of range", reference);
    first += index;
    length = 1;
  }
  for (int32_t i = first; i < first + length; i++) {
    tr_endpoint_t input =
        is_argument ? (tr_endpoint_t){symbol.first_node + i, 0} : (tr_endpoint_t){symbol.first_node, i};
    tr_node_add_input(inliner->graph, consumer, input);
  }
  return TR_OK;
}

static tr_status_t add_control(inliner_t *inliner, const char *name, tr_node_t *consumer) {
  symbol_t symbol = {0};
  TR_TRY(look_up(inliner, tr_str(name), &symbol));
  if (symbol.length) tr_node_add_control(inliner->graph, consumer, symbol.first_node);
  return TR_OK;
}

static tr_status_t bind_call(inliner_t *inliner) {
  tr_graph_t *graph = inliner->graph;
  const tr_invocation_t *invocation = inliner->invocation;
  tr_node_t *call = &inliner->call;
  TR_TRY(tr_graph_find_function(graph, invocation->function, &call->op));
  for (size_t i = 0; i < invocation->function->n_attr; i++) {
    tr_node_set_attr(graph, call, invocation->function->attr[i]->key, invocation->function->attr[i]->value);
  }
  call->op_name = call->op->name;
  call->name = tr_arena_printf(graph->arena, "%s/%s", invocation->caller->name, call->op_name);
  for (char *c = (char *)call->name; (c = strpbrk(c, ":^"));) *c = '_';
  call->task = invocation->caller->task;
  call->requested_device = invocation->caller->requested_device;
  call->inputs.items = (tr_endpoint_t *)invocation->args;
  call->inputs.count = invocation->arg_count;
  int32_t input_count;
  TR_TRY(tr_node_infer_types(graph->arena, call, &input_count));
  return tr_node_check_inputs(graph, call, input_count);
}

static tr_node_t *add_identity(inliner_t *inliner, const char *suffix, tr_type_t type, tr_endpoint_t input) {
  tr_node_t *identity =
      tr_graph_add_typed(inliner->graph, &inliner->call, suffix, "Identity", tr_type_dtype(type), input);
  identity->follows_input = true;
  return identity;
}

static tr_status_t add_arguments(inliner_t *inliner) {
  tr_graph_t *graph = inliner->graph;
  const tr_node_t *call = &inliner->call;
  tr_node_t *gate = tr_graph_add_no_op(graph, call, "gate");
  tr_node_add_controls_of(graph, gate, &(tr_node_t){.controls = inliner->invocation->controls});
  inliner->start = tr_graph_add_no_op(graph, call, "start");
  tr_node_add_controls_of(graph, inliner->start, gate);
  for (int32_t i = 0, next = 0; i < call->op->inputs.count; i++) {
    const tr_arg_def_t *arg = &call->op->inputs.items[i];
    symbol_t symbol = {graph->nodes.count, tr_arg_length(call, arg)};
    TR_TRY(define(inliner, arg->name, symbol));
    for (int32_t j = 0; j < symbol.length; j++, next++) {
      tr_node_t *identity = add_identity(inliner, "input", call->input_types[next], call->inputs.items[next]);
      if (gate->controls.count)
        tr_node_add_control(graph, identity, gate->controls.count > 1 ? gate->id : gate->controls.items[0]);
      if (inliner->invocation->must_run != TR_RUNS_NO_MORE) tr_node_add_control(graph, inliner->start, identity->id);
    }
  }
  return TR_OK;
}

static tr_attr_t *substitute(inliner_t *inliner, tr_attr_t *value);

static Tensorflow__NameAttrList *substitute_in_function(inliner_t *inliner, Tensorflow__NameAttrList *function) {
  if (!function->n_attr) return function;
  tr_arena_t *arena = inliner->graph->arena;
  function = tr_arena_copy(arena, function, sizeof *function);
  function->attr = tr_arena_copy(arena, function->attr, function->n_attr * sizeof(void *));
  for (size_t i = 0; i < function->n_attr; i++) {
    function->attr[i] = tr_arena_copy(arena, function->attr[i], sizeof *function->attr[i]);
    function->attr[i]->value = substitute(inliner, function->attr[i]->value);
  }
  return function;
}

// Fills placeholders from the invocation's attrs. One that has no value there gives NULL, which means "missing".
static tr_attr_t *substitute(inliner_t *inliner, tr_attr_t *value) {
  if (!value) return NULL;
  if (value->value_case == TR_ATTR_KIND(PLACEHOLDER))
    return (tr_attr_t *)tr_node_attr(&inliner->call, value->placeholder);
  if (value->value_case != TR_ATTR_KIND(FUNC)) return value;
  value = tr_arena_copy(inliner->graph->arena, value, sizeof *value);
  value->func = substitute_in_function(inliner, value->func);
  return value;
}

// A `_class` attr names a node of the body, so it needs the same prefix as the inlined nodes.
static void rename_classes(inliner_t *inliner, const tr_attr_list_t *classes, tr_node_t *node) {
  tr_arena_t *arena = inliner->graph->arena;
  ProtobufCBinaryData *renamed = TR_ARENA_NEW(arena, ProtobufCBinaryData, classes->n_s);
  for (size_t i = 0; i < classes->n_s; i++) {
    tr_str_t name = tr_str_of_bytes(classes->s[i]);
    if (tr_str_consume(&name, "loc:@"))
      renamed[i] =
          tr_bytes_of_str(tr_str(tr_arena_printf(arena, "loc:@%s/%.*s", inliner->call.name, TR_STR_ARGS(name))));
  }
  tr_node_set_strings(inliner->graph, node, "_class", renamed, classes->n_s);
}

static tr_status_t add_body_node(inliner_t *inliner, const Tensorflow__NodeDef *def, int32_t *out_input_count) {
  tr_graph_t *graph = inliner->graph;
  tr_node_t *node = tr_graph_add(graph, tr_arena_printf(graph->arena, "%s/%s", inliner->call.name, def->name), def->op);
  node->requested_device = *def->device ? def->device : inliner->call.requested_device;
  node->task = inliner->call.task;
  TR_TRY(define(inliner, def->name, (symbol_t){node->id, -1}));
  for (size_t i = 0; i < def->n_attr; i++) {
    const char *key = def->attr[i]->key;
    tr_attr_t *value = substitute(inliner, def->attr[i]->value);
    if (!value) continue;
    if (strcmp(key, "_class") == 0) {
      if (value->value_case == TR_ATTR_KIND(LIST)) rename_classes(inliner, value->list, node);
    } else if (strcmp(key, "frame_name") == 0 && value->value_case == TR_ATTR_KIND(S) &&
               !inliner->shares_loops) {  // Each copy has loops of its own.
      tr_str_t name = tr_str_of_bytes(value->s);
      tr_node_set_string(graph, node, key,
                         tr_arena_printf(graph->arena, "%s/%.*s", inliner->call.name, TR_STR_ARGS(name)));
    } else {
      tr_node_set_attr(graph, node, key, value);
    }
  }
  TR_TRY(tr_node_fault(node, tr_node_resolve_global_transfer(graph, node)));
  return tr_node_fault(node, tr_node_infer_types(graph->arena, node, out_input_count));
}

static tr_status_t connect_body_node(inliner_t *inliner, const Tensorflow__NodeDef *def, tr_node_t *node,
                                     int32_t input_count) {
  for (size_t i = 0; i < def->n_input; i++) {
    const char *input = def->input[i];
    TR_TRY(*input == '^' ? add_control(inliner, input + 1, node) : add_inputs(inliner, input, node));
  }
  if (!tr_node_source_count(node)) tr_node_add_control(inliner->graph, node, inliner->start->id);
  return tr_node_check_inputs(inliner->graph, node, input_count);
}

static tr_status_t add_body(inliner_t *inliner) {
  const Tensorflow__FunctionDef *def = inliner->call.op->function;
  tr_graph_t *graph = inliner->graph;
  int32_t first = inliner->first_body_node = graph->nodes.count;
  TR_REQUIRE(first < TR_MAX_NODES && def->n_node_def <= (size_t)(TR_MAX_NODES - first),
             "with its functions, the graph has more than the limit of %d nodes", TR_MAX_NODES);
  int32_t *input_counts = TR_ARENA_NEW(graph->arena, int32_t, def->n_node_def);
  for (size_t i = 0; i < def->n_node_def; i++) TR_TRY(add_body_node(inliner, def->node_def[i], &input_counts[i]));
  for (size_t i = 0; i < def->n_node_def; i++) {
    tr_node_t *node = tr_graph_node(graph, first + (int32_t)i);
    TR_TRY(tr_node_fault(node, connect_body_node(inliner, def->node_def[i], node, input_counts[i])));
  }
  return TR_OK;
}

// The body's name for each output argument, or NULL.
static const char **find_returns(tr_arena_t *arena, const tr_op_t *function) {
  tr_index_t positions = {0};
  for (int i = 0; i < function->outputs.count; i++)
    tr_index_add(&positions, arena, tr_str(function->outputs.items[i].name), i);
  const char **returns = TR_ARENA_NEW(arena, const char *, function->outputs.count);
  for (size_t i = 0; i < function->function->n_ret; i++) {
    int32_t position = tr_index_get(&positions, tr_str(function->function->ret[i]->key));
    if (position >= 0) returns[position] = function->function->ret[i]->value;
  }
  return returns;
}

static tr_status_t add_results(inliner_t *inliner, tr_inlined_t *out_inlined) {
  tr_graph_t *graph = inliner->graph;
  const tr_node_t *call = &inliner->call;
  const Tensorflow__FunctionDef *def = call->op->function;
  tr_node_t *done = tr_graph_add_no_op(graph, call, "done");
  tr_node_add_control(graph, done, inliner->start->id);
  for (size_t i = 0; i < def->n_control_ret; i++) TR_TRY(add_control(inliner, def->control_ret[i]->value, done));
  if (inliner->invocation->must_run == TR_RUNS_STATEFUL)
    tr_graph_await_stateful_nodes(graph, inliner->first_body_node, done->id, done);

  tr_node_t sink = {.op = call->op, .input_types = call->output_types};
  const char **returns = find_returns(graph->arena, call->op);
  for (int i = 0; i < call->op->outputs.count; i++) {
    TR_REQUIRE(returns[i], "it does not return '%s'", call->op->outputs.items[i].name);
    TR_TRY(add_inputs(inliner, returns[i], &sink));
  }
  TR_TRY(tr_status_annotate(tr_node_check_inputs(graph, &sink, call->output_count), "its return"));
  for (int i = 0; i < sink.inputs.count; i++) {
    if (inliner->invocation->must_run == TR_RUNS_RESULTS)
      tr_node_add_control(graph, done,
                          add_identity(inliner, "result", call->output_types[i], sink.inputs.items[i])->id);
    tr_node_t *identity = add_identity(inliner, "output", call->output_types[i], sink.inputs.items[i]);
    tr_node_add_control(graph, identity, done->id);
    sink.inputs.items[i] = tr_output(identity, 0);
  }
  *out_inlined = (tr_inlined_t){call->op, sink.inputs.items, sink.inputs.count, done->id};
  return TR_OK;
}

static tr_status_t expand(inliner_t *inliner, tr_inlined_t *out_inlined) {
  tr_status_t status = bind_call(inliner);
  if (!status) status = add_arguments(inliner);
  if (!status) status = add_body(inliner);
  if (!status) status = add_results(inliner, out_inlined);
  return inliner->call.op ? tr_status_annotate(status, "function '%s'", inliner->call.op->name) : status;
}

tr_status_t tr_graph_inline(tr_graph_t *graph, const tr_invocation_t *invocation, tr_inlined_t *out_inlined) {
  return expand(&(inliner_t){.graph = graph, .invocation = invocation}, out_inlined);
}

tr_status_t tr_graph_inline_component(tr_graph_t *graph, const tr_invocation_t *invocation, tr_inlined_t *out_inlined) {
  return expand(&(inliner_t){.graph = graph, .invocation = invocation, .shares_loops = true}, out_inlined);
}

const bool *tr_function_find_invariants(tr_arena_t *arena, const tr_op_t *function, int32_t count) {
  enum { MAX_HOPS = 8 };
  bool *is_invariant = TR_ARENA_NEW(arena, bool, count);
  if (function->attrs.count || function->inputs.count != count || function->outputs.count != count) return is_invariant;
  const Tensorflow__FunctionDef *def = function->function;
  tr_index_t identities = {0};
  for (size_t i = 0; i < def->n_node_def; i++) {
    const Tensorflow__NodeDef *node = def->node_def[i];
    if (strcmp(node->op, "Identity") == 0 && node->n_input == 1)
      tr_index_add(&identities, arena, tr_str(node->name), (int32_t)i);
  }
  const char **returns = find_returns(arena, function);
  for (int32_t i = 0; i < count; i++) {
    const char *source = returns[i];
    for (int hops = 0; source && hops < MAX_HOPS && !is_invariant[i]; hops++) {
      is_invariant[i] = strcmp(source, function->inputs.items[i].name) == 0;
      int32_t identity = tr_index_get(&identities, (tr_str_t){source, strcspn(source, ":")});
      source = identity < 0 ? NULL : def->node_def[identity]->input[0];
    }
  }
  return is_invariant;
}
