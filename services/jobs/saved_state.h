// The state that a job's checkpoints hold: which resources and random streams, on which tasks, and under which keys.
#pragma once

#include "services/jobs/state_usage.h"

enum { TR_MAX_RESOURCE_KEYS = 3 };

typedef enum {
  TR_SAVED_VARIABLE,   // One tensor, under the name of its node.
  TR_SAVED_REFERENCE,  // The same, for a reference variable.
  TR_SAVED_TABLE,      // The parts of kernels/tables/snapshot.h.
  TR_SAVED_ITERATOR,   // One packed stream of state.
  TR_SAVED_OTHER,      // The same, for a queue, a reader or an accumulator.
} tr_saved_form_t;

typedef struct {
  tr_used_resource_t declared;
  tr_saved_form_t form;
  const char *description;  // Its name and type. A checkpoint lists these.
  tr_shape_t shape;         // As a variable's node declares it.
  int32_t shard;            // The position of its task in the list of shards.
  int key_count;
  const char *keys[TR_MAX_RESOURCE_KEYS];
  tr_dtype_t dtypes[TR_MAX_RESOURCE_KEYS];
  bool is_restored;  // Whether the attempt takes it from a checkpoint.
} tr_saved_resource_t;

static inline bool tr_saved_is_variable(const tr_saved_resource_t *resource) {
  return resource->form <= TR_SAVED_REFERENCE;
}

typedef struct {
  int32_t task;
  const char *random_node;  // A seeded random node that the steps run on the task, or NULL.
} tr_saved_shard_t;

typedef struct {
  TR_VECTOR(tr_saved_resource_t) resources;  // The variables and then the others, each sorted by name.
  int32_t variable_count;
  TR_VECTOR(tr_saved_shard_t) shards;  // One for each task that has state.
} tr_saved_state_t;

// Lists the state, in the guarded `arena`. `library` is that of the job's graph, and `usage` is complete. State that
// cannot be saved is an error that names a node, or with `may_lose_state` is left out. A variable is never left out.
tr_status_t tr_saved_state_find(const tr_session_t *session, const Tensorflow__FunctionDefLibrary *library,
                                const tr_state_usage_t *usage, bool may_lose_state, tr_arena_t *arena,
                                tr_saved_state_t *out_state);

// Fails if a stock task has state that would be lost, since only variables can be saved there. The tasks must have been
// identified by a prepared graph.
tr_status_t tr_saved_state_check_tasks(const tr_saved_state_t *state, const tr_session_t *session,
                                       const tr_state_usage_t *usage);
