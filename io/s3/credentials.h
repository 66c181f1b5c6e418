// Finds the process's credentials, and renews them. The first of these sources that is set up is used: keys in the
// environment, a web identity in the environment, and the profile in the shared files. Thread-safe.
#pragma once

#include "io/s3/config.h"

// All are "" if there are no credentials. Requests are then not signed, which is enough for a public bucket.
typedef struct {
  const char *key_id;
  const char *secret;
  const char *token;
} tr_s3_credentials_t;

// Gives a copy that lives in `arena`. If STS cannot be reached, returns UNAVAILABLE without trying again.
tr_status_t tr_s3_credentials_get(const tr_s3_config_t *config, tr_wait_limit_t limit, tr_arena_t *arena,
                                  tr_s3_credentials_t *out_credentials);

// Reports that the store has refused `refused`. Returns whether the source has other credentials by now.
bool tr_s3_credentials_replace(const tr_s3_config_t *config, tr_wait_limit_t limit, const tr_s3_credentials_t *refused);
