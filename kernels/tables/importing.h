// Replaces the entries of a table, as LookupTableImport does.
#pragma once

#include "kernels/tables/table.h"

// The call's second and third inputs are `count` keys and their values, whose shapes have been checked. They may be
// deferred tensors (device/deferred.h). This takes the table's lock, and may park.
tr_status_t tr_table_import(tr_call_t *call, tr_lookup_table_t *table, int64_t count);
