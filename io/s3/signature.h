// Signs requests with AWS Signature Version 4.
//
// libcurl 7.88 can sign, but it sorts whole header lines instead of names. That puts "x-amz-copy-source-range" before
// "x-amz-copy-source", so the store would refuse every copy of a part.
#pragma once

#include "io/s3/credentials.h"

enum { TR_S3_MAX_HEADERS = 12 };

// Each header is "name:value", with its name in lower case and no spaces around its value. NULL follows the last.
typedef struct {
  const char *lines[TR_S3_MAX_HEADERS + 1];
  int count;
} tr_s3_headers_t;

void tr_s3_headers_add(tr_s3_headers_t *headers, const char *line);

typedef struct {
  char hex[65];
} tr_sha256_t;

tr_sha256_t tr_sha256(tr_str_t bytes);

typedef struct {
  const char *method;
  // In the canonical form: encoded by tr_url_append_encoded, and with sorted parameters that each have an "=".
  const char *url;
  const char *payload_hash;  // Or "UNSIGNED-PAYLOAD".
  const char *region;
  int64_t time;  // In seconds since 1970.
} tr_s3_signed_t;

// Adds the headers of the signature, which covers those that are there already. `arena` must be guarded.
void tr_s3_sign(const tr_s3_credentials_t *credentials, const tr_s3_signed_t *request, tr_arena_t *arena,
                tr_s3_headers_t *headers);
