// Replaces groups of elementwise ops by one _FusedElementwise node each, which saves their scheduling and the trips of
// their intermediate results through memory. A group has one output: a node joins it if nothing else needs the node.
#include "graph/passes/optimizer_passes.h"
#include "graph/passes/rewrite.h"

enum { NO_GROUP = -1, SEVERAL_GROUPS = -2 };

typedef struct {
  int32_t group;  // The id of the group's last node. Before the node's turn, that of its readers so far.
  int32_t size;   // Of a group, in its last node.
  int32_t next_member;
  int32_t instruction;
} member_t;

static tr_index_t index_fusible_ops(tr_arena_t *arena) {
  static const char *const names[] = {"Abs",        "Add",         "AddV2",
                                      "Div",        "DivNoNan",    "Exp",
                                      "Floor",      "Log",         "Log1p",
                                      "Maximum",    "Minimum",     "Mul",
                                      "Neg",        "Pow",         "RealDiv",
                                      "Reciprocal", "Relu",        "Relu6",
                                      "ReluGrad",   "Rsqrt",       "RsqrtGrad",
                                      "Sigmoid",    "SigmoidGrad", "Sqrt",
                                      "SqrtGrad",   "Square",      "SquaredDifference",
                                      "Sub",        "Tanh",        "TanhGrad"};
  tr_index_t index = {0};
  for (size_t i = 0; i < TR_COUNT_OF(names); i++) tr_index_add(&index, arena, tr_str(names[i]), 0);
  return index;
}

// Goes backwards, so that all readers of a node have their group when its turn comes.
static member_t *form_groups(const tr_graph_t *graph) {
  tr_index_t fusible = index_fusible_ops(graph->arena);
  const int32_t *readers = tr_graph_count_readers(graph);
  member_t *members = TR_ARENA_NEW(graph->arena, member_t, graph->nodes.count);
  for (int32_t id = 0; id < graph->nodes.count; id++) members[id].group = NO_GROUP;
  for (int32_t id = graph->nodes.count - 1; id >= 0; id--) {
    const tr_node_t *node = tr_graph_node(graph, id);
    member_t *member = &members[id];
    bool is_fusible = tr_node_role(node) == TR_ROLE_KERNEL && tr_index_get(&fusible, tr_str(node->op_name)) >= 0 &&
                      (node->output_types[0] == TR_FLOAT || node->output_types[0] == TR_DOUBLE) &&
                      tr_node_is_pure(graph, node);
    if (!is_fusible) {
      member->group = SEVERAL_GROUPS;
    } else if (member->group < 0 || readers[id] == TR_PINNED) {
      *member = (member_t){.group = id, .size = 1, .next_member = id};
    } else {  // The members form a ring through the last one, in rising order.
      member->next_member = members[member->group].next_member;
      members[member->group].next_member = id;
      members[member->group].size++;
    }
    for (int i = 0; i < node->inputs.count; i++) {
      int32_t source = node->inputs.items[i].node;
      if (source > id) continue;  // A back edge.
      members[source].group =
          members[source].group == NO_GROUP || members[source].group == member->group ? member->group : SEVERAL_GROUPS;
    }
  }
  return members;
}

static void fuse_group(tr_graph_t *graph, member_t *members, tr_node_t *last) {
  tr_arena_t *arena = graph->arena;
  int32_t size = members[last->id].size;
  tr_node_t fused = {0};
  tr_index_t positions = {0};  // Of the inputs.
  ProtobufCBinaryData *op_names = TR_ARENA_NEW(arena, ProtobufCBinaryData, size);
  ProtobufCBinaryData *node_names = TR_ARENA_NEW(arena, ProtobufCBinaryData, size);
  int64_t *operands = TR_ARENA_NEW(arena, int64_t, 2 * (size_t)size);
  bool *is_result = TR_ARENA_NEW(arena, bool, 2 * (size_t)size);
  for (int32_t i = 0, id = members[last->id].next_member; i < size; i++, id = members[id].next_member) {
    const tr_node_t *node = tr_graph_node(graph, id);
    members[id].instruction = i;
    op_names[i] = tr_bytes_of_str(tr_str(node->op_name));
    node_names[i] = tr_bytes_of_str(tr_str(node->name));
    tr_node_add_controls_of(graph, &fused, node);
    operands[2 * i + 1] = -1;
    for (int k = 0; k < node->inputs.count; k++) {
      tr_endpoint_t input = node->inputs.items[k];
      is_result[2 * i + k] = members[input.node].group == last->id;
      if (is_result[2 * i + k]) {
        operands[2 * i + k] = members[input.node].instruction;
      } else if ((operands[2 * i + k] = tr_index_add_copy(&positions, arena, TR_KEY_OF(input), fused.inputs.count)) ==
                 fused.inputs.count) {
        tr_node_add_input(graph, &fused, input);
      }
    }
  }
  for (int32_t i = 0; i < 2 * size; i++) operands[i] += is_result[i] ? fused.inputs.count : 0;

  tr_dtype_t dtype = last->output_types[0];
  tr_node_change_op(graph, last, "_FusedElementwise");
  last->inputs = fused.inputs;
  last->controls = fused.controls;
  tr_node_normalize_controls(last);
  tr_node_set_dtype(graph, last, "T", dtype);
  tr_node_set_int(graph, last, "N", fused.inputs.count);
  tr_node_set_strings(graph, last, "op_names", op_names, (size_t)size);
  tr_node_set_strings(graph, last, "node_names", node_names, (size_t)size);
  tr_attr_list_t *list = tr_node_new_attr(graph, last, "operands", TR_ATTR_KIND(LIST))->list;
  list->i = operands;
  list->n_i = 2 * (size_t)size;
  tr_node_seal(graph, last);
}

void tr_graph_fuse_elementwise(tr_graph_t *graph) {
  member_t *members = form_groups(graph);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    if (members[id].group == id && members[id].size > 1) fuse_group(graph, members, tr_graph_node(graph, id));
  }
}
