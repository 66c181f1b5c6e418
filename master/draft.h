// What a program's preparation works on, from the pruned graph until the partitions have gone out to their tasks.
#pragma once

#include "graph/passes/tf_compat.h"
#include "master/prepared_graph.h"

typedef struct tr_draft {
  tr_arena_t arena;
  tr_graph_t graph;
  tr_partitions_t partitions;  // In the order of the program's shares.
  tr_identity_t *identities;   // By position in the roster.
} tr_draft_t;

// The second half of tr_prepared_graph_prepare. Consumes `status`, which is that of the first, and the program's draft.
void tr_prepared_graph_register(tr_prepared_graph_t *program, tr_status_t status);
