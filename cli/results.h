// Prints or saves what --fetch asks for.
#pragma once

#include "api/api.h"
#include "cli/command.h"

typedef struct {
  tryst_list_t names;
  const char *const *paths;  // NULL, or one for each name. A result without a path is printed.
} tr_results_t;

// Also checks that the files can be written: a result that could not be saved would be lost only at the very end.
tr_status_t tr_results_from_flags(const tr_arguments_t *arguments, tr_arena_t *arena, tr_results_t *out_results);

// There is one value for each name. One that cannot be saved does not keep the others from it.
tr_status_t tr_results_deliver(tr_results_t results, tryst_array_t *const *values);
