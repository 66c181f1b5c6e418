// The transport of one run of a partition. It sends each tensor along its route: pushed to another task or to the
// master, or parked in the step's pull table. It also pulls the tensors that other tasks have parked. Thread-safe.
#pragma once

#include "rendezvous/pull_table.h"
#include "rendezvous/routes.h"

// All that this points to is borrowed until the transport is deinitialized.
typedef struct {
  uint64_t step_id;
  const tr_routes_t *routes;
  tr_cancel_t *cancel;  // The run's token. It ends the run's pulls, and its waits for acks in the pull table.
  tr_links_t *links;
  tr_puller_t *puller;
  tr_peer_t *master;            // Gets the fetches. It is needed if the partition has a route to the client.
  tr_pull_table_t *pull_table;  // It is needed if the partition has a pulled route.
  // Makes each send on a pulled route wait until its tensor has been pulled. Set this if no keeper holds the pull
  // table, so that it would otherwise end with the run.
  bool waits_for_pulls;
} tr_step_transport_options_t;

typedef struct {
  tr_transport_t transport;  // For the run's rendezvous.

  // Private.
  tr_step_transport_options_t options;
  tr_peer_t **peers;  // By pushed route.
} tr_step_transport_t;

// Finds the links for the pushed routes. Call tr_step_transport_deinit whatever the result.
tr_status_t tr_step_transport_init(tr_step_transport_t *transport, const tr_step_transport_options_t *options);

// Accepts a zeroed one.
void tr_step_transport_deinit(tr_step_transport_t *transport);
