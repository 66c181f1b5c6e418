// What schedulers tell a process, through its environment, about its cluster and its place in it.
#pragma once

#include "graph/cluster.h"
#include "server/flags.h"

// Start from a zeroed one.
typedef struct {
  tr_cluster_writer_t cluster;
  tr_buf_t task;    // "ps:1". Empty if the environment does not say.
  bool is_apart;    // The task is not in the scheduler's cluster, so `cluster` holds it alone and nobody dials it.
  bool is_replica;  // Of a TFJob or its like, whose operator takes an exit status of 0 for finished work.
} tr_assignment_t;

// Reads the value of TF_CONFIG. It has a use for "task" only if `wants_task` is set.
tr_status_t tr_tf_config_read(const char *json, bool wants_task, tr_assignment_t *assignment);

bool tr_slurm_is_present(void);

// Reads Slurm's variables, --slurm-jobs and --slurm-port.
tr_status_t tr_slurm_read(const tr_arguments_t *arguments, bool wants_task, tr_assignment_t *assignment);
