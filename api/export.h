// Exports the SavedModel of a client's session. tryst_session_export does the work.
#pragma once

#include "api/graph.h"

// Fails unless the graph is a SavedModel whose files are still as they were loaded.
tr_status_t tr_graph_check_exportable(const tryst_graph_t *graph);

// Fails if an export of the graph from this process to `folder` could not work, as far as that can be told in advance.
tr_status_t tr_graph_check_export(const tryst_graph_t *graph, const char *folder);
