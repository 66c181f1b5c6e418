// Which quiet connections a server closes.
#include "rpc/grpc/accepted.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "rpc/grpc/port.h"
#include "tests/support/support.h"

static struct {
  tr_accepted_t accepted;
  int client;
  tr_socket_t socket;
  grpc_completion_queue *queue;
  tr_open_call_t open;  // It has not begun.
} scene;

// A call that goes nowhere gives its channel's target as its peer.
static int connect_client(TR_UNUSED void **state) {
  tr_port_t port;
  assert_ok(tr_port_open("127.0.0.1:0", TR_ZEROS_ARE_IPV4, &port));
  struct sockaddr_in address = {AF_INET, htons((uint16_t)port.number), {htonl(INADDR_LOOPBACK)}, {0}};
  scene.client = socket(AF_INET, SOCK_STREAM, 0);
  assert_int_equal(connect(scene.client, (struct sockaddr *)&address, sizeof address), 0);
  poll(&(struct pollfd){port.sockets[0], POLLIN, 0}, 1, -1);
  scene.socket = tr_socket_of(accept(port.sockets[0], NULL, NULL));
  tr_port_close(&port);
  tr_accepted_init(&scene.accepted);
  assert_true(tr_accepted_add(&scene.accepted, scene.socket));

  tr_socket_end_t end;
  assert_true(tr_socket_other_end(scene.socket, &end));
  char name[32];
  snprintf(name, sizeof name, "ipv4:127.0.0.1:%d", end.port);
  tr_grpc_init();
  scene.queue = grpc_completion_queue_create_for_pluck(NULL);
  grpc_channel *channel = grpc_lame_client_channel_create(name, GRPC_STATUS_UNAVAILABLE, "");
  scene.open.call =
      grpc_channel_create_call(channel, NULL, GRPC_PROPAGATE_DEFAULTS, scene.queue, grpc_slice_from_static_string("/"),
                               NULL, tr_grpc_deadline(TR_NEVER), NULL);
  grpc_channel_destroy(channel);
  return 0;
}

static int close_scene(TR_UNUSED void **state) {
  grpc_call_unref(scene.open.call);
  grpc_completion_queue_destroy(scene.queue);
  grpc_shutdown();
  tr_accepted_deinit(&scene.accepted);
  close(scene.client);
  close(scene.socket.descriptor);
  return 0;
}

static void check_liveness(int count) {
  while (count--) assert_true(tr_accepted_check(&scene.accepted));
}

static void an_idle_client_may_be_silent(TR_UNUSED void **state) {
  check_liveness(2 * TR_CHECKS_PER_CLIENT_TIMEOUT);
  assert_true(tr_socket_is_established(scene.socket));
}

static void a_silent_client_with_a_call_is_closed(TR_UNUSED void **state) {
  tr_open_call_begin(&scene.open, &scene.accepted, scene.open.call);
  assert_int_equal(tr_accepted_find(&scene.accepted, scene.open.call).cookie, scene.socket.cookie);
  check_liveness(TR_CHECKS_PER_CLIENT_TIMEOUT - 1);
  assert_true(tr_socket_is_established(scene.socket));
  check_liveness(1);
  assert_false(tr_socket_is_established(scene.socket));
}

static void *check_once(TR_UNUSED void *context) {
  tr_accepted_check(&scene.accepted);
  return NULL;
}

// The last check is blocked at the point where it lists the calls.
static void a_call_that_comes_during_the_last_check_is_a_sign_of_life(TR_UNUSED void **state) {
  check_liveness(TR_CHECKS_PER_CLIENT_TIMEOUT - 1);
  tr_lock(&scene.accepted.calls_mutex);
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, check_once, NULL), 0);
  usleep(100000);
  assert_int_equal(write(scene.client, "call", 4), 4);
  poll(&(struct pollfd){scene.socket.descriptor, POLLIN, 0}, 1, -1);
  tr_list_append(&scene.accepted.calls, &scene.open.link);
  tr_unlock(&scene.accepted.calls_mutex);
  pthread_join(thread, NULL);
  assert_true(tr_socket_is_established(scene.socket));
}

#define scene_test(test) cmocka_unit_test_setup_teardown(test, connect_client, close_scene)

int main(void) {
  const struct CMUnitTest tests[] = {
      scene_test(an_idle_client_may_be_silent),
      scene_test(a_silent_client_with_a_call_is_closed),
      scene_test(a_call_that_comes_during_the_last_check_is_a_sign_of_life),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
