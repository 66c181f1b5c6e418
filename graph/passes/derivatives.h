// A table of the gradients of single ops, for SymbolicGradient.
#pragma once

#include <stdbool.h>

// Each formula (graph/passes/formula.h) gives the gradient of one input. A NULL formula means that the gradient is
// zero.
typedef struct {
  const char *ops;  // The names of the ops that this applies to, each with a space before and after it.
  const char *of_input[3];
  const char *of_each;  // Replaces `of_input` if the first input is a list, and applies to each tensor in it.
  bool broadcasts;      // The op broadcasts, so each gradient must still be summed to its input's shape.
} tr_derivative_t;

// Returns the derivative of an op, or NULL if the table has none.
const tr_derivative_t *tr_derivative_find(const char *op_name);
