// What the files of the service share.
#pragma once

#include "proto/eager.pb-c.h"
#include "rpc/grpc/service.h"
#include "services/eager/eager.h"
#include "services/eager/paths.h"

struct tr_eager {
  tr_eager_options_t options;
  tr_master_limits_t limits;
  tr_service_t service;
  _Atomic uint64_t next_id;  // For steps. It starts at a random number.
  tr_outcomes_t operations;
  tr_counter_t compilations;
  tr_counter_t expiries;

  tr_mutex_t mutex;     // Guards the rest. A context's mutex may be taken under it.
  tr_table_t contexts;  // By id. It owns them.
  size_t live_count;    // Of contexts, also those that are closed but still in use.
  tr_condition_t all_gone;
  bool is_stopping;
};

// Relaxed: the ids need only differ.
static inline uint64_t tr_eager_new_id(tr_eager_t *eager) {
  return atomic_fetch_add_explicit(&eager->next_id, 1, memory_order_relaxed);
}

// Each adds some of the methods.
tr_status_t tr_eager_add_unary_methods(tr_eager_t *eager, tr_listener_t *listener);
tr_status_t tr_eager_add_streaming_method(tr_eager_t *eager, tr_listener_t *listener);
