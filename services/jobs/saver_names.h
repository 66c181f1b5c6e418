// The keys under which tf.compat.v1.train.Saver looks for a job's state, where they are not the names of its nodes. A
// checkpoint's index lists them as second names for the same bytes. The job itself never reads them.
//
// They are taken from the graph's own savers. Without one, they are inferred from how TensorFlow names its nodes: the
// parts of a partitioned variable are NAME/part_N, and a table's keys leave out its name scope.
#pragma once

#include "io/checkpoint/shards.h"
#include "services/jobs/saved_state.h"

typedef TR_VECTOR(tr_bundle_alias_t) tr_aliases_t;

// `arena` must be guarded. The aliases borrow from it and from the graph.
void tr_saver_names_find(const tr_graph_t *graph, const tr_saved_state_t *state, tr_arena_t *arena,
                         tr_aliases_t *out_aliases);
