// Works out which inputs of a model's signature a step needs and does not feed. A master that runs such a step reports
// the placeholder's node, whereas the user knows the input by its name in the signature.
#pragma once

#include "graph/model/model.h"
#include "graph/passes/prune.h"

// Lists the inputs of the signature in use whose placeholders the step's fetches and targets depend on, and that have
// neither a feed nor a default. `step` holds the graph's names, and those that the graph lacks are ignored. The list is
// sorted. It lives in `arena`, which need not be guarded, and borrows the names from the model.
tr_status_t tr_model_find_unfed_inputs(const tr_model_t *model, const tr_signature_t *step, tr_arena_t *arena,
                                       tr_names_t *out_inputs);
