// Builds the nodes of a derivative from a formula such as "Mul(g, Cos(x))". The "forward node" is the node that is
// being differentiated. A formula is one of:
//
//   x0, x1, xn        the inputs of the forward node, of which xn is the last
//   x                 the input whose gradient is being built
//   y, y1             the forward node's outputs
//   g, g1             the gradients of those outputs
//   g*, shapes*       only as arguments: all the gradients, and the shapes of all inputs but the last
//   2, 0.5            a constant: an int32 if it has no point, and otherwise of the dtype of g
//   Op(a, b).1        an output of a new node: the first, unless a port follows. The port "i" means x's position.
//   Op(a; name=value) a new node with attrs. A value is an int, true, false, a dtype, x for the dtype of x, or the
//                     name of a bool attr of the forward node, which a "!" may negate. Attrs that are not given
//                     are inferred from the arguments, or are copied from the forward node.
//   name ? a : b      only as a whole formula: a if the forward node's bool attr `name` is true, and otherwise b
#pragma once

#include "graph/graph.h"

typedef struct {
  tr_graph_t *graph;
  const tr_node_t *forward;
  const tr_endpoint_t *gradients;  // The gradients of the forward node's outputs.
  int32_t input;                   // The position of x among the forward node's inputs.
  int32_t anchor;                  // New constants get a control edge from this node, which puts them in its frame.
} tr_formula_scope_t;

// Adds the nodes of `formula` to the graph, and gives its value. Returns an error if the nodes do not fit together. A
// malformed formula is a bug in Tryst.
tr_status_t tr_formula_build(const tr_formula_scope_t *scope, const char *formula, tr_endpoint_t *out_value);
