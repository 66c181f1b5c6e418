// How the store is reached. It comes from the process's environment and from AWS's shared files, and never from a
// graph.
#pragma once

#include "base/arena.h"
#include "io/s3/http.h"

// What the shared files say about one profile. A setting that they lack is "".
typedef struct {
  const char *key_id;
  const char *secret;
  const char *token;
  const char *region;
  const char *endpoint;
  const char *role;
  const char *token_file;
  const char *unsupported;  // The name of a setting that asks for credentials from a source that Tryst lacks.
} tr_s3_profile_t;

// Reads the profile that AWS_PROFILE names, or else the default one, which may be missing. `arena` must be guarded.
tr_status_t tr_s3_profile_read(tr_arena_t *arena, tr_s3_profile_t *out_profile);

// Returns a variable of the environment without the white space around it, or "". `arena` must be guarded.
const char *tr_s3_variable(tr_arena_t *arena, const char *name);

// Returns a copy of `text` without the white space around it. `arena` must be guarded.
const char *tr_s3_trim(tr_arena_t *arena, tr_str_t text);

typedef struct {
  const char *region;
  const char *endpoint;  // A URL that ends in no slash, or "" for Amazon's.
  const char *sts_url;
  tr_http_options_t http;
} tr_s3_config_t;

// The strings live in `arena`.
tr_status_t tr_s3_config_read(tr_arena_t *arena, tr_s3_config_t *out_config);

// Gives the process's configuration, which is read at the first call that succeeds. Thread-safe.
tr_status_t tr_s3_config_get(const tr_s3_config_t **out_config);

enum { TR_S3_MAX_REGION_SIZE = 63 };
bool tr_s3_is_region(const char *text);

// Splits s3://BUCKET/KEY. The key may be empty. Fails unless S3 allows both.
tr_status_t tr_s3_split_path(const char *path, tr_str_t *out_bucket, tr_str_t *out_key);

// Appends the URL of an object, or of the bucket if `key` is empty.
void tr_s3_append_url(const tr_s3_config_t *config, const char *region, tr_str_t bucket, tr_str_t key, tr_buf_t *url);
