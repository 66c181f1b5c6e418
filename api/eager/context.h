// An eager context of the C library. Thread-safe.
//
// The context is a client of EagerService. Its local device is an embedded task, so a task keeps every tensor and runs
// every op, and a handle in this process is only the name of a tensor on a task.
//
// Each module of this folder uses only modules that come earlier in this list: options, client, remote_tensor, handle,
// op, op_queue, context, and then execute and transfer, which have the program's calls that make handles.
#pragma once

#include "api/eager/op.h"

// Starts an op that has these inputs, and no outputs or `run` yet. `device` is a name that may be partial or NULL. If
// it matches several tasks, the local one is preferred. Destroy `*out_op` whatever the result.
tr_status_t tr_context_new_op(tryst_context_t *context, tryst_handle_t *const *inputs, size_t input_count,
                              const char *device, int64_t timeout_ms, tr_eager_op_t **out_op);

// A synchronous context runs the op now. An asynchronous one takes `*op` and queues it. On success the caller gets
// references to the op's outputs.
tr_status_t tr_context_submit(tryst_context_t *context, tr_eager_op_t **op, tryst_handle_t **out_handles);

// Returns the op or the registered function with this name, or NULL. The result lives as long as the context.
const tr_op_t *tr_context_find_op(tryst_context_t *context, const char *name);
