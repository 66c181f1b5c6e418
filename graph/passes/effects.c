#include "graph/passes/effects.h"

bool tr_op_is_random(const tr_op_t *op) {
  if (!op || op->function || !op->is_stateful || !tr_op_find_attr(op, "seed2")) return false;
  return !tr_op_find_attr(op, "shared_name");  // A queue that shuffles keeps its stream in its resource.
}

// Whether Grappler refuses to inline a function if that would drop this node. It accepts dropping variable reads,
// random ops, and the ops that a traced function leaves out of its control outputs.
static bool must_survive(const tr_graph_t *graph, const Tensorflow__NodeDef *node) {
  static const char *const exempt[] = {"ReadVariableOp",
                                       "SaveV2",
                                       "RestoreV2",
                                       "Send",
                                       "Recv",
                                       "CollectiveReduce",
                                       "CollectiveGather",
                                       "CollectiveBcastSend",
                                       "CollectiveBcastRecv",
                                       "CollectiveBcastSendV2",
                                       "CollectiveBcastRecvV2"};
  const tr_op_t *op = tr_library_find(graph->library, node->op);
  if (op) return op->function->signature->is_stateful;
  op = tr_ops_find(graph->ops, node->op);
  if (!op || !op->is_stateful || tr_op_is_random(op)) return false;
  for (size_t i = 0; i < TR_COUNT_OF(exempt); i++) {
    if (strcmp(node->op, exempt[i]) == 0) return false;
  }
  return true;
}

typedef struct {
  tr_arena_t *arena;
  tr_index_t positions;  // Of the function's nodes, by name.
  bool *is_needed;
  tr_ints_t unvisited;
} search_t;

// `reference` is "^node", "node:output:index" or an argument's name.
static void need(search_t *search, const char *reference) {
  reference += *reference == '^';
  int32_t position = tr_index_get(&search->positions, (tr_str_t){reference, strcspn(reference, ":")});
  if (position < 0 || search->is_needed[position]) return;
  search->is_needed[position] = true;
  TR_PUSH(search->arena, &search->unvisited, position);
}

bool tr_function_effects_are_awaited(const tr_graph_t *graph, const tr_op_t *function, tr_awaited_part_t awaited) {
  const Tensorflow__FunctionDef *def = function->function;
  search_t search = {graph->arena, .is_needed = TR_ARENA_NEW(graph->arena, bool, def->n_node_def)};
  for (size_t i = 0; i < def->n_node_def; i++)
    tr_index_add(&search.positions, graph->arena, tr_str(def->node_def[i]->name), (int32_t)i);
  for (size_t i = 0; awaited == TR_AWAITS_RESULTS && i < def->n_ret; i++) need(&search, def->ret[i]->value);
  for (size_t i = 0; awaited == TR_AWAITS_CONTROL_OUTPUTS && i < def->n_control_ret; i++)
    need(&search, def->control_ret[i]->value);
  while (search.unvisited.count) {
    const Tensorflow__NodeDef *node = def->node_def[search.unvisited.items[--search.unvisited.count]];
    for (size_t i = 0; i < node->n_input; i++) need(&search, node->input[i]);
  }
  for (size_t i = 0; i < def->n_node_def; i++) {
    if (!search.is_needed[i] && must_survive(graph, def->node_def[i])) return false;
  }
  return true;
}

// A loop is identified by the id of one of its Enter nodes.
enum { NO_LOOP = -1, UNSEEN = -2, OPEN = -3 };

typedef struct {
  int32_t loop;  // The innermost one that the node runs in.
  int32_t loop_of_outputs;
} nesting_t;

typedef struct {
  tr_graph_t *graph;
  int32_t first;
  int32_t end;
  nesting_t *nestings;  // Indexed by a node's id minus `first`.
  tr_ints_t path;
  tr_index_t gates_by_frame;
  tr_ints_t gates;
} inlined_body_t;

static nesting_t *nesting_of(const inlined_body_t *body, int32_t id) { return &body->nestings[id - body->first]; }

// Any source but a back edge tells which loop a node is in. Returns -1 for a node that has none in the body.
static int32_t forward_source(const inlined_body_t *body, const tr_node_t *node) {
  for (int i = 0; i < tr_node_source_count(node); i++) {
    int32_t source = *tr_node_source(node, i);
    if (source >= body->first && source < body->end && !tr_is_back_edge(tr_graph_node(body->graph, source), node))
      return source;
  }
  return -1;
}

