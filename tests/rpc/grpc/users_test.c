// Who owns the other end of a connection. The tests that need a second user are skipped unless root runs them.
#include "rpc/grpc/users.h"

#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "rpc/grpc/port.h"
#include "tests/support/support.h"

enum { STRANGER = 4321 };

typedef struct {
  int client;
  int server;
} pair_t;

static void close_pair(pair_t *pair) {
  close(pair->client);
  close(pair->server);
}

#define AUTO_PAIR TR_CLEANUP(close_pair) pair_t

// A socket belongs to the user under whom its thread uses files.
static pair_t connect_as(uid_t user, const char *listen_address, const char *host) {
  tr_port_t port;
  tr_status_t status = tr_port_open(listen_address, TR_ZEROS_ARE_IPV4, &port);
  if (status && *listen_address == '[') {
    tr_status_free(status);
    skip();
  }
  assert_ok(status);
  char number[8];
  snprintf(number, sizeof number, "%d", port.number);
  struct addrinfo *address;
  assert_int_equal(getaddrinfo(host, number, NULL, &address), 0);
  setfsuid(user);
  bool has_changed = (uid_t)setfsuid(user) == user;
  pair_t pair = {socket(address->ai_family, SOCK_STREAM, 0), -1};
  setfsuid(geteuid());
  if (pair.client >= 0 && connect(pair.client, address->ai_addr, address->ai_addrlen) == 0) {
    poll(&(struct pollfd){port.sockets[0], POLLIN, 0}, 1, -1);
    pair.server = accept(port.sockets[0], NULL, NULL);
  }
  freeaddrinfo(address);
  tr_port_close(&port);
  if (!has_changed) skip();
  assert_true(pair.server >= 0);
  return pair;
}

static tr_status_t check(int descriptor, const char *allowed) {
  tr_users_t *users;
  assert_ok(tr_users_create((const char *const[]){allowed, NULL}, &users));
  tr_status_t status = tr_users_check(users, tr_socket_of(descriptor));
  tr_users_destroy(users);
  return status;
}

static void assert_tells_users_apart(const char *listen_address, const char *host) {
  AUTO_PAIR own = connect_as(geteuid(), listen_address, host);
  assert_ok(check(own.server, NULL));
  assert_ok(check(own.client, NULL));
  AUTO_PAIR other = connect_as(STRANGER, listen_address, host);
  assert_fails(check(other.server, NULL), TR_PERMISSION_DENIED, "it belongs to user 4321");
  assert_fails(check(other.server, "4322"), TR_PERMISSION_DENIED, "it belongs to user 4321");
  assert_ok(check(other.server, "4321"));
}

static void users_are_told_apart_over_ipv4(TR_UNUSED void **state) {
  assert_tells_users_apart("127.0.0.1:0", "127.0.0.1");
  assert_tells_users_apart("127.8.9.10:0", "127.8.9.10");
}

static void users_are_told_apart_over_ipv6_and_mapped_addresses(TR_UNUSED void **state) {
  assert_tells_users_apart("[::1]:0", "::1");
  assert_tells_users_apart("127.0.0.1:0", "::ffff:127.0.0.1");
  assert_tells_users_apart("[::ffff:127.0.0.1]:0", "127.0.0.1");
}

// The kernel reports such a socket as root's, and what it has sent can still be read.
static void a_client_that_has_closed_its_socket_is_not_taken_for_root(TR_UNUSED void **state) {
  for (int is_reset = 0; is_reset < 2; is_reset++) {
    AUTO_PAIR pair = connect_as(geteuid(), "127.0.0.1:0", "127.0.0.1");
    assert_int_equal(write(pair.client, "request", 7), 7);
    setsockopt(pair.client, SOL_SOCKET, SO_LINGER, &(struct linger){is_reset, 0}, sizeof(struct linger));
    close(pair.client);
    pair.client = -1;
    poll(&(struct pollfd){pair.server, POLLRDHUP, 0}, 1, -1);
    assert_fails(check(pair.server, NULL), TR_UNAVAILABLE, "closed");
  }
}

// The client's FIN is stuck behind its data, so the server's end is still established.
static void a_client_whose_close_has_not_arrived_is_not_taken_for_root(TR_UNUSED void **state) {
  static const char bytes[1 << 16];
  AUTO_PAIR pair = connect_as(geteuid(), "127.0.0.1:0", "127.0.0.1");
  while (send(pair.client, bytes, sizeof bytes, MSG_DONTWAIT) > 0) continue;
  close(pair.client);
  pair.client = -1;
  assert_fails(check(pair.server, NULL), TR_PERMISSION_DENIED, "it belongs to no process");
}

static void a_user_is_a_name_or_a_number(TR_UNUSED void **state) {
  tr_users_t *users;
  assert_ok(tr_users_create((const char *const[]){"root", "4321", NULL}, &users));
  tr_users_destroy(users);
  const char *const mistakes[] = {"no such user", "", "-1", "12x", "4294967295", "4294967296"};
  for (size_t i = 0; i < TR_COUNT_OF(mistakes); i++)
    assert_fails(tr_users_create((const char *const[]){mistakes[i], NULL}, &users), TR_INVALID_ARGUMENT,
                 "there is no user");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(users_are_told_apart_over_ipv4),
      cmocka_unit_test(users_are_told_apart_over_ipv6_and_mapped_addresses),
      cmocka_unit_test(a_client_that_has_closed_its_socket_is_not_taken_for_root),
      cmocka_unit_test(a_client_whose_close_has_not_arrived_is_not_taken_for_root),
      cmocka_unit_test(a_user_is_a_name_or_a_number),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
