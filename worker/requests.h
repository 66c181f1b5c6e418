// Serves the requests of Tryst masters, which proto/link.proto lists. A request may take long, so each runs on a
// blocking stream, and they may end in any order. Each is answered with one TR_PACKET_REPLY.
#pragma once

#include "worker/partition_table.h"

typedef struct tr_task_requests tr_task_requests_t;

// Registers TR_PACKET_REQUEST, so no link may be open yet. Borrows the pointers.
tr_status_t tr_task_requests_create(const tr_worker_env_t *env, tr_session_table_t *sessions,
                                    tr_partition_table_t *partitions, tr_task_requests_t **out_requests);

// No request may be in progress, and no packet may arrive any more.
void tr_task_requests_destroy(tr_task_requests_t *requests);
