// Adds the words that TensorFlow's Python client looks for in an error's message. The status's origin decides which
// words are added. Both functions consume `status`, and let OK through.
#pragma once

#include "services/eager/function.h"

// If the origin is another task of the view, adds the line that names it as the "remote target". ClusterCoordinator
// tells a failure of a parameter server from a failure of this worker by that line.
//
// A task that reports that it cannot reach this one is not the origin, and is not named. It has just answered, so it
// still has its variables, and the coordinator can run the step on another worker.
tr_status_t tr_eager_name_failed_task(const tr_context_view_t *view, tr_status_t status);

// If a node of the function has failed, puts "{{function_node NAME}}" before the message. The client then adds the
// traceback of the node's creation. `function` is NULL if it could not be instantiated.
tr_status_t tr_eager_name_failed_function(const char *name, const tr_eager_function_t *function, tr_status_t status);
