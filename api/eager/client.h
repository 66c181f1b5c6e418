// What a context asks of its tasks, in TensorFlow's protocol. The calls block, and errors name the task.
#pragma once

#include "api/eager/context.h"
#include "proto/eager.pb-c.h"

// Makes the context on every task, and keeps it alive. A zero `silence_timeout` gives the default. Call tr_tasks_leave
// whatever the result.
tr_status_t tr_tasks_join(tryst_context_t *context, int64_t silence_timeout, int64_t deadline);
void tr_tasks_leave(tryst_context_t *context);

tr_status_t tr_tasks_register(tryst_context_t *context, const Tensorflow__FunctionDef *function, int64_t deadline);

// The response lives in `arena`.
tr_status_t tr_task_enqueue(tryst_context_t *context, int32_t task, Tensorflow__Eager__QueueItem *item,
                            int64_t deadline, tr_arena_t *arena, Tensorflow__Eager__QueueResponse **out_response);
