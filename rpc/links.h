// The other processes that this one talks to. A link to one opens on demand and serves both directions. A broken
// link replays nothing; the next use makes a new one. Thread-safe.
#pragma once

#include "device/device.h"
#include "rpc/listener.h"
#include "rpc/packet.h"

typedef struct tr_links tr_links_t;

// Zeros give the defaults.
typedef struct {
  int64_t connect_timeout;    // How long a task that has not started is waited for.
  int64_t heartbeat_timeout;  // How long a link may be silent.
} tr_link_options_t;

typedef struct {
  void *context;
  // May take the payload. On the network thread, or for this process on the sender's.
  void (*receive)(void *context, tr_peer_t *from, tr_packet_t *packet);
  // Once for each link that breaks or never opens. Sending to the peer fails from before this call on.
  void (*lose)(void *context, tr_peer_t *peer, tr_status_t borrowed_reason);
} tr_receiver_t;

// Adds the link's method to the listener. `own_address` is this task's in the cluster, or NULL; it is borrowed.
tr_status_t tr_links_create(tr_loop_t *loop, tr_listener_t *listener, tr_device_t *device, const char *own_address,
                            tr_link_options_t options, tr_receiver_t receiver, tr_links_t **out_links);

// Breaks all links, and refuses new ones.
void tr_links_close(tr_links_t *links);

// After the links are closed, the loop is drained and all peers are released.
void tr_links_destroy(tr_links_t *links);

// Gives a new reference. Packets wait until the link is open. If nothing listens at the address, the link breaks at
// once, unless somebody `is_patient`.
tr_status_t tr_links_find(tr_links_t *links, const char *address, bool is_patient, tr_peer_t **out_peer);
