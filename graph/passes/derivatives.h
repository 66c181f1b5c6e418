// The gradients of single ops, for SymbolicGradient.
#pragma once

#include <stdbool.h>

// Each formula (graph/passes/formula.h) gives the gradient of one input. NULL stands for zero.
typedef struct {
  const char *ops;  // Each between two spaces.
  const char *of_input[3];
  const char *of_each;  // In place of the above, for each tensor of the first input, which is a list.
  bool broadcasts;      // The formulas' values have yet to be summed to their inputs' shapes.
} tr_derivative_t;

// NULL if the op has none.
const tr_derivative_t *tr_derivative_find(const char *op_name);
