#include "io/s3/upload.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "io/s3/transfer.h"

enum {
  MAX_PARTS = 10000,
  MAX_PARTS_UNDER_WAY = 8,
  FIRST_PART_SIZE = 8 << 20,
  MAX_BUFFERED_SIZE = 64 << 20,  // Of the parts that are under way, unless there is only one.
  MIN_COPIED_PART_SIZE = 64 << 20,
  MIN_BUFFER_SIZE = 16 << 10,
};

// A zeroed buffer is empty.
typedef struct {
  tr_object_t *owner;
  char *bytes;
  size_t size;
  size_t capacity;
} buffer_t;

typedef struct {
  tr_transfer_t transfer;
  const tr_s3_upload_t *upload;
  int number;
  buffer_t buffer;
  uint64_t source_offset;  // `source_offset` and `source_size` are for a part that is copied.
  uint64_t source_size;
  char etag[TR_S3_ETAG_CAPACITY];
} part_t;

struct tr_s3_upload {
  char *path;
  tr_memory_t *memory;
  tr_s3_stamp_t stamp;
  char *id;  // NULL unless the store has a multipart upload that is neither completed nor aborted.
  buffer_t pending;
  part_t parts[MAX_PARTS_UNDER_WAY];
  int started_count;
  int ended_count;
  tr_buf_t manifest;  // The XML that lists the parts that have ended.
  tr_buf_t source_header;
  tr_buf_t source_condition;
  tr_status_t failure;  // Bytes may have been lost, so the upload can never be published.
};

uint64_t tr_s3_part_size(int number) {
  enum { EQUAL_PARTS = 5000, PARTS_PER_DOUBLING = 500, MAX_DOUBLINGS = 9 };
  int doublings = number <= EQUAL_PARTS ? 0 : 1 + (number - EQUAL_PARTS - 1) / PARTS_PER_DOUBLING;
  return (uint64_t)FIRST_PART_SIZE << TR_MIN(doublings, MAX_DOUBLINGS);
}

static void release_buffer(buffer_t *buffer) {
  tr_release(buffer->owner);
  *buffer = (buffer_t){0};
}

tr_status_t tr_s3_upload_create(tr_memory_t *memory, const char *path, tr_s3_upload_t **out_upload) {
  *out_upload = NULL;
  tr_s3_upload_t *upload = TR_NEW(tr_s3_upload_t);
  if (!upload || !(upload->path = tr_strdup(path))) {
    tr_free(upload);
    return tr_out_of_memory();
  }
  upload->memory = tr_memory_retain(memory);
  upload->stamp = tr_s3_new_stamp(tr_wall_time());
  *out_upload = upload;
  return TR_OK;
}

void tr_s3_upload_destroy(tr_s3_upload_t *upload) {
  if (!upload) return;
  for (int i = 0; i < MAX_PARTS_UNDER_WAY; i++) tr_transfer_cancel(&upload->parts[i].transfer);
  for (int i = 0; i < MAX_PARTS_UNDER_WAY; i++) {
    tr_transfer_end(&upload->parts[i].transfer);
    release_buffer(&upload->parts[i].buffer);
  }
  release_buffer(&upload->pending);
  if (upload->id) tr_status_free(tr_s3_abort_upload(tr_s3_clean_up_limit(), upload->path, upload->id));
  tr_status_free(upload->failure);
  tr_buf_deinit(&upload->manifest);
  tr_buf_deinit(&upload->source_header);
  tr_buf_deinit(&upload->source_condition);
  tr_memory_release(upload->memory);
  tr_free(upload->id);
  tr_free(upload->path);
  tr_free(upload);
}

void tr_s3_upload_set_start(tr_s3_upload_t *upload, int64_t start) { upload->stamp.start = start; }

static tr_status_t begin_multipart(tr_wait_limit_t limit, tr_s3_upload_t *upload) {
  tr_s3_request_t request = {"POST", upload->path, .parameters = {{"uploads", ""}}, .body = tr_str(""),
                             .root_name = "InitiateMultipartUploadResult"};
  tr_s3_stamp_header_t stamp = tr_s3_stamp_header(upload->stamp);
  tr_s3_headers_add(&request.headers, stamp.text);
  TR_AUTO_S3_ANSWER answer = {0};
  TR_TRY(tr_s3_send(limit, &request, &answer));
  const char *id = tr_xml_text(answer.root, "UploadId");
  if (!*id) return tr_error(TR_FAILED_PRECONDITION, "the server's answer has no UploadId");
  tr_buf_printf(&upload->manifest, "<CompleteMultipartUpload>");
  return (upload->id = tr_strdup(id)) ? TR_OK : tr_out_of_memory();
}

