// Runs the ops of an asynchronous context, one at a time and in order, on a host stream of its own. Thread-safe.
//
// A failed op leaves its error in its output handles, and the stream keeps the first error for tr_op_queue_wait. An op
// without outputs, such as an assignment, has no handle that could carry its error to the ops that rely on it. So once
// such an op has failed, all later ops fail too, until tr_op_queue_wait has given the program the error.
#pragma once

#include "api/eager/op.h"

typedef struct tr_op_queue tr_op_queue_t;

// A program that gets further ahead than this waits in tr_op_queue_push.
enum { TR_MAX_QUEUED_OPS = 4096 };

// Destroy `*out_queue` whatever the result.
tr_status_t tr_op_queue_create(tr_op_queue_t **out_queue);

// Waits for the ops that are left. Fire their client's `closing` first, so that they fail at once.
void tr_op_queue_destroy(tr_op_queue_t *queue);

// On success this takes `*op`, and gives the caller references to the op's outputs, which become ready later. If the
// queue stays full until the op's deadline, it returns DEADLINE_EXCEEDED.
tr_status_t tr_op_queue_push(tr_op_queue_t *queue, tr_eager_op_t **op, tryst_handle_t **out_handles);

// Waits for the ops that were pushed before this call, then returns and clears the first error since the last wait. If
// the deadline passes first, it returns DEADLINE_EXCEEDED and clears nothing.
tr_status_t tr_op_queue_wait(tr_op_queue_t *queue, int64_t deadline);
