// Runs the tasks that a graph names as servers inside this process. They open no ports, and reach each other in memory.
#pragma once

#include "proto/graph.pb-c.h"
#include "server/server.h"

enum { TR_MAX_EMBEDDED_TASKS = 64 };

// The address of an embedded task is this host with the task's number as the port, such as "in-process:1".
#define TR_EMBEDDED_HOST "in-process"

// An embedded cluster. Start from a zeroed one, and do not move it. The first server runs the nodes that name no
// device. It is task 0 of the job "worker" if the cluster has that job.
typedef struct {
  int count;
  tr_server_t *servers[TR_MAX_EMBEDDED_TASKS];
  char addresses[TR_MAX_EMBEDDED_TASKS][24];
  tr_local_server_t list[TR_MAX_EMBEDDED_TASKS + 1];  // The `local_servers` for a tr_dialer_t.
} tr_embedded_t;

// Starts the tasks that the graph's devices name, and those in `tasks`, which is a NULL-terminated list of names such
// as "ps:1". Either `graph` or `tasks` may be NULL, or both. `options.listen` is ignored. Call tr_embedded_stop even if
// this fails.
tr_status_t tr_embedded_start(const Tensorflow__GraphDef *graph, const char *const *tasks, tr_server_options_t options,
                              tr_embedded_t *embedded);

// Stops and destroys all the servers.
void tr_embedded_stop(tr_embedded_t *embedded);
