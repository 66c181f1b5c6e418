// Reads a file or a string from front to back, and inflates it if it is compressed. Not thread-safe.
//
// Each call takes the `files` of the step that makes it, so an input may outlive the step that opened it.
#pragma once

#include "io/files/files.h"

typedef enum { TR_UNCOMPRESSED, TR_ZLIB, TR_GZIP } tr_compression_t;

// Reads "", "ZLIB" or "GZIP".
tr_status_t tr_compression_named(tr_str_t name, tr_compression_t *out_compression);

typedef struct tr_input tr_input_t;

tr_status_t tr_input_open(const tr_files_t *files, tr_str_t path, tr_compression_t compression, tr_input_t **out_input);

// Borrows `bytes`.
tr_status_t tr_input_of_bytes(tr_str_t bytes, tr_compression_t compression, tr_input_t **out_input);

void tr_input_close(tr_input_t *input);

// The path, for messages.
const char *tr_input_name(const tr_input_t *input);

// The number of bytes consumed, after inflating.
uint64_t tr_input_position(const tr_input_t *input);

// Shows the bytes that come next: at least `size` of them, unless the input ends sooner. They are valid until the
// next peek. Memory grows with the bytes that exist, whatever `size` is. Damaged compression is DATA_LOSS.
tr_status_t tr_input_peek(const tr_files_t *files, tr_input_t *input, size_t size, tr_str_t *out_bytes);

// Consumes bytes that the last peek showed.
void tr_input_consume(tr_input_t *input, size_t size);

// Consumes `size` bytes, or all that are left.
tr_status_t tr_input_skip(const tr_files_t *files, tr_input_t *input, uint64_t size);
