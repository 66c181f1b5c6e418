// The tasks that a graph names, as servers inside this process. They listen on free loopback ports.
#pragma once

#include "proto/graph.pb-c.h"
#include "server/server.h"

enum { TR_MAX_EMBEDDED_TASKS = 64 };

// Start from a zeroed one.
typedef struct {
  tr_server_t *servers[TR_MAX_EMBEDDED_TASKS];
  int server_count;
  char target[32];  // Of the task that takes nodes without a device: worker 0 if there is one.
} tr_embedded_t;

// `tasks` are such as "ps:1", and end with NULL. They and the graph may be NULL.
// `options.listen` is ignored. Call tr_embedded_stop whatever the result.
tr_status_t tr_embedded_start(const Tensorflow__GraphDef *graph, const char *const *tasks, tr_server_options_t options,
                              tr_embedded_t *embedded);
void tr_embedded_stop(tr_embedded_t *embedded);
