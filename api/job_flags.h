// The flags that describe an init-step-fetch loop. `tryst run` and `tryst submit` take them as flags, and
// tryst_job_submit as options.
#pragma once

#include "api/api.h"
#include "proto/jobs.pb-c.h"
#include "server/arguments.h"

extern const tr_flag_t tr_job_flags[];

// Reads `tr_job_flags` into a new spec, which borrows from the arguments and from `arena`. The names stay as the user
// gave them, so they may be those of a model's signature. Unlike in a Submit request, `steps` may be zero although
// there are step nodes, and then means that no step runs.
tr_status_t tr_job_spec_from_flags(const tr_arguments_t *arguments, tr_arena_t *arena, Tryst__V1__JobSpec *out_spec);

// Makes the spec borrow `names` as its fetches.
void tr_job_spec_set_fetches(Tryst__V1__JobSpec *spec, tryst_list_t names);

// If the spec has no init node, step node, fetch or export, this makes it fetch the outputs of the graph's signature.
void tr_job_spec_default_to_outputs(Tryst__V1__JobSpec *spec, const tryst_graph_t *graph);
