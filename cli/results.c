#include "cli/results.h"

#include <stdio.h>

#include "io/files/user_files.h"

tr_status_t tr_results_from_flags(const tr_arguments_t *arguments, tr_arena_t *arena, tr_results_t *out_results) {
  TR_TRY(tr_flag_pairs(arguments, "fetch", arena, &out_results->names, &out_results->paths));
  const char *const *paths = out_results->paths;
  for (size_t i = 0; out_results->names[i]; i++) {
    const char *name = out_results->names[i];
    if (!paths[i]) continue;
    TR_REQUIRE(paths[i][0], "--fetch %s=: the file is missing", name);
    TR_TRY(tr_status_annotate(tr_check_writable(paths[i]), "--fetch %s", name));
    for (size_t j = 0; j < i; j++)
      TR_REQUIRE(!paths[j] || strcmp(paths[j], paths[i]) != 0, "--fetch: %s is given twice", paths[i]);
  }
  return TR_OK;
}

static tr_status_t print(const char *name, const tryst_array_t *value) {
  char *literal;
  TR_TRY(tryst_array_format(value, &literal));
  printf("%s = %s\n", name, literal);
  tryst_free(literal);
  return TR_OK;
}

tr_status_t tr_results_deliver(tr_results_t results, tryst_array_t *const *values) {
  tr_status_t status = TR_OK;
  for (size_t i = 0; results.names[i]; i++) {
    const char *path = results.paths ? results.paths[i] : NULL;
    tr_status_t delivery = path ? tryst_array_save(values[i], path) : print(results.names[i], values[i]);
    tr_status_keep_first(&status, tr_status_annotate(delivery, "--fetch %s", results.names[i]));
  }
  return status;
}
