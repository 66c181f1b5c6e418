// Writes an object, which appears only once it is published. A small one is sent whole at that point. A large one is
// sent in parts as it grows, several at a time. Not thread-safe.
#pragma once

#include "io/s3/objects.h"
#include "tensor/memory.h"

typedef struct tr_s3_upload tr_s3_upload_t;

// Sends nothing yet. The upload's buffers count against `memory`, which may be NULL.
tr_status_t tr_s3_upload_create(tr_memory_t *memory, const char *path, tr_s3_upload_t **out_upload);

// Aborts the upload unless it has been published. That waits for the store, for a few seconds at most.
void tr_s3_upload_destroy(tr_s3_upload_t *upload);

// Sets the start time in the object's stamp. Call this before adding any bytes.
void tr_s3_upload_set_start(tr_s3_upload_t *upload, int64_t start);

tr_status_t tr_s3_upload_append(tr_wait_limit_t limit, tr_s3_upload_t *upload, tr_str_t bytes);

// Has the store itself copy a version of an object into an empty upload, and finishes that. Returns ABORTED if the
// source has been replaced.
tr_status_t tr_s3_upload_copy(tr_wait_limit_t limit, tr_s3_upload_t *upload, const char *source_path,
                              const tr_s3_object_t *source);

// Waits until the store has all parts. Nothing may be added afterwards.
tr_status_t tr_s3_upload_finish(tr_wait_limit_t limit, tr_s3_upload_t *upload);

// Makes a finished upload appear. `expected` is as in tr_s3_write_t. If that fails, it may be tried again.
tr_status_t tr_s3_upload_publish(tr_wait_limit_t limit, tr_s3_upload_t *upload, const tr_s3_object_t *expected);

// Returns the size of part `number`, which counts from 1. S3 allows 10,000 parts, so later ones are larger.
uint64_t tr_s3_part_size(int number);
