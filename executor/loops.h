// Frames and their iterations: how tensors enter a loop, go round and leave. Only the execution's owner calls these
// functions. A failure in them fails the step. `value` is NULL for a dead tensor, and may be moved from otherwise.
#pragma once

#include "executor/execution.h"

// Creates the root frame, and makes the nodes ready that wait for no input.
void tr_frames_start(tr_execution_t *execution);

void tr_loop_enter(tr_execution_t *execution, tr_iteration_t *iteration, const tr_plan_node_t *node,
                   tr_tensor_t *value);
void tr_loop_continue(tr_execution_t *execution, tr_iteration_t *iteration, const tr_plan_node_t *node,
                      tr_tensor_t *value);
void tr_loop_exit(tr_execution_t *execution, tr_iteration_t *iteration, const tr_plan_node_t *node, tr_tensor_t *value);

// Ends the frame's iterations that can get no more work, oldest first. If none is left, it ends the frame too, and goes
// on with the enclosing one.
void tr_frame_retire(tr_execution_t *execution, tr_frame_t *frame);

// Ends all frames, whatever they were waiting for.
void tr_frames_abandon(tr_execution_t *execution);

// Frees the pool's spare frames and iterations.
void tr_frame_pool_drain(tr_frame_pool_t *pool);
