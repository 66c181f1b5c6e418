// What `tryst run` is asked to do, with its files read.
#pragma once

#include "base/arena.h"
#include "cli/command.h"
#include "client/session.h"

extern const tr_flag_t tr_job_flags[];

typedef struct {
  tr_arena_t arena;
  Tensorflow__GraphDef *graph;
  tr_client_names_t feeds;
  tr_tensor_t *feed_values;
  tr_client_names_t init_nodes;
  tr_client_names_t step_nodes;
  tr_client_names_t reports;  // Fetched with each step.
  int64_t step_count;
  tr_client_names_t fetches;
  const char **fetch_paths;  // NULL for one that is printed.
  int64_t timeout;           // TR_NEVER for none.
} tr_job_t;

// Reads the operand and `tr_job_flags`. The job borrows from the arguments. Call tr_job_deinit whatever the result.
tr_status_t tr_job_from_flags(const tr_arguments_t *arguments, tr_job_t *out_job);
void tr_job_deinit(tr_job_t *job);
