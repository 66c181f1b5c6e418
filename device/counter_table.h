// A table of counters, each of which is named by a 64-bit hash and starts at zero. A zeroed table is empty.
// Thread-safe.
#pragma once

#include "base/buf.h"
#include "base/sync.h"
#include "base/table.h"

typedef struct {
  tr_mutex_t mutex;
  tr_table_t table;
} tr_counter_table_t;

void tr_counter_table_deinit(tr_counter_table_t *counters);

// Adds `amount` to the counter `name`, and gives the value that it had before.
tr_status_t tr_counter_table_add(tr_counter_table_t *counters, uint64_t name, uint64_t amount, uint64_t *out_former);

// Appends the name and the value of each counter, as two uint64_t.
void tr_counter_table_list(tr_counter_table_t *counters, tr_buf_t *out_rows);
