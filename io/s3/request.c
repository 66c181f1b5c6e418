#include "io/s3/request.h"

#include <stdio.h>

#include "io/s3/answer.h"

enum { MAX_MOVED_BUCKETS = 64, MAX_CORRECTIONS = 2 };

typedef struct {
  char text[TR_S3_MAX_REGION_SIZE + 1];
} region_t;

// The regions of buckets that are not in the configured one. A bucket is known by the hash of its name. If two collide,
// the store corrects the region again.
static struct {
  tr_mutex_t mutex;
  struct {
    uint64_t hash;
    region_t region;
  } buckets[MAX_MOVED_BUCKETS];
} moved;

static region_t region_of(const tr_s3_config_t *config, tr_str_t bucket) {
  uint64_t hash = tr_str_hash(bucket);
  tr_lock(&moved.mutex);
  region_t region = moved.buckets[hash % MAX_MOVED_BUCKETS].region;
  bool has_moved = *region.text && moved.buckets[hash % MAX_MOVED_BUCKETS].hash == hash;
  tr_unlock(&moved.mutex);
  if (!has_moved) snprintf(region.text, sizeof region.text, "%s", config->region);
  return region;
}

static void remember_region(tr_str_t bucket, region_t region) {
  uint64_t hash = tr_str_hash(bucket);
  tr_lock(&moved.mutex);
  moved.buckets[hash % MAX_MOVED_BUCKETS].hash = hash;
  moved.buckets[hash % MAX_MOVED_BUCKETS].region = region;
  tr_unlock(&moved.mutex);
}

void tr_s3_answer_deinit(tr_s3_answer_t *answer) {
  tr_http_response_deinit(&answer->http);
  tr_arena_deinit(&answer->arena);
  *answer = (tr_s3_answer_t){0};
}

typedef struct {
  const tr_s3_config_t *config;
  tr_wait_limit_t limit;
  const tr_s3_request_t *request;
  tr_s3_answer_t *answer;
  tr_str_t bucket;
  tr_str_t key;
  region_t region;
  tr_sha256_t payload_hash;

  // Of the latest attempt. The strings live in the answer's arena.
  tr_buf_t url;
  tr_s3_credentials_t credentials;
  tr_s3_headers_t headers;
} call_t;

static tr_status_t make_url(call_t *call) {
  call->url.size = 0;
  tr_s3_append_url(call->config, call->region.text, call->bucket, call->key, &call->url);
  char separator = '?';
  for (int i = 0; i < TR_S3_MAX_PARAMETERS; i++) {
    const tr_s3_parameter_t *parameter = &call->request->parameters[i];
    if (!parameter->value) continue;
    tr_buf_printf(&call->url, "%c%s=", separator, parameter->name);
    tr_url_append_encoded(&call->url, tr_str(parameter->value), "");
    separator = '&';
  }
  return tr_buf_status(&call->url);
}

static tr_status_t sign(void *context) {
  call_t *call = context;
  tr_s3_signed_t request = {call->request->method, call->url.data, call->payload_hash.hex, call->region.text,
                            tr_wall_time() / TR_SECOND};
  tr_s3_sign(&call->credentials, &request, &call->answer->arena, &call->headers);
  return TR_OK;
}

static tr_status_t send_once(call_t *call) {
  const tr_s3_request_t *request = call->request;
  tr_s3_answer_t *answer = call->answer;
  tr_s3_answer_deinit(answer);
  TR_TRY(make_url(call));
  TR_TRY(tr_s3_credentials_get(call->config, call->limit, &answer->arena, &call->credentials));
  call->headers = request->headers;
  if (request->body.data) tr_s3_headers_add(&call->headers, "content-type:application/octet-stream");
  if (*call->credentials.key_id) TR_TRY(tr_arena_guard(&answer->arena, sign, call));
  tr_http_request_t http = {request->method, call->url.data, call->headers.lines,
                            request->body,   request->space, request->space_size};
  TR_TRY(tr_http_send(&call->config->http, call->limit, &http, &answer->http));
  const char *secrets[] = {call->credentials.secret, call->credentials.token, NULL};
  return tr_s3_check_answer(&answer->http, request->root_name, secrets, &answer->arena, &answer->root);
}

static bool correct_region(call_t *call) {
  const char *region = tr_http_header(&call->answer->http, "x-amz-bucket-region");
  if (!*region) region = tr_xml_text(call->answer->root, "Region");
  if (!tr_s3_is_region(region) || strcmp(region, call->region.text) == 0) return false;
  snprintf(call->region.text, sizeof call->region.text, "%s", region);
  remember_region(call->bucket, call->region);
  return true;
}

static bool correct_credentials(const call_t *call, tr_code_t code) {
  const char *error = tr_xml_text(call->answer->root, "Code");
  bool are_stale = code == TR_UNAUTHENTICATED || strcmp(error, "InvalidAccessKeyId") == 0;
  return are_stale && tr_s3_credentials_replace(call->config, call->limit, &call->credentials);
}

static tr_status_t attempt(void *context) {
  call_t *call = context;
  tr_status_t status = send_once(call);
  for (int i = 0; i < MAX_CORRECTIONS && status && call->answer->http.code; i++) {
    if (!correct_region(call) && !correct_credentials(call, tr_status_code(status))) break;
    tr_status_free(status);
    status = send_once(call);
  }
  if (call->answer->http.code != 403 || *call->credentials.key_id) return status;
  return tr_status_append(status, "; the request was not signed, because no credentials were found");
}

tr_status_t tr_s3_send(tr_wait_limit_t limit, const tr_s3_request_t *request, tr_s3_answer_t *answer) {
  tr_s3_answer_deinit(answer);
  call_t call = {.limit = limit, .request = request, .answer = answer, .payload_hash = {"UNSIGNED-PAYLOAD"}};
  TR_TRY(tr_s3_split_path(request->path, &call.bucket, &call.key));
  if (request->is_for_bucket) call.key = tr_str("");
  TR_REQUIRE(request->is_for_bucket || call.key.size, "it is a bucket");
  TR_TRY(tr_s3_config_get(&call.config));
  call.region = region_of(call.config, call.bucket);
  // TLS protects a body already, so only a plain connection needs its hash.
  if (!request->body.size || strncmp(call.config->endpoint, "http:", strlen("http:")) == 0)
    call.payload_hash = tr_sha256(request->body);
  tr_status_t status = tr_http_retry(&call.config->http, limit, attempt, &call);
  tr_buf_deinit(&call.url);
  return status;
}
