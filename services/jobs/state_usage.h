// Finds the state other than variables that a job's subgraphs use. That decides what its checkpoints hold, whether it
// can resume from one, and at which tasks it uses the global rendezvous.
#pragma once

#include "services/jobs/loop.h"
#include "services/jobs/used_resources.h"

// Start from a zeroed one. Other modules only read the fields. The short arrays are indexed by the kind of state, and
// their strings are clauses that name a node.
typedef struct {
  tr_arena_t arena;
  const char *lost[TR_STATE_KIND_COUNT];         // Set if running the init nodes again would not bring such state back.
  const char *unsaved[TR_STATE_KIND_COUNT];      // Set if a checkpoint cannot hold some state of that kind.
  const char *of_datasets[TR_STATE_KIND_COUNT];  // What is lost if the steps run the functions of init's datasets.
  bool is_used_by_steps[TR_STATE_KIND_COUNT];
  bool is_used_by_fetch[TR_STATE_KIND_COUNT];
  bool fills_queue;
  bool loses_static_tables;
  tr_index_t random_variables;  // The variables to which the init nodes so far give unseeded random values.
  tr_used_resources_t resources;
  bool *is_home;              // Indexed by task, or NULL.
  const char **random_nodes;  // Likewise: a seeded random node that the steps run on the task.
} tr_state_usage_t;

static inline void tr_state_usage_deinit(tr_state_usage_t *usage) { tr_arena_deinit(&usage->arena); }

// Whether any node of the graph or of its functions might use the global rendezvous. This is cheap, since it looks
// only at the messages.
bool tr_graph_def_has_global_transfers(const Tensorflow__GraphDef *graph);

// Adds one subgraph. Add them in the order in which they run. The session's graph must not be growing.
tr_status_t tr_state_usage_add(tr_state_usage_t *usage, const tr_session_t *session, const tr_signature_t *signature,
                               tr_job_phase_t phase);

// Returns for each task of the cluster whether it is the home of one of the job's transfers through the global
// rendezvous, or NULL if the job has no such transfer.
static inline const bool *tr_state_usage_homes(const tr_state_usage_t *usage) { return usage->is_home; }

// Whether running the init nodes again might not bring the resource's state back.
bool tr_state_usage_changes(const tr_state_usage_t *usage, tr_used_resource_t resource);

// Fails if a job that starts from a checkpoint could end with other results than one that was never interrupted. That
// is so if it exchanges tensors with others, or if the checkpoint `has_only_variables` and the job needs more.
tr_status_t tr_state_usage_check_resumable(const tr_state_usage_t *usage, bool has_steps_left, bool has_only_variables);
