// Produces what `tryst inspect` shows of a model.
#pragma once

#include "api/graph.h"
#include "graph/cluster.h"
#include "proto/inspect.pb-c.h"

extern const tr_flag_t tr_describe_flags[];

// Lists the model's signatures, inputs, outputs and devices, and the ops that Tryst lacks. `arena` must be guarded. The
// description lives in it, and borrows from the model.
void tr_model_describe(const tr_model_t *model, tr_arena_t *arena, Tryst__V1__GraphDescription *out_description);

// Appends a Graphviz drawing of how a master would partition the step that runs `targets`. `arena` must be guarded.
tr_status_t tr_model_draw(const tr_model_t *model, const tr_cluster_t *cluster, tryst_list_t targets, tr_arena_t *arena,
                          tr_buf_t *out_text);
