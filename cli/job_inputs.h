// Reads what `tryst run` or `tryst submit` is asked to do: the flags, the graph and the feeds.
#pragma once

#include "api/job_flags.h"
#include "cli/command.h"
#include "cli/results.h"

extern const tr_flag_t tr_feed_flags[];

// The names are as the user gave them, so they may be those of the graph's signature.
typedef struct {
  tr_arena_t arena;
  tryst_graph_t *graph;
  tryst_list_t feeds;
  tryst_array_t **feed_values;
  Tryst__V1__JobSpec spec;  // From tr_job_spec_from_flags, so it has neither the graph nor the feeds.
  tr_results_t results;     // The spec's fetches, with the files in which to save them.
} tr_job_inputs_t;

// Reads the operand, `tr_feed_flags`, `tr_job_flags`, `tr_model_flags` and --plugin. The inputs borrow from the
// arguments. `is_local` is as for tr_graph_from_flags. Call tr_job_inputs_deinit whatever the result.
tr_status_t tr_job_inputs_from_flags(const tr_arguments_t *arguments, bool is_local, tr_job_inputs_t *out_inputs);
void tr_job_inputs_deinit(tr_job_inputs_t *inputs);

// Loads the graph that the operand names, as `tr_model_flags` and --plugin say. `is_local` says that the graph will not
// leave this process. A model's variables are then read from its files, as with --shared-files.
tr_status_t tr_graph_from_flags(const tr_arguments_t *arguments, bool is_local, tryst_graph_t **out_graph);
