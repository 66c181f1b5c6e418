// Takes a graph through every pass to a run, in this process and on one task.
#pragma once

#include "graph/graph.h"

// These bits of a GraphDef's obsolete `version` field choose how the graph is run.
enum { FUZZ_OPTIMIZED = 1, FUZZ_COST_MODEL = 2 };

const tr_ops_t *fuzz_ops(void);

// Runs a step for each node that nothing else needs, in order, and gives the first failure. A step is cancelled after
// `timeout`. `out_result` is optional, and gets the last step's first output.
tr_status_t fuzz_run_graph(const Tensorflow__GraphDef *def, int64_t timeout, tr_tensor_t *out_result);
