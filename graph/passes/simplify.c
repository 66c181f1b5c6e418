#include "graph/passes/optimizer_passes.h"
#include "graph/passes/rewrite.h"

enum {
  MAX_COMPARED_ATTR_SIZE = 4096,  // Larger constants are rarely equal.
};

// Where the edges out of a node now come from.
typedef struct {
  int32_t data_node;
  int32_t data_port;  // -1 for the same as before.
  int32_t control;    // Or TR_NO_NODE, if there is nothing to wait for.
} redirection_t;

typedef struct {
  tr_graph_t *graph;
  redirection_t *redirections;
  tr_index_t by_meaning;
  char *key;  // The key of the current node: everything that its value depends on.
  size_t key_size;
  size_t key_capacity;
} simplifier_t;

// A back edge needs nothing, since a NextIteration is never redirected.
static void redirect_edges(const simplifier_t *simplifier, tr_node_t *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    tr_endpoint_t *input = &node->inputs.items[i];
    const redirection_t *to = &simplifier->redirections[input->node];
    *input = (tr_endpoint_t){to->data_node, to->data_port < 0 ? input->port : to->data_port};
  }
  for (int i = 0; i < node->controls.count; i++)
    node->controls.items[i] = simplifier->redirections[node->controls.items[i]].control;
  tr_node_normalize_controls(node);
}

static void bypass_identity(const simplifier_t *simplifier, const tr_node_t *node) {
  const tr_graph_t *graph = simplifier->graph;
  redirection_t *redirection = &simplifier->redirections[node->id];
  for (int i = 0; i < tr_node_source_count(node); i++) {
    if (tr_node_role(tr_graph_node(graph, *tr_node_source(node, i))) == TR_ROLE_NEXT_ITERATION) return;
  }
  if (tr_node_role(node) == TR_ROLE_NO_OP && node->controls.count <= 1) {
    redirection->control = node->controls.count ? node->controls.items[0] : TR_NO_NODE;
    return;
  }
  bool forwards_input = tr_node_role(node) == TR_ROLE_IDENTITY || tr_node_role(node) == TR_ROLE_LOOP_COND;
  bool is_identity = forwards_input && node->inputs.count == 1 && !node->controls.count;
  if (!is_identity || tr_type_is_ref(tr_graph_type(graph, node->inputs.items[0]))) return;
  tr_endpoint_t input = node->inputs.items[0];
  redirection->data_node = input.node;
  redirection->data_port = input.port;
  // A control edge from a Switch would not know which of its outputs is dead.
  if (tr_node_role(tr_graph_node(graph, input.node)) != TR_ROLE_SWITCH) redirection->control = input.node;
}

static void *extend_key(simplifier_t *simplifier, size_t size) {
  if (simplifier->key_size + size > simplifier->key_capacity) {
    simplifier->key_capacity = 2 * (simplifier->key_size + size);
    char *larger = tr_arena_alloc(simplifier->graph->arena, simplifier->key_capacity);
    simplifier->key = memcpy(larger, simplifier->key, simplifier->key_size);
  }
  simplifier->key_size += size;
  return simplifier->key + simplifier->key_size - size;
}

static void add_to_key(simplifier_t *simplifier, const void *data, size_t size) {
  memcpy(extend_key(simplifier, sizeof size), &size, sizeof size);
  if (size) memcpy(extend_key(simplifier, size), data, size);
}

static void merge_duplicate(simplifier_t *simplifier, const tr_node_t *node) {
  simplifier->key_size = 0;
  add_to_key(simplifier, (const void *)&node->op, sizeof(void *));
  add_to_key(simplifier, node->inputs.items, (size_t)node->inputs.count * sizeof(tr_endpoint_t));
  add_to_key(simplifier, node->controls.items, (size_t)node->controls.count * sizeof(int32_t));
  for (int i = 0; i < node->op->attrs.count; i++) {
    const ProtobufCMessage *value = &tr_node_attr(node, node->op->attrs.items[i].name)->base;
    uint8_t bytes[MAX_COMPARED_ATTR_SIZE];
    if (protobuf_c_message_get_packed_size(value) > sizeof bytes) return;
    add_to_key(simplifier, bytes, protobuf_c_message_pack(value, bytes));
  }
  tr_str_t key = {simplifier->key, simplifier->key_size};
  int32_t first = tr_index_add_copy(&simplifier->by_meaning, simplifier->graph->arena, key, node->id);
  simplifier->redirections[node->id] = simplifier->redirections[first];
}

void tr_graph_simplify(tr_graph_t *graph, const tr_optimizer_options_t *optimizer) {
  simplifier_t simplifier = {
      .graph = graph, .key = "", .redirections = TR_ARENA_NEW(graph->arena, redirection_t, graph->nodes.count)};
  for (int32_t id = 0; id < graph->nodes.count; id++) simplifier.redirections[id] = (redirection_t){id, -1, id};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    redirect_edges(&simplifier, node);
    if (optimizer->bypasses_identities) bypass_identity(&simplifier, node);
    if (optimizer->folds_constants) tr_node_fold(graph, optimizer, node);
    if (optimizer->merges_duplicates && tr_node_is_pure(graph, node)) merge_duplicate(&simplifier, node);
  }
}

// Skipping a node turns its inputs into control inputs, and a control edge from a Switch would not tell which output is
// dead.
static bool can_skip(const tr_graph_t *graph, const tr_node_t *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    if (tr_node_role(tr_graph_input_node(graph, node, i)) == TR_ROLE_SWITCH) return false;
  }
  return tr_node_role(node) != TR_ROLE_CONST && tr_node_is_pure(graph, node);
}

void tr_graph_skip_unread(tr_graph_t *graph) {
  bool *is_read = TR_ARENA_NEW(graph->arena, bool, graph->nodes.count);
  for (int32_t i = 0; i < graph->roots.count; i++) is_read[graph->roots.items[i]] = true;
  for (int32_t id = graph->nodes.count - 1; id >= 0; id--) {
    tr_node_t *node = tr_graph_node(graph, id);
    if (!is_read[id] && can_skip(graph, node)) {
      for (int i = 0; i < node->inputs.count; i++) tr_node_add_control(graph, node, node->inputs.items[i].node);
      node->inputs.count = 0;
      tr_node_change_op(graph, node, "NoOp");
      tr_node_seal(graph, node);
    }
    for (int i = 0; i < node->inputs.count; i++) is_read[node->inputs.items[i].node] = true;
  }
}
