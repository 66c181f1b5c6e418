// The partitions that masters have registered with this task, by id. A partition stays until it is released or its
// session is closed. Thread-safe.
#pragma once

#include "worker/partition_internal.h"

typedef struct tr_partition_table tr_partition_table_t;

// Registers TR_PACKET_COST, so no link may be open yet.
tr_status_t tr_partition_table_create(tr_links_t *links, tr_partition_table_t **out_table);

// All sessions must be closed.
void tr_partition_table_destroy(tr_partition_table_t *table);

// Compiles a partition and adds it, which may take long. Fails with ABORTED if the session is closed or the id is
// taken.
tr_status_t tr_partition_table_register(tr_partition_table_t *table, tr_worker_session_t *session,
                                        const tr_partition_spec_t *spec);

// Does nothing for an unknown id. Runs that are under way keep their partition.
void tr_partition_table_release(tr_partition_table_t *table, uint64_t id);

// Returns a new reference, or NULL.
tr_worker_partition_t *tr_partition_table_find(tr_partition_table_t *table, uint64_t id);
