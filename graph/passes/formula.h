// Builds the nodes of a derivative from a formula such as "Mul(g, Cos(x))". A formula is one of:
//
//   x0, x1, xn        the inputs of the forward node; xn is the last
//   x                 the input whose gradient this is
//   y, y1             the forward node's outputs
//   g, g1             their gradients
//   g*, shapes*       as arguments: all gradients, and the shapes of all inputs but the last
//   2, 0.5            an int32, and a number of the dtype of g
//   Op(a, b).1        a node's output: the first unless a port follows. Port i is the position of x.
//   Op(a; name=value) with attrs: an int, true, false, a dtype, x for its dtype, or a bool attr of the forward
//                     node, perhaps after a "!". Other attrs follow from the arguments, or are the forward node's.
//   name ? a : b      only as a whole formula: the choice of a bool attr of the forward node
#pragma once

#include "graph/graph.h"

typedef struct {
  tr_graph_t *graph;
  const tr_node_t *forward;
  const tr_endpoint_t *gradients;  // Of its outputs.
  int32_t input;
  int32_t anchor;  // Constants wait for this node, which puts them in its frame.
} tr_formula_scope_t;

// It is a bug if the formula is malformed, and an error if the nodes do not fit together.
tr_status_t tr_formula_build(const tr_formula_scope_t *scope, const char *formula, tr_endpoint_t *out_value);
