// Lists a tensor, or a slice of one, in a catalog.
#pragma once

#include "io/checkpoint/catalog.h"

// Returns an entry that has only a dtype and a shape. The catalog's arena must be guarded.
tr_bundle_entry_t *tr_catalog_new_entry(tr_catalog_t *catalog, tr_dtype_t dtype, tr_shape_t shape);

// Adds an entry that lives in the catalog's arena. `slice` is empty, or in the form that tr_slice_parse reads.
tr_status_t tr_catalog_list(tr_catalog_t *catalog, tr_str_t name, tr_str_t slice, tr_bundle_entry_t *entry);
