// Exports a table for a save, without a copy of its entries.
#pragma once

#include "kernels/tables/table.h"

// Sets the call's two outputs to the keys and the values of a snapshot (kernels/tables/snapshot.h). Each is a deferred
// tensor (device/deferred.h) if it is large and plain, and can then be read once, in order. This may park.
tr_status_t tr_table_export_deferred(tr_call_t *call, tr_lookup_table_t *table);
