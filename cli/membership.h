// Which cluster a process belongs to, and as which task: from its flags, or else from its scheduler.
#pragma once

#include "cli/schedulers.h"

extern const tr_flag_t tr_cluster_flags[];

// Borrows from the arguments.
typedef struct {
  const char *spec;
  tr_cluster_t cluster;
  const char *task;  // "ps:1". NULL in a process that is not a task, as are the next three.
  const tr_task_t *own;
  const char *address;  // Where other tasks dial it. NULL if none does.
  const char *listen;   // What it binds unless it is told otherwise.
  tr_assignment_t assignment;
} tr_membership_t;

// Reads `tr_cluster_flags`, and --task if `is_task` is set. Start from a zeroed membership.
tr_status_t tr_membership_from_flags(const tr_arguments_t *arguments, bool is_task, tr_membership_t *membership);

void tr_membership_deinit(tr_membership_t *membership);
#define TR_AUTO_MEMBERSHIP TR_CLEANUP(tr_membership_deinit) tr_membership_t
