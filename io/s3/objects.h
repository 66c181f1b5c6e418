// Operations on objects that take one request. A path has the form s3://BUCKET/KEY, and every
// error names it. Thread-safe.
#pragma once

#include "io/s3/request.h"

// Every object that Tryst writes carries a stamp in its metadata. Other objects have zeros.
typedef struct {
  int64_t start;  // When the write started, in nanoseconds since 1970. Orders writes that overlap.
  uint64_t id;    // Lets a writer recognize its own object after it has lost the store's answer.
} tr_s3_stamp_t;

tr_s3_stamp_t tr_s3_new_stamp(int64_t start);

enum { TR_S3_ETAG_CAPACITY = 128 };

// One version of an object. A zeroed struct says that there is none.
typedef struct {
  bool exists;
  uint64_t size;
  char etag[TR_S3_ETAG_CAPACITY];
  tr_s3_stamp_t stamp;
  int64_t age_seconds;  // Since it was written, by the store's own clock.
} tr_s3_object_t;

static inline bool tr_s3_is_same_version(const tr_s3_object_t *a, const tr_s3_object_t *b) {
  return strcmp(a->etag, b->etag) == 0 && a->stamp.id == b->stamp.id;
}

// A missing object is no error.
tr_status_t tr_s3_stat(tr_wait_limit_t limit, const char *path, tr_s3_object_t *out_object);

// Does the same, and reads the object's first `size` bytes, or all if it has fewer. `size` is not zero.
tr_status_t tr_s3_read_start(tr_wait_limit_t limit, const char *path, void *bytes, size_t size,
                             tr_s3_object_t *out_object);

// Reads a range that lies within `object` and is not empty. Returns ABORTED if the object has been replaced.
tr_status_t tr_s3_read_range(tr_wait_limit_t limit, const char *path, const tr_s3_object_t *object, uint64_t offset,
                             void *bytes, size_t size);

// A request that makes an object appear.
typedef struct {
  const char *path;
  tr_s3_stamp_t stamp;
  // If not NULL, the write fails with ABORTED unless this is what is at the path. It may say that nothing is.
  const tr_s3_object_t *expected;
} tr_s3_write_t;

// `out_object` may be NULL.
tr_status_t tr_s3_put(tr_wait_limit_t limit, const tr_s3_write_t *write, tr_str_t bytes, tr_s3_object_t *out_object);

// Sends a request that puts or completes an object, with the write's condition. Gives all but the object's size.
tr_status_t tr_s3_send_write(tr_wait_limit_t limit, const tr_s3_write_t *write, tr_s3_request_t request,
                             tr_s3_object_t *out_object);

typedef struct {
  char text[64];
} tr_s3_stamp_header_t;

tr_s3_stamp_header_t tr_s3_stamp_header(tr_s3_stamp_t stamp);

// Copies an ETag that a store has given, unless it is unfit for a header or for XML.
tr_status_t tr_s3_copy_etag(const char *etag, char out_etag[TR_S3_ETAG_CAPACITY]);

// Removes an object, if it is there. If `expected` is not NULL, a store that has conditional deletes leaves any other
// version.
tr_status_t tr_s3_remove(tr_wait_limit_t limit, const char *path, const tr_s3_object_t *expected);

// Aborts a multipart upload. One that is gone is no error.
tr_status_t tr_s3_abort_upload(tr_wait_limit_t limit, const char *path, const char *upload_id);

// The limit for removing what a failed or cancelled operation has left.
static inline tr_wait_limit_t tr_s3_clean_up_limit(void) {
  return (tr_wait_limit_t){.deadline = tr_now() + 3 * TR_SECOND};
}
