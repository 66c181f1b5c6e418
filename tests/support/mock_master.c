#include "tests/support/mock_master.h"

#include <assert.h>
#include <stdlib.h>

#include "base/clock.h"
#include "rpc/link/links.h"

#define TIMEOUT (60 * TR_SECOND)

struct test_mock_master {
  tr_timers_t *timers;
  tr_memory_t *memory;
  tr_event_loop_t *loop;
  tr_listener_t *listener;
  tr_links_t *links;
  tr_peer_t *task;
  uint64_t request_count;

  tr_mutex_t mutex;  // Guards `is_waiting`, what is awaited, and `answer`.
  tr_condition_t answered;
  bool is_waiting;
  tr_packet_kind_t awaited_kind;
  uint64_t awaited_id;
  tr_status_t answer;
};

static void receive(void *context, TR_UNUSED tr_peer_t *from, tr_packet_t *packet) {
  test_mock_master_t *master = context;
  tr_lock(&master->mutex);
  if (master->is_waiting && packet->kind == master->awaited_kind && packet->id == master->awaited_id) {
    master->answer = tr_packet_status(packet);
    master->is_waiting = false;
    tr_signal(&master->answered);
  }
  tr_unlock(&master->mutex);
}

static const tr_packet_handler_t handlers[] = {{TR_PACKET_REPLY, .receive = receive},
                                               {TR_PACKET_FINISH, .receive = receive},
                                               {TR_PACKET_AWAITED, .receive = receive},
                                               {0}};

static tr_status_t connect_to(test_mock_master_t *master, const char *address) {
  TR_TRY(tr_timers_create(&master->timers));
  TR_TRY(tr_memory_create(SIZE_MAX / 2, &master->memory));
  TR_TRY(tr_event_loop_create(NULL, &master->loop));
  TR_TRY(tr_listener_create(master->loop, "127.0.0.1:0", NULL, &master->listener));
  TR_TRY(tr_links_create(master->loop, master->listener, master->timers, master->memory, NULL,
                         (tr_link_options_t){.connect_timeout = TIMEOUT}, &master->links));
  tr_dispatcher_add(tr_links_dispatcher(master->links), (tr_receiver_t){master, handlers, NULL});
  tr_listener_start(master->listener);
  return tr_links_find(master->links, address, true, &master->task);
}

test_mock_master_t *test_mock_master_create(const char *address) {
  test_mock_master_t *master = calloc(1, sizeof *master);
  if (!master || connect_to(master, address)) abort();
  return master;
}

void test_mock_master_destroy(test_mock_master_t *master) {
  tr_peer_release(master->task);
  tr_links_close(master->links);
  tr_listener_stop(master->listener);
  tr_event_loop_drain(master->loop);
  tr_listener_destroy(master->listener);
  tr_event_loop_destroy(master->loop);
  tr_timers_destroy(master->timers);
  tr_links_destroy(master->links);
  tr_memory_release(master->memory);
  free(master);
}

void test_mock_master_send(test_mock_master_t *master, tr_packet_t *packet) {
  tr_status_t status = master->task->send(master->task, packet);
  assert(!status);
}

tr_status_t test_mock_master_exchange(test_mock_master_t *master, tr_packet_t *packet) {
  tr_lock(&master->mutex);
  master->is_waiting = true;
  master->awaited_kind = packet->kind == TR_PACKET_REQUEST ? TR_PACKET_REPLY : TR_PACKET_FINISH;
  master->awaited_id = packet->id;
  tr_unlock(&master->mutex);
  test_mock_master_send(master, packet);
  int64_t deadline = tr_now() + TIMEOUT;
  tr_lock(&master->mutex);
  while (master->is_waiting && tr_now() < deadline) tr_wait_until(&master->answered, &master->mutex, deadline);
  assert(!master->is_waiting);
  tr_unlock(&master->mutex);
  return master->answer;
}

tr_status_t test_mock_master_ask(test_mock_master_t *master, const Tryst__V1__TaskRequest *request) {
  tr_packet_t packet = {.kind = TR_PACKET_REQUEST, .id = ++master->request_count};
  TR_TRY(tr_packet_set_message(&packet, NULL, request));
  return test_mock_master_exchange(master, &packet);
}
