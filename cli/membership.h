// Finds the cluster that a process belongs to, and which task it is. The flags say so, or else the scheduler does.
#pragma once

#include "cli/schedulers.h"

extern const tr_flag_t tr_cluster_flags[];

// It borrows from the arguments. In a process that is not a task, `task`, `own`, `address` and `listen` are NULL.
typedef struct {
  const char *spec;
  tr_cluster_t cluster;
  const char *task;  // Such as "ps:1".
  const tr_task_t *own;
  const char *address;  // The address at which other tasks dial this one. NULL if no task does.
  const char *listen;   // The address to bind unless --listen gives another.
  tr_assignment_t assignment;
} tr_membership_t;

// Reads `tr_cluster_flags`, and --task if `is_task` is set. Start from a zeroed membership.
tr_status_t tr_membership_from_flags(const tr_arguments_t *arguments, bool is_task, tr_membership_t *membership);

void tr_membership_deinit(tr_membership_t *membership);
#define TR_AUTO_MEMBERSHIP TR_CLEANUP(tr_membership_deinit) tr_membership_t
