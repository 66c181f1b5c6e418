// The tasks that a graph names, as servers inside this process. They have no ports, and are reached in memory.
#pragma once

#include "proto/graph.pb-c.h"
#include "server/server.h"

enum { TR_MAX_EMBEDDED_TASKS = 64 };

// An embedded task's address has the form of any other, with its number as the port.
#define TR_EMBEDDED_HOST "in-process"

// Start from a zeroed one, and do not move it. The first task takes nodes without a device. It is worker 0 if there is
// one.
typedef struct {
  int count;
  tr_server_t *servers[TR_MAX_EMBEDDED_TASKS];
  char addresses[TR_MAX_EMBEDDED_TASKS][24];
  tr_local_server_t list[TR_MAX_EMBEDDED_TASKS + 1];  // For a tr_dialer_t.
} tr_embedded_t;

// `tasks` are such as "ps:1", and end with NULL. They and the graph may be NULL.
// `options.listen` is ignored. Call tr_embedded_stop whatever the result.
tr_status_t tr_embedded_start(const Tensorflow__GraphDef *graph, const char *const *tasks, tr_server_options_t options,
                              tr_embedded_t *embedded);
void tr_embedded_stop(tr_embedded_t *embedded);
