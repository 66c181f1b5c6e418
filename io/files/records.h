// The kinds of files that hold one record after another. A record is valid until its input is next read. After the
// last one, `out_record->data` is NULL.
#pragma once

#include "io/files/input.h"

// A damaged or unfinished record is DATA_LOSS.
tr_status_t tr_tfrecord_read(const tr_files_t *files, tr_input_t *input, tr_str_t *out_record);

// Appends a record with its length and checksums.
void tr_tfrecord_append(tr_buf_t *buf, tr_str_t record);

// A line ends at "\n" or at the end of the input. It comes without that and, as in TensorFlow, without any "\r".
tr_status_t tr_line_read(const tr_files_t *files, tr_input_t *input, tr_str_t *out_record);

typedef struct {
  uint64_t header_size;
  uint64_t record_size;  // At least 1.
  uint64_t footer_size;
  uint64_t hop_size;  // From the start of one record to that of the next. At least 1.
} tr_fixed_layout_t;

// Gives record `number`, which must not start before the input's position. A partial record is left out.
tr_status_t tr_fixed_record_read(const tr_files_t *files, tr_input_t *input, const tr_fixed_layout_t *layout,
                                 uint64_t number, tr_str_t *out_record);
