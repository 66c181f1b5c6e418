// Counters that are named by 64-bit hashes, and start at zero. Start from a zeroed set. Thread-safe.
#pragma once

#include "base/status.h"
#include "base/sync.h"
#include "base/table.h"

typedef struct {
  tr_mutex_t mutex;
  tr_table_t table;
} tr_counters_t;

void tr_counters_deinit(tr_counters_t *counters);

tr_status_t tr_counters_add(tr_counters_t *counters, uint64_t name, uint64_t amount, uint64_t *out_former);
