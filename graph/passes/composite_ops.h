// How each composite op is taken apart.
#pragma once

#include "graph/op.h"

// The formulas are those of graph/passes/formula.h, where g is the first input. Three more values are at hand: g1 is
// the list in `list_attr`, g2 is `epsilon`, and g3 is a shape that puts a vector along the channels if g1 has the other
// axes.
typedef struct {
  const char *signature;  // Or the name of an op that differs from `plain` in nothing else.
  const char *plain;
  const char *formulas[2];  // For the first outputs. Later ones are those of the first formula's node.
  const char *list_attr;
  const char *formula_for_empty_list;
  const char *steps_attr;  // Names what then happens to the first output.
  int32_t first_argument;  // Among the inputs, for those steps.
} tr_composite_t;
