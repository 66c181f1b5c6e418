// Lets a test hold a thread at a known point, or wait for one to get there. Start from a zeroed one.
#pragma once

#include <stdbool.h>

#include "base/sync.h"

typedef struct {
  tr_mutex_t mutex;
  tr_condition_t opened;
  bool is_open;
} test_gate_t;

static inline void test_gate_open(test_gate_t *gate) {
  tr_lock(&gate->mutex);
  gate->is_open = true;
  tr_broadcast(&gate->opened);
  tr_unlock(&gate->mutex);
}

static inline void test_gate_wait(test_gate_t *gate) {
  tr_lock(&gate->mutex);
  while (!gate->is_open) tr_wait(&gate->opened, &gate->mutex);
  tr_unlock(&gate->mutex);
}
