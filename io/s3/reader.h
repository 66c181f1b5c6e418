// Reads one version of an object. While reads follow one another, more and more is fetched ahead of them. A large read
// goes straight into the caller's buffer, as parallel ranges.
#pragma once

#include "io/s3/objects.h"
#include "tensor/memory.h"

typedef struct tr_s3_reader tr_s3_reader_t;

// The reader's buffers count against `memory`, which may be NULL. Returns NOT_FOUND if there is no such object.
tr_status_t tr_s3_reader_open(tr_wait_limit_t limit, tr_memory_t *memory, const char *path,
                              tr_s3_reader_t **out_reader);

// Does not wait for the store.
void tr_s3_reader_close(tr_s3_reader_t *reader);

uint64_t tr_s3_reader_size(const tr_s3_reader_t *reader);

// Reads a range that lies within the object. Thread-safe, but only one thread at a time gains from reading ahead.
tr_status_t tr_s3_reader_read(tr_wait_limit_t limit, tr_s3_reader_t *reader, uint64_t offset, void *bytes, size_t size);
