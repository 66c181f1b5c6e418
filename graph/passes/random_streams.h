// Makes the positions of a job's random streams something that a checkpoint can hold.
#pragma once

#include "graph/passes/prune.h"

// Whether the node is a random op that has a seed.
bool tr_node_is_seeded(const tr_node_t *node);

// Gives each seeded node of a lowered graph a TR_COUNTER_ATTR. Nodes get the same one just when they would share a
// kernel, so the numbers that they draw stay the same. Checkpoints store these names, so they must not change.
void tr_graph_name_random_streams(tr_graph_t *graph, const tr_signature_t *signature);