static tr_status_t send_part(tr_transfer_t *transfer, tr_wait_limit_t limit) {
  part_t *part = TR_CONTAINER_OF(transfer, part_t, transfer);
  const tr_s3_upload_t *upload = part->upload;
  char number[16];
  snprintf(number, sizeof number, "%d", part->number);
  tr_s3_request_t request = {"PUT", upload->path, .parameters = {{"partNumber", number}, {"uploadId", upload->id}},
                             .body = {part->buffer.bytes, part->buffer.size}};
  char range[80];
  if (part->source_size) {
    snprintf(range, sizeof range, "x-amz-copy-source-range:bytes=%" PRIu64 "-%" PRIu64, part->source_offset,
             part->source_offset + part->source_size - 1);
    tr_s3_headers_add(&request.headers, upload->source_header.data);
    tr_s3_headers_add(&request.headers, upload->source_condition.data);
    // S3 takes a range only of a source that is larger than 5 MB.
    if (part->source_offset || part->source_size >= MIN_COPIED_PART_SIZE) tr_s3_headers_add(&request.headers, range);
    request.body = tr_str("");
    request.root_name = "CopyPartResult";
  }
  TR_AUTO_S3_ANSWER answer = {0};
  tr_status_t status = tr_s3_send(limit, &request, &answer);
  release_buffer(&part->buffer);
  if (answer.http.code == 404) {
    tr_status_t aborted = tr_error(TR_ABORTED, "another writer has interfered: %s", tr_status_message(status));
    tr_status_free(status);
    return aborted;
  }
  TR_TRY(status);
  return tr_s3_copy_etag(answer.root ? tr_xml_text(answer.root, "ETag") : tr_http_header(&answer.http, "etag"),
                         part->etag);
}

static int parts_under_way(const tr_s3_upload_t *upload) { return upload->started_count - upload->ended_count; }

static tr_status_t end_oldest_part(tr_wait_limit_t limit, tr_s3_upload_t *upload) {
  part_t *part = &upload->parts[upload->ended_count % MAX_PARTS_UNDER_WAY];
  TR_TRY(tr_transfer_wait(&part->transfer, limit));
  tr_transfer_end(&part->transfer);
  upload->ended_count++;
  tr_buf_printf(&upload->manifest, "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>", part->number, part->etag);
  return tr_buf_status(&upload->manifest);
}

// The part takes the pending bytes, unless `source_size` says that it is a copy.
static tr_status_t start_part(tr_wait_limit_t limit, tr_s3_upload_t *upload, uint64_t source_offset,
                              uint64_t source_size) {
  if (upload->started_count == MAX_PARTS) return tr_error(TR_RESOURCE_EXHAUSTED, "it is too large for an object");
  if (!upload->id) TR_TRY(begin_multipart(limit, upload));
  if (parts_under_way(upload) == MAX_PARTS_UNDER_WAY) TR_TRY(end_oldest_part(limit, upload));
  part_t *part = &upload->parts[upload->started_count++ % MAX_PARTS_UNDER_WAY];
  *part = (part_t){.upload = upload,
                   .number = upload->started_count,
                   .buffer = upload->pending,
                   .source_offset = source_offset,
                   .source_size = source_size};
  upload->pending = (buffer_t){0};
  tr_transfer_start(&part->transfer, send_part);
  return TR_OK;
}

static bool may_buffer_more(const tr_s3_upload_t *upload, size_t size) {
  int count = parts_under_way(upload);
  return !count ||
         ((count == 1 || (size_t)count * size < MAX_BUFFERED_SIZE) && tr_transfer_may_buffer(upload->memory, size));
}

// The first part's buffer grows by steps, since most objects are small.
static tr_status_t make_room(tr_wait_limit_t limit, tr_s3_upload_t *upload, size_t size, size_t part_size) {
  if (size <= upload->pending.capacity) return TR_OK;
  size_t wanted = TR_MAX(TR_MAX(size, 4 * upload->pending.capacity), (size_t)MIN_BUFFER_SIZE);
  buffer_t larger = {.size = upload->pending.size, .capacity = upload->id ? part_size : TR_MIN(wanted, part_size)};
  while (!may_buffer_more(upload, larger.capacity)) TR_TRY(end_oldest_part(limit, upload));
  TR_TRY(tr_buffer_create(upload->memory, larger.capacity, false, &larger.owner, (void **)&larger.bytes));
  if (larger.size) memcpy(larger.bytes, upload->pending.bytes, larger.size);
  release_buffer(&upload->pending);
  upload->pending = larger;
  return TR_OK;
}

