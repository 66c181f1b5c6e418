// Turns tensors into the bytes of one data file and the index entries that describe them. The bytes are pulled a piece
// at a time, so they can go to a file or over the network, and no tensor is ever encoded whole. Not thread-safe.
#pragma once

#include "io/checkpoint/bundle.h"

// A tensor whose elements are produced on demand, such as the entries of a hash table. It is reference-counted.
typedef struct tr_element_source {
  tr_object_t object;
  tr_dtype_t dtype;
  tr_shape_t shape;
  // Gives a vector of one or more elements from `first` on. `first` is zero, or follows the piece that was given last.
  tr_status_t (*read)(struct tr_element_source *source, int64_t first, tr_tensor_t *out_piece);
  tr_str_t slice;  // As in a tr_bundle_item_t.
} tr_element_source_t;

typedef struct tr_encoder tr_encoder_t;

// Returns NULL if there is no memory.
tr_encoder_t *tr_encoder_create(void);
void tr_encoder_destroy(tr_encoder_t *encoder);

// Queues a tensor. The encoder shares its buffer, and lets go of it as soon as its last bytes have been passed on.
tr_status_t tr_encoder_add(tr_encoder_t *encoder, const tr_bundle_item_t *item);

// Queues a source under `name`, and retains it.
tr_status_t tr_encoder_add_source(tr_encoder_t *encoder, tr_str_t name, tr_element_source_t *source);

enum { TR_ENCODER_SLACK = 64 << 10 };

// Gives the next bytes of the data file, fewer than `size` + TR_ENCODER_SLACK of them, or none once the queue is empty.
// They are valid until the next call. After a failure the encoder can only be destroyed.
tr_status_t tr_encoder_next(tr_encoder_t *encoder, size_t size, tr_str_t *out_bytes);

// Appends all that is queued to a file.
tr_status_t tr_encoder_drain(tr_encoder_t *encoder, const tr_files_t *files, tr_temp_file_t *file);

// The entries, which are complete once the queue is empty (io/checkpoint/catalog.h).
struct tr_catalog *tr_encoder_catalog(tr_encoder_t *encoder);

// Appends the index of a checkpoint whose only data file has the bytes that were given. The queue must be empty.
tr_status_t tr_encoder_index(tr_encoder_t *encoder, tr_buf_t *out_index);
