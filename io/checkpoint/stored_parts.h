// How the reader puts a stored tensor (io/checkpoint/stored.h) together.
#pragma once

#include "base/table.h"
#include "io/checkpoint/catalog.h"
#include "io/checkpoint/stored.h"

enum { TR_MAX_STORED_RANK = 8, TR_MAX_STORED_PARTS = 1024 };

// An open data file. Reference-counted.
typedef struct {
  tr_object_t object;
  tr_file_t file;
  tr_entry_t entry;  // For the reader's table.
} tr_shared_file_t;

// `label` comes before every error message. Returns NULL if there is no memory.
tr_stored_t *tr_stored_create(const tr_files_t *files, tr_dtype_t dtype, tr_shape_t shape, const char *label);

// Adds the entry that holds the slice `piece`, of which `shared` lies in `wanted`, the slice that the tensor stands
// for. The entry has been checked against the file. Returns false in `*out_is_apart` if it overlaps an earlier one.
tr_status_t tr_stored_add_part(tr_stored_t *stored, tr_shared_file_t *file, const tr_bundle_entry_t *entry,
                               const tr_slice_t *piece, const tr_slice_t *shared, const tr_slice_t *wanted,
                               bool *out_is_apart);
