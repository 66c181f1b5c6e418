// What `tryst run` or `tryst submit` is asked to do, with its files read.
#pragma once

#include "api/api.h"
#include "cli/command.h"
#include "cli/results.h"

extern const tr_flag_t tr_job_flags[];

// The names are as the user gave them, so they may be those of the graph's signature.
typedef struct {
  tr_arena_t arena;
  tryst_graph_t *graph;
  tryst_list_t feeds;
  tryst_array_t **feed_values;
  tryst_list_t init_nodes;
  tryst_list_t step_nodes;
  tryst_list_t reports;  // Fetched with each step.
  int64_t step_count;
  tr_results_t fetches;
  int64_t timeout;  // TR_NEVER for none.
} tr_job_inputs_t;

// Reads the operand, `tr_job_flags`, `tr_model_flags` and --plugin. The order borrows from the arguments. Call
// tr_job_inputs_deinit whatever the result. `stays_here` is as below.
tr_status_t tr_job_inputs_from_flags(const tr_arguments_t *arguments, bool stays_here, tr_job_inputs_t *out_order);
void tr_job_inputs_deinit(tr_job_inputs_t *order);

// Loads the operand as `tr_model_flags` and --plugin say. A graph that stays in this process shares its files.
tr_status_t tr_graph_from_flags(const tr_arguments_t *arguments, bool stays_here, tryst_graph_t **out_graph);
