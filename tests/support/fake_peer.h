// Stands in for the process at the other end of a link. It records the packets that the code under test sends to it,
// and the test decides which packets it sends back, and when its link breaks. Thread-safe.
//
// tr_links_find gives the fake peer for its address, and dials nothing.
#pragma once

#include "rpc/link/links.h"

typedef struct test_peer test_peer_t;

// `address` is borrowed. After test_peer_lose, a new peer may take the same address, as a new link would. No other
// thread may be using the links during this call.
test_peer_t *test_peer_create(tr_links_t *links, const char *address);

// Drops the recorded packets. The code under test may release its own references later. Accepts NULL.
void test_peer_destroy(test_peer_t *peer);

// Hands a packet from the peer to the code under test, on the calling thread. Consumes the packet.
void test_peer_send(test_peer_t *peer, tr_packet_t packet);

// Sends a packet that carries `status`. Consumes both.
void test_peer_send_status(test_peer_t *peer, tr_packet_t packet, tr_status_t status);

// Breaks the link with UNAVAILABLE, and tells the code under test on the calling thread. From then on, sending to the
// peer fails.
void test_peer_lose(test_peer_t *peer);

// Waits for a packet of this kind from the code under test, and takes the oldest one. The caller deinits it. Fails the
// test if none comes within half a minute of real time, so call it only on the test's thread.
tr_packet_t test_peer_take(test_peer_t *peer, tr_packet_kind_t kind);

// How many packets of this kind have been recorded and not taken.
int test_peer_count(test_peer_t *peer, tr_packet_kind_t kind);

// How many packets of this kind could not be sent, because the link had broken.
int test_peer_count_refused(test_peer_t *peer, tr_packet_kind_t kind);

// The links of a process that has no real peer, with the event loop and the listener that they need.
typedef struct {
  tr_event_loop_t *loop;
  tr_listener_t *listener;
  tr_links_t *links;
} test_network_t;

// Listens on a free loopback port. The test adds its services, and then calls tr_listener_start.
void test_network_init(test_network_t *network, tr_timers_t *timers, tr_memory_t *memory, const char *own_address);

// Closes the links and ends the network thread. The test calls tr_links_destroy once nothing uses the links any more.
void test_network_stop(test_network_t *network);
