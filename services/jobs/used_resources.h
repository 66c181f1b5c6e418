// The resources, other than variables, that a job's init nodes and steps use.
#pragma once

#include "master/session.h"
#include "services/jobs/effects.h"

typedef struct {
  const char *name;  // That of its node, unless no node of the graph itself makes it.
  tr_state_kind_t kind;
  const tr_node_t *node;  // The node that makes it.
  bool is_in_function;    // `node` is then no node of the session's graph, but a model for one. It has no inputs.
  const char *obstacle;   // NULL, or a phrase that says why it cannot be saved.
} tr_used_resource_t;

// A zeroed list is empty.
typedef struct {
  tr_used_resource_t *items;
  int32_t count;
  int32_t capacity;
  tr_index_t names;
} tr_used_resources_t;

// Adds the resource that the node makes, if it makes one that is not listed yet. `is_placed` says that the node is one
// of a lowered graph's, and not of a function that is called at run time. The list lives in the guarded `arena`.
void tr_used_resources_add(tr_used_resources_t *resources, const tr_session_t *session, const tr_node_t *node,
                           bool is_placed, tr_arena_t *arena);
