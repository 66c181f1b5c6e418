#include "cli/target.h"

#include <stdlib.h>

const tr_flag_t tr_target_flags[] = {
    {"target", "HOST:PORT", "the master; default: $TRYST_TARGET", 0},
    {"json", NULL, "print JSON", 0},
    {0},
};

tr_status_t tr_connect_from_flags(const tr_arguments_t *arguments, tryst_client_t **out_client) {
  const char *target = NULL;
  TR_TRY(tr_flag_address(arguments, "target", &target));
  TR_AUTO_ARENA arena = {0};
  const char **options;
  TR_TRY(tr_arguments_to_options(arguments, TR_FLAG_TABLES(tr_tls_flags), &arena, &options));
  if (target) return tryst_connect(target, options, out_client);
  target = getenv("TRYST_TARGET");
  TR_REQUIRE(target && *target, "--target HOST:PORT is missing, and TRYST_TARGET is not set");
  return tr_status_annotate(tryst_connect(target, options, out_client), "TRYST_TARGET=%s", target);
}
