// Reads a process's cluster and task from the environment variables that a scheduler sets: TF_CONFIG or Slurm's.
#pragma once

#include "graph/cluster.h"
#include "server/arguments.h"

// Start from a zeroed one.
typedef struct {
  tr_cluster_writer_t cluster;
  tr_buf_t task;       // Such as "ps:1". Empty if the environment does not say.
  bool is_standalone;  // The task is not in the scheduler's cluster, so `cluster` holds it alone and nobody dials it.
  bool is_replica;  // The process is a replica of a TFJob or the like, whose operator takes exit status 0 for success.
} tr_assignment_t;

// Reads the value of TF_CONFIG. Its field "task" matters only if `wants_task` is set.
tr_status_t tr_tf_config_read(const char *json, bool wants_task, tr_assignment_t *assignment);

// Whether the environment is that of a Slurm job.
bool tr_slurm_is_present(void);

// Reads Slurm's variables, --slurm-jobs and --slurm-port. It finds the process's own task only if `wants_task` is set.
tr_status_t tr_slurm_read(const tr_arguments_t *arguments, bool wants_task, tr_assignment_t *assignment);
