// The table entry that says how one composite op is decomposed (graph/passes/composites.h).
#pragma once

#include "graph/op.h"

// The formulas use the language of graph/passes/formula.h, with other meanings for the g values:
//   g   the node's first input
//   g1  the list of ints in `list_attr`
//   g2  the attr `epsilon`
//   g3  a shape that lays a vector along the channel axis, given that g1 lists the other axes
typedef struct {
  const char *signature;  // The op's signature, or only its name if `plain` is set.
  const char *plain;      // Optional. A registered op that differs from this one only in its name.
  // The formulas for the first outputs. An output without a formula is the same output of the first formula's node.
  const char *formulas[2];
  const char *list_attr;
  const char *formula_for_empty_list;  // Replaces the first formula if the list in `list_attr` is empty.
  const char *steps_attr;  // Optional. The attr that names fused ops, which are then applied to the first output.
  int32_t first_argument;  // The input at which the arguments of those fused ops start.
} tr_composite_t;
