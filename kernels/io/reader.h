// The reader resource. It takes units of work, usually file names, off a queue and turns each into keyed records.
#pragma once

#include "io/files/records.h"
#include "kernels/common/saveable.h"
#include "kernels/common/waitable.h"

typedef enum {
  TR_IDENTITY_READER,
  TR_WHOLE_FILE_READER,
  TR_TFRECORD_READER,
  TR_TEXT_LINE_READER,
  TR_FIXED_LENGTH_READER,
} tr_reader_kind_t;

typedef struct {
  tr_reader_kind_t kind;
  tr_compression_t compression;
  int64_t header_lines;
  tr_fixed_layout_t layout;
} tr_reader_options_t;

// Only one call uses a reader at a time, since a call may have to wait for the queue or the disk in the middle of its
// work. The call that has set `is_taken` owns the other fields.
typedef struct {
  tr_waitable_t waitable;
  bool is_taken;  // Guarded by the waitable.
  tr_reader_options_t options;
  atomic_int_fast64_t record_count;  // Any call may read `record_count` and `finished_count`.
  atomic_int_fast64_t finished_count;
  tr_tensor_t work;  // A scalar string, or empty between units.
  tr_input_t *input;
  int64_t position;         // In lines or records.
  int64_t restored_offset;  // Where in the file of `work` a restored reader goes on.
} tr_io_reader_t;

extern const tr_class_t tr_reader_class;
extern const tr_saveable_t tr_saveable_reader;

// NULL if there is no memory.
tr_io_reader_t *tr_reader_create(const tr_reader_options_t *options);

// Sets two elements of `records`, from `index` on, to the key and the value of the next record, unless the work has no
// more. Work that cannot be opened is dropped.
tr_status_t tr_reader_next(tr_io_reader_t *reader, const tr_files_t *files, tr_tensor_t *records, int64_t index,
                           bool *out_found);

void tr_reader_reset(tr_io_reader_t *reader);

// As in TensorFlow, these are UNIMPLEMENTED for readers that can stop in the middle of a file.
tr_status_t tr_reader_save(const tr_io_reader_t *reader, tr_buf_t *out_state);
tr_status_t tr_reader_restore(tr_io_reader_t *reader, tr_str_t state);
