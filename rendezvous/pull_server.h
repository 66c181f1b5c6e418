// The sender's end of pulls over the link. It answers each TR_PACKET_PULL from the step's pull table, once the tensor
// is there. Thread-safe.
#pragma once

#include "rendezvous/pull_table.h"
#include "rpc/link/links.h"

typedef struct tr_pull_server tr_pull_server_t;

// Registers its packets, so no link may be open yet. Borrows the pointers.
tr_status_t tr_pull_server_create(tr_links_t *links, tr_pull_tables_t *tables, tr_pull_server_t **out_server);

// The tables must be closed, and no packet may arrive any more.
void tr_pull_server_destroy(tr_pull_server_t *server);
