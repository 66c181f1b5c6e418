// Takes the contents of large constants out of a GraphDef that is to be kept or sent, and puts them back.
#pragma once

#include "base/buf.h"
#include "device/constants.h"
#include "proto/graph.pb-c.h"
#include "proto/message.h"

// Returns the position among a Const node's attrs of its value, or -1 if it is no Const or has none.
int tr_def_find_value(const Tensorflow__NodeDef *node);

// The contents that have been taken out of one GraphDef. A zeroed one is empty.
typedef struct {
  tr_buf_t items;
} tr_detached_t;

void tr_detached_deinit(tr_detached_t *detached);

// Whether both have the same contents from the same nodes, among the first `node_count`. The graph's own nodes are
// counted first, and then those of its functions.
bool tr_detached_equal(const tr_detached_t *a, const tr_detached_t *b, size_t node_count);

// Empties the large constants of the graph and of its functions, and keeps their contents in `pool`.
tr_status_t tr_constants_detach(tr_constants_t *pool, Tensorflow__GraphDef *def, tr_detached_t *out_detached);

// Fills them in again, in that graph or a copy of it. The contents are copied into `arena`, or borrowed if that is
// NULL.
tr_status_t tr_constants_attach(const tr_detached_t *detached, Tensorflow__GraphDef *def, tr_arena_t *arena);
