// The entries of a model's checkpoint that an export keeps as they are: all whose names are not among `saved_names`.
#pragma once

#include "base/index.h"
#include "io/checkpoint/encoder.h"

bool tr_has_kept_entries(const tr_bundle_reader_t *reader, const tr_index_t *saved_names);

// Appends the kept entries to a data file through its encoder, in pieces.
tr_status_t tr_copy_kept_entries(tr_bundle_reader_t *reader, const tr_index_t *saved_names, tr_encoder_t *encoder,
                                 const tr_files_t *files, tr_temp_file_t *file);
