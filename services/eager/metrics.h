// The counters that the eager service reports. Start from a zeroed struct. Thread-safe.
#pragma once

#include "monitor/report.h"

typedef struct {
  tr_outcomes_t operations;   // The operations that have ended, by status code.
  tr_counter_t compilations;  // The operations that did not find their function in the cache.
  tr_counter_t expiries;      // The contexts that were closed because their client fell silent.
} tr_eager_metrics_t;
