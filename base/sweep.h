// Acts on some of the entries of a table that a mutex guards, without holding the mutex during the action.
#pragma once

#include "base/sync.h"
#include "base/table.h"

// Called for each entry with the mutex held. Returns the item to act on, or NULL to skip the entry. It may remove the
// entry from the table.
typedef void *tr_pick_fn(tr_entry_t *entry, void *context);

// Called for each picked item with the mutex released. The table may be searched again afterwards, so by then the
// item's entry must either be removed or be one that the pick function skips.
typedef void tr_act_fn(void *item, void *context);

// Picks items in batches and acts on them, until nothing more is picked. It allocates nothing, so it cannot fail.
void tr_table_sweep(const tr_table_t *table, tr_mutex_t *mutex, tr_pick_fn *pick, tr_act_fn *act, void *context);
