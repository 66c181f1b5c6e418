// Saves and restores a table in pieces, with next to no memory beside the table's own.
//
// The keys and the values are those that LookupTableExport gives, so TensorFlow can import them. With the states of the
// buckets, each entry also returns to its own bucket. A restored table therefore goes on to export its entries in the
// order that the original would have.
#pragma once

#include "io/checkpoint/encoder.h"
#include "kernels/tables/table.h"

// They are written and restored in this order.
typedef enum { TR_TABLE_STATES, TR_TABLE_KEYS, TR_TABLE_VALUES, TR_TABLE_PART_COUNT } tr_table_part_t;

// Gives a source for each part of an initialized table as it is now. The caller releases them, even after a failure.
// This takes the table's lock, and may park.
tr_status_t tr_table_snapshot(tr_call_t *call, tr_lookup_table_t *table,
                              tr_element_source_t *out_parts[TR_TABLE_PART_COUNT]);

// Call this before the entries of `count` keys are overwritten or removed. It sets their former contents aside for the
// snapshots that have yet to give them. The caller holds the table's lock exclusively.
tr_status_t tr_table_preserve(tr_lookup_table_t *table, const tr_tensor_t *keys, int64_t count);

// Gives the keys or the values of the whole table. The caller holds its lock, unless it is static.
tr_status_t tr_table_export(const tr_lookup_table_t *table, tr_memory_t *memory, tr_table_part_t part,
                            tr_tensor_t *out_tensor);

// Takes the elements from `first` on of a part that has `shape`. The table is empty from the first piece
// until the last. A static table must not be initialized yet. The caller holds the table's lock exclusively.
tr_status_t tr_table_restore_piece(tr_lookup_table_t *table, tr_memory_t *memory, tr_table_part_t part,
                                   tr_shape_t shape, int64_t first, const tr_tensor_t *piece);

// Gives the shape of a part, for these buckets.
void tr_table_part_shape(const tr_lookup_table_t *table, const tr_buckets_t *buckets, tr_table_part_t part,
                         tr_dims_t *out_shape);
