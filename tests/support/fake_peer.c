#include "tests/support/fake_peer.h"

#include <stdlib.h>

#include "base/list.h"
#include "base/sync.h"
#include "tests/support/support.h"

#define TAKE_TIMEOUT (30 * TR_SECOND)

typedef struct {
  tr_list_t link;
  tr_packet_t packet;
} recorded_t;

// It comes from malloc, so that it counts neither as a leak nor as an allocation that a test makes fail.
struct test_peer {
  tr_peer_t peer;
  tr_links_t *links;
  tr_list_t place_in_peers;
  tr_list_t recorded;  // Oldest first.
  int refused[TR_MAX_PACKET_KINDS];
  bool is_destroyed;
};

static tr_mutex_t mutex;  // Guards the list of peers, and all that changes in them.
static tr_condition_t has_recorded;
static tr_list_t peers = {
    &peers, &peers};  // Peers stay here for good, since links may borrow them for longer than a test does.

static tr_status_t broken_link(void) { return tr_error(TR_UNAVAILABLE, "the link has broken"); }

static tr_status_t record(tr_peer_t *to, tr_packet_t *packet) {
  test_peer_t *peer = (test_peer_t *)to;
  tr_lock(&mutex);
  bool is_refused = to->is_lost || peer->is_destroyed;
  if (is_refused) {
    peer->refused[packet->kind]++;
  } else {
    recorded_t *recorded = malloc(sizeof *recorded);
    if (!recorded) abort();
    recorded->packet = *packet;
    tr_tensor_move(&packet->payload, &recorded->packet.payload);
    tr_list_append(&peer->recorded, &recorded->link);
    tr_broadcast(&has_recorded);
  }
  tr_unlock(&mutex);
  tr_packet_deinit(packet);
  return is_refused ? broken_link() : TR_OK;
}

test_peer_t *test_peer_create(tr_links_t *links, const char *address) {
  static const tr_class_t type = {"fake peer", NULL};  // The list of peers never gives up its reference.
  test_peer_t *peer = malloc(sizeof *peer);
  if (!peer) abort();
  *peer = (test_peer_t){.peer = {.address = address, .send = record}, .links = links};
  tr_object_init(&peer->peer.object, &type);
  tr_list_init(&peer->recorded);
  tr_lock(&mutex);
  tr_list_prepend(&peers, &peer->place_in_peers);
  tr_unlock(&mutex);
  assert_ok(tr_links_add_peer(links, &peer->peer));
  return peer;
}

void test_peer_destroy(test_peer_t *peer) {
  if (!peer) return;
  tr_lock(&mutex);
  peer->is_destroyed = true;
  for (tr_list_t *link; (link = tr_list_pop(&peer->recorded));) {
    recorded_t *recorded = TR_CONTAINER_OF(link, recorded_t, link);
    tr_packet_deinit(&recorded->packet);
    free(recorded);
  }
  tr_unlock(&mutex);
}

void test_peer_send(test_peer_t *peer, tr_packet_t packet) {
  tr_dispatch(tr_links_dispatcher(peer->links), &peer->peer, &packet);
  tr_packet_deinit(&packet);
}

void test_peer_send_status(test_peer_t *peer, tr_packet_t packet, tr_status_t status) {
  tr_packet_set_status(&packet, status);
  tr_status_free(status);
  test_peer_send(peer, packet);
}

void test_peer_lose(test_peer_t *peer) {
  tr_status_t reason = broken_link();
  tr_lock(&mutex);
  peer->peer.is_lost = true;
  tr_unlock(&mutex);
  tr_dispatch_loss(tr_links_dispatcher(peer->links), &peer->peer, reason);
  tr_status_free(reason);
}

static recorded_t *find_oldest_locked(test_peer_t *peer, tr_packet_kind_t kind) {
  TR_LIST_FOR_EACH (link, &peer->recorded) {
    recorded_t *recorded = TR_CONTAINER_OF(link, recorded_t, link);
    if (recorded->packet.kind == kind) return recorded;
  }
  return NULL;
}

tr_packet_t test_peer_take(test_peer_t *peer, tr_packet_kind_t kind) {
  int64_t deadline = tr_read_clock(CLOCK_MONOTONIC) + TAKE_TIMEOUT;
  recorded_t *recorded;
  tr_lock(&mutex);
  while (!(recorded = find_oldest_locked(peer, kind)) && tr_read_clock(CLOCK_MONOTONIC) < deadline)
    tr_wait_until(&has_recorded, &mutex, deadline);
  if (recorded) tr_list_unlink(&recorded->link);
  tr_unlock(&mutex);
  if (!recorded) {
    fail_msg("the peer at '%s' got no packet of kind %d", peer->peer.address, kind);
    abort();
  }
  tr_packet_t packet = recorded->packet;
  free(recorded);
  return packet;
}

int test_peer_count(test_peer_t *peer, tr_packet_kind_t kind) {
  int count = 0;
  tr_lock(&mutex);
  TR_LIST_FOR_EACH (link, &peer->recorded) count += TR_CONTAINER_OF(link, recorded_t, link)->packet.kind == kind;
  tr_unlock(&mutex);
  return count;
}

int test_peer_count_refused(test_peer_t *peer, tr_packet_kind_t kind) {
  tr_lock(&mutex);
  int count = peer->refused[kind];
  tr_unlock(&mutex);
  return count;
}

void test_network_init(test_network_t *network, tr_timers_t *timers, tr_memory_t *memory, const char *own_address) {
  assert_ok(tr_event_loop_create(NULL, &network->loop));
  assert_ok(tr_listener_create(network->loop, "127.0.0.1:0", NULL, &network->listener));
  assert_ok(tr_links_create(network->loop, network->listener, timers, memory, own_address, (tr_link_options_t){0},
                            &network->links));
}

void test_network_stop(test_network_t *network) {
  tr_links_close(network->links);
  tr_listener_stop(network->listener);
  tr_event_loop_drain(network->loop);
  tr_listener_destroy(network->listener);
  tr_event_loop_destroy(network->loop);
}
