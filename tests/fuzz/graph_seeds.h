// Graphs for fuzzers to start from, as text for test_graph_def.
#pragma once

#include "base/buf.h"
#include "graph/op.h"

// Graphs that together have every kind of control flow, and that all run without an error. The list ends with NULL.
extern const char *const fuzz_example_graphs[];
enum { FUZZ_FLAT_GRAPH_COUNT = 2 };  // This many graphs at the start of the list need no lowering.

// Appends a graph that runs the op once. Its attrs and inputs are small and suit the signature, and are otherwise
// random.
void fuzz_write_op_graph(const tr_op_t *op, uint64_t seed, tr_buf_t *out_text);
