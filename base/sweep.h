// Acts on some entries of a table that a lock guards, with the lock released.
#pragma once

#include "base/sync.h"
#include "base/table.h"

// Called under the lock. Gives what to act on, or NULL to pass the entry by. It may remove the entry from the table.
typedef void *tr_pick_fn(tr_entry_t *entry, void *context);

// Afterwards, the entry that `item` came from must be gone or be passed by.
typedef void tr_act_fn(void *item, void *context);

// Goes on until nothing more is picked. It allocates nothing, so it cannot fail.
void tr_table_sweep(const tr_table_t *table, tr_mutex_t *mutex, tr_pick_fn *pick, tr_act_fn *act, void *context);
