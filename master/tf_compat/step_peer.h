// A peer that stands for a stock task in one step, so that the master drives all tasks alike. It turns the step's
// packets into RunGraph calls, and their responses into packets that it hands to the links' dispatcher. Thread-safe.
//
// An ordinary run is one RunGraph call, made once all feeds are there. A partial run is one call that opens it, one for
// each fetch and for each batch of feeds, and a last one that waits for its end. The peer sends CleanupGraph when the
// step fails, and again when the last reference to the peer is released.
#pragma once

#include "master/tf_compat/partition.h"

typedef struct {
  const tr_stock_partition_t *partition;
  tr_object_t *owner;  // Keeps the partition alive. The peer takes a reference to it.
  uint64_t step_id;
  int32_t feed_count;  // How many feeds the partition takes.
  bool is_partial;
} tr_stock_step_t;

// Gives a new reference.
tr_status_t tr_stock_step_peer_create(tr_stock_step_t step, tr_peer_t **out_peer);
