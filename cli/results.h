// Prints or saves what --fetch asks for.
#pragma once

#include "api/api.h"
#include "cli/command.h"

typedef struct {
  tryst_list_t names;
  const char *const *paths;  // NULL, or one for each name. A result without a path is printed.
} tr_results_t;

// Reads --fetch. It also checks now that the files can be written, so that a long run does not end by losing a result.
tr_status_t tr_results_from_flags(const tr_arguments_t *arguments, tr_arena_t *arena, tr_results_t *out_results);

// Prints or saves `values`, which has one value for each name. If one cannot be saved, this still delivers the others
// and then returns the first error.
tr_status_t tr_results_deliver(tr_results_t results, tryst_array_t *const *values);
