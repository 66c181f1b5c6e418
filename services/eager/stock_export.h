// Writes a stock task's part of a function as a FunctionDef. TensorFlow calls such a part a component function.
#pragma once

#include "graph/graph.h"
#include "proto/eager.pb-c.h"

// A function's part on a stock task, which is registered there as a function of its own.
typedef struct {
  int32_t task;
  const char *name;
  tr_ints_t operands;  // For each of the component's inputs, the operand of the whole call that it takes.
  tr_ints_t results;   // For each of the component's outputs, the result of the whole call that it gives.
} tr_component_t;

// Exports the nodes that a partitioned graph has on `component->task`, and fills in the component's `operands` and
// `results`. Everything is allocated in the graph's arena, which must be guarded.
Tensorflow__FunctionDef *tr_component_export(tr_graph_t *graph, const char *device, tr_component_t *component);
