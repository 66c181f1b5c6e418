// Graphs for tests, written one node to a line:
//
//   sum = AddV2(x, y:1, ^z) T=int32 N=2 frame_name='loop' is_constant=true @/job:ps
//   one = Const() value=1
//
// A `value` is an int32 scalar and also sets `dtype`. An op's `T` defaults to int32. `()` is the shape
// of a scalar, and `[int32]` and `[()]` are lists of one.
#pragma once

#include "graph/graph.h"

// The message lives in `arena`.
Tensorflow__GraphDef *test_graph_def(tr_arena_t *arena, const char *text);