static tr_status_t append(tr_wait_limit_t limit, tr_s3_upload_t *upload, tr_str_t bytes) {
  buffer_t *pending = &upload->pending;
  while (bytes.size) {
    TR_TRY(tr_wait_limit_check(limit));
    if (pending->size == tr_s3_part_size(upload->started_count + 1)) TR_TRY(start_part(limit, upload, 0, 0));
    size_t part_size = tr_s3_part_size(upload->started_count + 1);
    size_t count = TR_MIN(bytes.size, part_size - pending->size);
    TR_TRY(make_room(limit, upload, pending->size + count, part_size));
    memcpy(pending->bytes + pending->size, bytes.data, count);
    pending->size += count;
    bytes = (tr_str_t){bytes.data + count, bytes.size - count};
  }
  return TR_OK;
}

static tr_status_t finish(tr_wait_limit_t limit, tr_s3_upload_t *upload) {
  if (!upload->id) return TR_OK;
  if (upload->pending.size) TR_TRY(start_part(limit, upload, 0, 0));
  while (parts_under_way(upload)) TR_TRY(end_oldest_part(limit, upload));
  tr_buf_printf(&upload->manifest, "</CompleteMultipartUpload>");
  return tr_buf_status(&upload->manifest);
}

// CopyObject would be one request, but it is limited to 5 GB, and few stores let it be conditional.
static tr_status_t copy(tr_wait_limit_t limit, tr_s3_upload_t *upload, const char *source_path,
                        const tr_s3_object_t *source) {
  tr_buf_printf(&upload->source_header, "x-amz-copy-source:");
  tr_url_append_encoded(&upload->source_header, tr_str(source_path + strlen("s3:/")), "/");
  tr_buf_printf(&upload->source_condition, "x-amz-copy-source-if-match:%s", source->etag);
  TR_TRY(tr_buf_status(&upload->source_header));
  TR_TRY(tr_buf_status(&upload->source_condition));
  uint64_t part_size = TR_MAX(source->size / MAX_PARTS + 1, (uint64_t)MIN_COPIED_PART_SIZE);
  for (uint64_t offset = 0; offset < source->size; offset += part_size)
    TR_TRY(start_part(limit, upload, offset, TR_MIN(part_size, source->size - offset)));
  return finish(limit, upload);
}

// Consumes `status`.
static tr_status_t remember(tr_s3_upload_t *upload, tr_status_t status) {
  tr_status_keep_first(&upload->failure, tr_status_annotate(status, "cannot write '%s'", upload->path));
  return tr_status_clone(upload->failure);
}

tr_status_t tr_s3_upload_append(tr_wait_limit_t limit, tr_s3_upload_t *upload, tr_str_t bytes) {
  return remember(upload, upload->failure ? TR_OK : append(limit, upload, bytes));
}

tr_status_t tr_s3_upload_copy(tr_wait_limit_t limit, tr_s3_upload_t *upload, const char *source_path,
                              const tr_s3_object_t *source) {
  return remember(upload, tr_status_annotate(copy(limit, upload, source_path, source), "copying '%s'", source_path));
}

tr_status_t tr_s3_upload_finish(tr_wait_limit_t limit, tr_s3_upload_t *upload) {
  return remember(upload, upload->failure ? TR_OK : finish(limit, upload));
}

tr_status_t tr_s3_upload_publish(tr_wait_limit_t limit, tr_s3_upload_t *upload, const tr_s3_object_t *expected) {
  if (upload->failure) return tr_status_clone(upload->failure);
  tr_s3_write_t write = {upload->path, upload->stamp, expected};
  if (!upload->id) return tr_s3_put(limit, &write, (tr_str_t){upload->pending.bytes, upload->pending.size}, NULL);
  tr_s3_request_t request = {"POST", upload->path, .parameters = {{"uploadId", upload->id}},
                             .body = tr_buf_str(&upload->manifest), .root_name = "CompleteMultipartUploadResult"};
  TR_TRY(tr_s3_send_write(limit, &write, request, &(tr_s3_object_t){0}));
  tr_free(upload->id);
  upload->id = NULL;
  return TR_OK;
}
