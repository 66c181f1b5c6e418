#include "io/s3/objects.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "io/s3/answer.h"

#define STAMP_HEADER "x-amz-meta-tryst-write"

typedef struct {
  char text[TR_S3_ETAG_CAPACITY + 32];
} header_t;

tr_s3_stamp_t tr_s3_new_stamp(int64_t start) { return (tr_s3_stamp_t){start, tr_random_id()}; }

tr_s3_stamp_header_t tr_s3_stamp_header(tr_s3_stamp_t stamp) {
  tr_s3_stamp_header_t header;
  snprintf(header.text, sizeof header.text, STAMP_HEADER ":%" PRId64 ".%" PRIx64, stamp.start, stamp.id);
  return header;
}

static tr_s3_stamp_t parse_stamp(const char *text) {
  char *end;
  int64_t start = strtoll(text, &end, 10);
  return *end == '.' && start < INT64_MAX - TR_SECOND ? (tr_s3_stamp_t){start, strtoull(end + 1, NULL, 16)}
                                                      : (tr_s3_stamp_t){0};
}

tr_status_t tr_s3_copy_etag(const char *etag, char out_etag[TR_S3_ETAG_CAPACITY]) {
  size_t size = 0;
  while (etag[size] > ' ' && !strchr("<>&", etag[size])) size++;
  if (!size || etag[size] || size >= TR_S3_ETAG_CAPACITY)
    return tr_error(TR_FAILED_PRECONDITION, "the server's answer has no usable ETag");
  memcpy(out_etag, etag, size + 1);
  return TR_OK;
}

static void add_condition(tr_s3_request_t *request, const tr_s3_object_t *expected, header_t *storage) {
  if (!expected) return;
  snprintf(storage->text, sizeof storage->text, "if-match:%s", expected->etag);
  tr_s3_headers_add(&request->headers, expected->exists ? storage->text : "if-none-match:*");
}

static bool lacks_key(const tr_s3_answer_t *answer) {
  return answer->http.code == 404 && strcmp(tr_xml_text(answer->root, "Code"), "NoSuchBucket") != 0;
}

static tr_status_t describe(const tr_http_response_t *response, tr_s3_object_t *out_object) {
  const char *total = strchr(tr_http_header(response, "content-range"), '/');
  const char *size = total ? total + 1 : tr_http_header(response, "content-length");
  int64_t now = tr_s3_parse_time(tr_http_header(response, "date"));
  int64_t written = tr_s3_parse_time(tr_http_header(response, "last-modified"));
  char *end;
  *out_object = (tr_s3_object_t){.exists = true,
                                 .size = strtoull(size, &end, 10),
                                 .stamp = parse_stamp(tr_http_header(response, STAMP_HEADER)),
                                 .age_seconds = now && written ? now - written : 0};
  if (end == size || out_object->size > INT64_MAX)
    return tr_error(TR_FAILED_PRECONDITION, "the server's answer does not give the object's size");
  return tr_s3_copy_etag(tr_http_header(response, "etag"), out_object->etag);
}

static tr_status_t get_range(tr_wait_limit_t limit, const char *path, const tr_s3_object_t *expected, uint64_t offset,
                             void *bytes, size_t size, tr_s3_answer_t *answer) {
  tr_s3_request_t request = {"GET", path, .space = bytes, .space_size = size};
  header_t range;
  header_t condition;
  snprintf(range.text, sizeof range.text, "range:bytes=%" PRIu64 "-%" PRIu64, offset, offset + size - 1);
  tr_s3_headers_add(&request.headers, range.text);
  add_condition(&request, expected, &condition);
  return tr_s3_send(limit, &request, answer);
}

static tr_status_t check_range(const tr_http_response_t *response, uint64_t offset, uint64_t size) {
  tr_str_t range = tr_str(tr_http_header(response, "content-range"));
  uint64_t start = tr_str_consume(&range, "bytes ") ? strtoull(range.data, NULL, 10) : 0;
  if (start == offset && response->size == size) return TR_OK;
  return tr_error(TR_DATA_LOSS, "the server has sent other bytes than were asked for");
}

static tr_status_t replaced(void) { return tr_error(TR_ABORTED, "it was replaced or removed while it was being read"); }

static tr_status_t read_start(tr_wait_limit_t limit, const char *path, void *bytes, size_t size,
                              tr_s3_object_t *out_object) {
  enum { MAX_ROUNDS = 4 };
  TR_AUTO_S3_ANSWER answer = {0};
  for (int round = 0; round < MAX_ROUNDS; round++) {
    *out_object = (tr_s3_object_t){0};
    tr_status_t status = get_range(limit, path, NULL, 0, bytes, size, &answer);
    bool was_empty = answer.http.code == 416;  // No range fits an empty object.
    if (was_empty) {
      tr_status_free(status);
      status = tr_s3_send(limit, &(tr_s3_request_t){"HEAD", .path = path}, &answer);
    }
    if (status && !lacks_key(&answer)) return status;
    if (status) {
      tr_status_free(status);
      return TR_OK;
    }
    TR_TRY(describe(&answer.http, out_object));
    if (!was_empty || !out_object->size) return check_range(&answer.http, 0, TR_MIN(size, out_object->size));
  }
  return replaced();
}

