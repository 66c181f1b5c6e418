// Sends one request to the store: finds its URL, signs it, and repeats it while it fails in ways that may pass.
// Thread-safe.
#pragma once

#include "io/s3/signature.h"
#include "io/s3/xml.h"

typedef struct {
  const char *name;
  const char *value;  // The parameter is left out if this is NULL.
} tr_s3_parameter_t;

enum { TR_S3_MAX_PARAMETERS = 6 };

typedef struct {
  const char *method;
  const char *path;                                    // s3://BUCKET/KEY
  bool is_for_bucket;                                  // The path's key is ignored.
  tr_s3_parameter_t parameters[TR_S3_MAX_PARAMETERS];  // Sorted by name.
  tr_s3_headers_t headers;
  tr_str_t body;  // Sent if its `data` is not NULL.
  void *space;    // Optional: where the body of the answer goes.
  size_t space_size;
  const char *root_name;  // Optional: the root of the XML with which the store answers.
} tr_s3_request_t;

// A zeroed answer is empty.
typedef struct {
  tr_http_response_t http;
  tr_arena_t arena;
  const tr_xml_t *root;  // After a failure, this is the store's <Error> or NULL.
} tr_s3_answer_t;

void tr_s3_answer_deinit(tr_s3_answer_t *answer);
#define TR_AUTO_S3_ANSWER TR_CLEANUP(tr_s3_answer_deinit) tr_s3_answer_t

// Replaces `*answer`, even if it fails. The status is that of tr_s3_check_answer, and does not name the path. The store
// may have carried out a request whose answer was lost, so a later attempt can fail because of an earlier one.
tr_status_t tr_s3_send(tr_wait_limit_t limit, const tr_s3_request_t *request, tr_s3_answer_t *answer);
