// The other processes that this one talks to. A link to one opens on demand and serves both directions. A broken
// link replays nothing; the next use makes a new one. Thread-safe.
#pragma once

#include "base/timer.h"
#include "rpc/grpc/listener.h"
#include "rpc/grpc/unary.h"
#include "rpc/link/dispatch.h"

typedef struct tr_links tr_links_t;

enum { TR_DEFAULT_HEARTBEAT_SECONDS = 7 };

// Zeros give the defaults.
typedef struct {
  int64_t connect_timeout;    // How long a task that has not started is waited for.
  int64_t heartbeat_timeout;  // How long a link may be silent.
} tr_link_options_t;

// Adds the link's method to the listener, unless that is NULL.
// `own_address` is this task's in the cluster, or NULL; it is borrowed.
tr_status_t tr_links_create(tr_event_loop_t *loop, tr_listener_t *listener, tr_timers_t *timers, tr_memory_t *memory,
                            const char *own_address, tr_link_options_t options, tr_links_t **out_links);

// Breaks all links, ends all calls, and refuses new ones.
void tr_links_close(tr_links_t *links);

// After the links are closed, the loop is drained and all peers are released.
void tr_links_destroy(tr_links_t *links);

// Gives a new reference. Packets wait until the link is open. If nothing listens at the address, the link breaks at
// once, unless somebody `is_patient`.
tr_status_t tr_links_find(tr_links_t *links, const char *address, bool waits_for_start, tr_peer_t **out_peer);

// Makes `peer` the way to its address: tr_links_find returns it and dials nothing. It replaces a peer that was added
// for that address before. This task's own address is served this way, and so is a fake peer in a test. The peer is
// borrowed until the links are destroyed, and whoever owns it dispatches its packets and its loss. No other thread may
// be using the links during this call.
tr_status_t tr_links_add_peer(tr_links_t *links, tr_peer_t *peer);

// With the defaults filled in.
tr_link_options_t tr_links_options(const tr_links_t *links);

// Where modules register their packets, before the first link opens.
tr_dispatcher_t *tr_links_dispatcher(tr_links_t *links);

// For calls to other tasks. It has the links' TLS and heartbeat timeout.
tr_async_client_t *tr_links_async_client(tr_links_t *links);

// As tr_async_client_protocol, but an open link counts too. Never blocks.
tr_protocol_t tr_links_protocol(tr_links_t *links, const char *address);

// Lists the processes that this one is connected to.
void tr_links_report(tr_links_t *links, tr_report_t *report);
