// The parts of what `tryst inspect` shows. `arena` is guarded, and the results borrow from the graph.
#pragma once

#include "api/graph.h"
#include "graph/cluster.h"
#include "proto/inspect.pb-c.h"

extern const tr_flag_t tr_describe_flags[];

void tr_model_describe(const tr_model_t *model, tr_arena_t *arena, Tryst__V1__GraphDescription *out_description);

// Draws, in Graphviz's language, how a master would cut up the step that runs `targets`.
tr_status_t tr_model_draw(const tr_model_t *model, const tr_cluster_t *cluster, tryst_list_t targets, tr_arena_t *arena,
                          tr_buf_t *out_text);
