// Graphs for tests, written one node to a line:
//
//   sum = AddV2(x, y:1, ^z) T=int32 N=2 frame_name='loop' is_constant=true @/job:ps
//   one = Const() value=1
//   def twice(x:int32)
//   sum = AddV2(x, x)
//   return sum:z:0=int32
//
// An op's `T` defaults to int32. Other attrs look like -3, 0.5, 'text', float, (2,-1) for a shape, &twice for a
// function, and [int32,float] for a list; none may hold a space. A `value` also sets `dtype`. It is an int32 scalar, or
// a literal such as float:[[1,2]], or float(2,3):[1,2] for values that are repeated to fill a shape, or float(2,3) for
// zeros.
#pragma once

#include "graph/graph.h"

// The message lives in `arena`.
Tensorflow__GraphDef *test_graph_def(tr_arena_t *arena, const char *text);

// Repeats or cuts the tensor's content to suit its dtype and shape. Content that would be large is dropped.
void test_fit_content(tr_arena_t *arena, Tensorflow__TensorProto *tensor);