tr_status_t tr_s3_read_start(tr_wait_limit_t limit, const char *path, void *bytes, size_t size,
                             tr_s3_object_t *out_object) {
  return tr_status_annotate(read_start(limit, path, bytes, size, out_object), "cannot open '%s'", path);
}

// This is a GET, because the answer to a HEAD has no body that could say why it failed.
tr_status_t tr_s3_stat(tr_wait_limit_t limit, const char *path, tr_s3_object_t *out_object) {
  return tr_s3_read_start(limit, path, &(char){0}, 1, out_object);
}

tr_status_t tr_s3_read_range(tr_wait_limit_t limit, const char *path, const tr_s3_object_t *object, uint64_t offset,
                             void *bytes, size_t size) {
  assert(object->exists);
  TR_AUTO_S3_ANSWER answer = {0};
  tr_status_t status = get_range(limit, path, object, offset, bytes, size, &answer);
  int code = answer.http.code;
  if (status ? code == 404 || code == 412 || code == 416
             : strcmp(tr_http_header(&answer.http, "etag"), object->etag) != 0) {
    tr_status_free(status);
    status = replaced();
  }
  return tr_status_annotate(status ? status : check_range(&answer.http, offset, size), "cannot read '%s'", path);
}

// Consumes `refusal`. An earlier attempt of the same request may have written the object, or completed the upload.
static tr_status_t explain_refusal(tr_wait_limit_t limit, const tr_s3_write_t *write, tr_status_t refusal,
                                   tr_s3_object_t *out_object) {
  tr_status_t status = read_start(limit, write->path, &(char){0}, 1, out_object);
  if (!status && out_object->stamp.id != write->stamp.id)
    status = tr_error(TR_ABORTED, "another writer has interfered: %s", tr_status_message(refusal));
  tr_status_free(refusal);
  return status;
}

tr_status_t tr_s3_send_write(tr_wait_limit_t limit, const tr_s3_write_t *write, tr_s3_request_t request,
                             tr_s3_object_t *out_object) {
  header_t condition;
  add_condition(&request, write->expected, &condition);
  TR_AUTO_S3_ANSWER answer = {0};
  tr_status_t status = tr_s3_send(limit, &request, &answer);
  *out_object = (tr_s3_object_t){.exists = true, .stamp = write->stamp};
  if (!status) {
    const char *etag = answer.root ? tr_xml_text(answer.root, "ETag") : tr_http_header(&answer.http, "etag");
    status = tr_s3_copy_etag(etag, out_object->etag);
  } else if (answer.http.code && (tr_status_code(status) == TR_ABORTED || lacks_key(&answer))) {
    status = explain_refusal(limit, write, status, out_object);
  }
  return tr_status_annotate(status, "cannot write '%s'", write->path);
}

tr_status_t tr_s3_put(tr_wait_limit_t limit, const tr_s3_write_t *write, tr_str_t bytes, tr_s3_object_t *out_object) {
  tr_s3_request_t request = {"PUT", write->path, .body = bytes.size ? bytes : tr_str("")};
  tr_s3_stamp_header_t stamp = tr_s3_stamp_header(write->stamp);
  tr_s3_headers_add(&request.headers, stamp.text);
  tr_s3_object_t object;
  TR_TRY(tr_s3_send_write(limit, write, request, &object));
  object.size = bytes.size;
  if (out_object) *out_object = object;
  return TR_OK;
}

static tr_status_t send_delete(tr_wait_limit_t limit, const tr_s3_request_t *request) {
  TR_AUTO_S3_ANSWER answer = {0};
  tr_status_t status = tr_s3_send(limit, request, &answer);
  if (!lacks_key(&answer) && answer.http.code != 412) return status;
  tr_status_free(status);
  return TR_OK;
}

tr_status_t tr_s3_remove(tr_wait_limit_t limit, const char *path, const tr_s3_object_t *expected) {
  tr_s3_request_t request = {"DELETE", .path = path};
  header_t condition;
  add_condition(&request, expected, &condition);
  return tr_status_annotate(send_delete(limit, &request), "cannot remove '%s'", path);
}

tr_status_t tr_s3_abort_upload(tr_wait_limit_t limit, const char *path, const char *upload_id) {
  tr_s3_request_t request = {"DELETE", path, .parameters = {{"uploadId", upload_id}}};
  return tr_status_annotate(send_delete(limit, &request), "cannot abort the upload of '%s'", path);
}
