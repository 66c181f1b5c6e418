#include "io/s3/signature.h"

#include <assert.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
  unsigned char bytes[SHA256_DIGEST_LENGTH];
} digest_t;

static tr_sha256_t to_hex(digest_t digest) {
  tr_sha256_t text;
  for (size_t i = 0; i < sizeof digest.bytes; i++) snprintf(text.hex + 2 * i, 3, "%02x", digest.bytes[i]);
  return text;
}

tr_sha256_t tr_sha256(tr_str_t bytes) {
  digest_t digest = {0};
  SHA256((const unsigned char *)bytes.data, bytes.size, digest.bytes);
  return to_hex(digest);
}

static digest_t authenticate(const void *key, size_t key_size, tr_str_t text) {
  digest_t digest = {0};
  HMAC(EVP_sha256(), key, (int)key_size, (const unsigned char *)text.data, text.size, digest.bytes, NULL);
  return digest;
}

void tr_s3_headers_add(tr_s3_headers_t *headers, const char *line) {
  assert(headers->count < TR_S3_MAX_HEADERS);
  headers->lines[headers->count++] = line;
}

static int name_size(const char *line) { return (int)strcspn(line, ":"); }

static int compare_names(const void *a, const void *b) {
  const char *first = *(const char *const *)a;
  const char *second = *(const char *const *)b;
  int order = memcmp(first, second, (size_t)TR_MIN(name_size(first), name_size(second)));
  return order ? order : name_size(first) - name_size(second);
}

// The key is derived from the secret by each word of the scope in turn.
static tr_sha256_t signature_of(const char *first_key, tr_str_t scope, const char *text) {
  digest_t key = authenticate(first_key, strlen(first_key), tr_str_split(&scope, '/'));
  while (scope.size) key = authenticate(key.bytes, sizeof key.bytes, tr_str_split(&scope, '/'));
  return to_hex(authenticate(key.bytes, sizeof key.bytes, tr_str(text)));
}

void tr_s3_sign(const tr_s3_credentials_t *credentials, const tr_s3_signed_t *request, tr_arena_t *arena,
                tr_s3_headers_t *headers) {
  const char *host = strstr(request->url, "://") + strlen("://");
  tr_str_t query = tr_str(strchr(host, '/'));
  tr_str_t path = tr_str_split(&query, '?');
  char date[sizeof "20000101T000000Z"];
  strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){request->time}, &(struct tm){0}));

  tr_s3_headers_add(headers, tr_arena_printf(arena, "host:%.*s", (int)(path.data - host), host));
  tr_s3_headers_add(headers, tr_arena_printf(arena, "x-amz-content-sha256:%s", request->payload_hash));
  tr_s3_headers_add(headers, tr_arena_printf(arena, "x-amz-date:%s", date));
  if (*credentials->token)
    tr_s3_headers_add(headers, tr_arena_printf(arena, "x-amz-security-token:%s", credentials->token));
  qsort(headers->lines, (size_t)headers->count, sizeof *headers->lines, compare_names);
  const char *lines = "";
  const char *names = "";
  for (int i = 0; i < headers->count; i++) {
    lines = tr_arena_printf(arena, "%s%s\n", lines, headers->lines[i]);
    names = tr_arena_printf(arena, "%s%s%.*s", names, i ? ";" : "", name_size(headers->lines[i]), headers->lines[i]);
  }

  const char *canonical = tr_arena_printf(arena, "%s\n%.*s\n%.*s\n%s\n%s\n%s", request->method, TR_STR_ARGS(path),
                                          TR_STR_ARGS(query), lines, names, request->payload_hash);
  const char *scope = tr_arena_printf(arena, "%.8s/%s/s3/aws4_request", date, request->region);
  tr_sha256_t hash = tr_sha256(tr_str(canonical));
  tr_sha256_t signature = signature_of(tr_arena_printf(arena, "AWS4%s", credentials->secret), tr_str(scope),
                                       tr_arena_printf(arena, "AWS4-HMAC-SHA256\n%s\n%s\n%s", date, scope, hash.hex));
  tr_s3_headers_add(
      headers, tr_arena_printf(arena, "authorization:AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                               credentials->key_id, scope, names, signature.hex));
}
