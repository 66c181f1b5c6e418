// Makes a node from the description that a program gives to tryst_graph_add or tryst_context_execute.
#pragma once

#include "api/api.h"
#include "graph/node.h"
#include "tensor/tensor.h"

// Makes a checked node without edges, which is named after its op. `attrs` are texts such as "padding=SAME", and are
// copied. An attr that is left out is inferred from `inputs`, or keeps its default. An input whose dtype is unknown is
// TR_NO_DTYPE. `arena` must be guarded.
tr_status_t tr_node_describe(tr_arena_t *arena, const tr_op_t *op, tryst_list_t attrs, const tr_dtype_t *inputs,
                             int32_t input_count, tr_node_t *out_node);