// A cycle counts as being in no loop. Pruning reports it later.
static void find_nesting(inlined_body_t *body, int32_t id) {
  for (; id >= 0 && nesting_of(body, id)->loop == UNSEEN; id = forward_source(body, tr_graph_node(body->graph, id))) {
    *nesting_of(body, id) = (nesting_t){OPEN, NO_LOOP};
    TR_PUSH(body->graph->arena, &body->path, id);
  }
  int32_t loop = id < 0 ? NO_LOOP : nesting_of(body, id)->loop_of_outputs;
  while (body->path.count) {
    const tr_node_t *node = tr_graph_node(body->graph, body->path.items[--body->path.count]);
    nesting_of(body, node->id)->loop = loop;
    if (tr_node_role(node) == TR_ROLE_ENTER) loop = node->id;
    if (tr_node_role(node) == TR_ROLE_EXIT && loop != NO_LOOP) loop = nesting_of(body, loop)->loop;
    nesting_of(body, node->id)->loop_of_outputs = loop;
  }
}

static tr_str_t frame_name(const inlined_body_t *body, int32_t loop) {
  return loop == NO_LOOP ? tr_str("") : tr_attr_string(tr_graph_node(body->graph, loop), "frame_name");
}

// A gate runs once its controls have run or are dead, so it can wait for nodes in either branch of a condition.
static tr_node_t *add_gate(inlined_body_t *body, int32_t loop, tr_node_t *follower) {
  if (tr_index_add(&body->gates_by_frame, body->graph->arena, frame_name(body, loop), body->gates.count) <
      body->gates.count)
    return NULL;
  tr_node_t *gate = tr_graph_add_beside(body->graph, follower, "effects", "ControlTrigger");
  tr_node_seal(body->graph, gate);
  TR_PUSH(body->graph->arena, &body->gates, gate->id);
  tr_node_add_control(body->graph, follower, gate->id);
  return gate;
}

static tr_node_t *input_with_role(const tr_graph_t *graph, const tr_node_t *node, tr_role_t role) {
  for (int i = 0; node && i < node->inputs.count; i++) {
    if (tr_node_role(tr_graph_input_node(graph, node, i)) == role) return tr_graph_input_node(graph, node, i);
  }
  return NULL;
}

// One variable of each loop passes the gate in every iteration, so its Exit comes after all of the loop's effects.
static void gate_loop(inlined_body_t *body, tr_node_t *exit) {
  tr_graph_t *graph = body->graph;
  const tr_node_t *merge = input_with_role(graph, input_with_role(graph, exit, TR_ROLE_SWITCH), TR_ROLE_MERGE);
  tr_node_t *next = input_with_role(graph, merge, TR_ROLE_NEXT_ITERATION);
  tr_node_t *gate = next ? add_gate(body, nesting_of(body, exit->id)->loop, exit) : NULL;
  if (!gate) return;
  tr_node_add_control(graph, gate, merge->id);
  tr_node_add_control(graph, next, gate->id);
}

static bool has_control_flow(const tr_graph_t *graph, int32_t first, int32_t end) {
  for (int32_t id = first; id < end; id++) {
    tr_role_t role = tr_node_role(tr_graph_node(graph, id));
    if (role == TR_ROLE_SWITCH || role == TR_ROLE_ENTER) return true;
  }
  return false;
}

static void await_through_gates(tr_graph_t *graph, int32_t first, int32_t end, tr_node_t *done) {
  inlined_body_t body = {graph, first, end, .nestings = TR_ARENA_NEW(graph->arena, nesting_t, end - first)};
  for (int32_t id = first; id < end; id++) nesting_of(&body, id)->loop = UNSEEN;
  for (int32_t id = first; id < end; id++) find_nesting(&body, id);
  tr_node_t *outer_gate = add_gate(&body, NO_LOOP, done);
  tr_node_add_control(graph, outer_gate, done->controls.items[0]);  // This puts it in the caller's frame.
  for (int32_t id = first; id < end; id++) {
    if (tr_node_role(tr_graph_node(graph, id)) == TR_ROLE_EXIT) gate_loop(&body, tr_graph_node(graph, id));
  }
  for (int32_t id = first; id < end; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    if (!node->op || !(node->op->is_stateful || node->op->role == TR_ROLE_EXIT)) continue;
    int32_t gate = tr_index_get(&body.gates_by_frame, frame_name(&body, nesting_of(&body, id)->loop_of_outputs));
    if (gate >= 0) tr_node_add_control(graph, tr_graph_node(graph, body.gates.items[gate]), id);
  }
}

void tr_graph_await_stateful_nodes(tr_graph_t *graph, int32_t first, int32_t end, tr_node_t *done) {
  if (has_control_flow(graph, first, end)) {
    await_through_gates(graph, first, end, done);
    return;
  }
  for (int32_t id = first; id < end; id++) {
    const tr_op_t *op = tr_graph_node(graph, id)->op;
    if (op && op->is_stateful) tr_node_add_control(graph, done, id);
  }
}
