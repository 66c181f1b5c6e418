#include "tests/cluster/relay.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/sync.h"
#include "tests/support/support.h"

enum { MAX_SOCKETS = 256, POLL_MILLISECONDS = 10 };

struct test_relay {
  pthread_t thread;
  int listener;
  struct sockaddr_in destination;

  tr_mutex_t mutex;          // Guards the rest.
  int sockets[MAX_SOCKETS];  // In pairs. They are closed only at the end, so their numbers stay valid.
  bool is_cut[MAX_SOCKETS];
  int64_t resume_times[MAX_SOCKETS];
  size_t bytes_per_second;  // Zero for no limit.
  int socket_count;
  size_t traffic;
  bool is_stalled;
  bool is_stopping;
};

static struct sockaddr_in loopback_address(const char *address) {
  return (struct sockaddr_in){.sin_family = AF_INET,
                              .sin_port = htons((uint16_t)strtol(strrchr(address, ':') + 1, NULL, 10)),
                              .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void cut_pair_locked(test_relay_t *relay, int index) {
  for (int end = index & ~1; end <= (index | 1); end++) {
    shutdown(relay->sockets[end], SHUT_RDWR);
    relay->is_cut[end] = true;
  }
}

static void accept_locked(test_relay_t *relay) {
  if (relay->socket_count == MAX_SOCKETS) abort();
  int *pair = &relay->sockets[relay->socket_count];
  relay->socket_count += 2;
  pair[0] = accept4(relay->listener, NULL, NULL, SOCK_CLOEXEC);
  pair[1] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  for (int end = 0; end < 2; end++) setsockopt(pair[end], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  if (connect(pair[1], (struct sockaddr *)&relay->destination, sizeof relay->destination) != 0)
    cut_pair_locked(relay, relay->socket_count - 1);
}

static void forward_locked(test_relay_t *relay, int index) {
  char bytes[1 << 16];
  size_t rate = relay->bytes_per_second;
  ssize_t size = read(relay->sockets[index], bytes, rate ? TR_MIN(rate / 50, sizeof bytes) : sizeof bytes);
  if (size > 0 && rate) relay->resume_times[index] = tr_now() + size * TR_SECOND / (int64_t)rate;
  if (size > 0) relay->traffic += (size_t)size;
  if (size <= 0 || send(relay->sockets[index ^ 1], bytes, (size_t)size, MSG_NOSIGNAL) != size)
    cut_pair_locked(relay, index);
}

static void *serve(void *context) {
  test_relay_t *relay = context;
  tr_lock(&relay->mutex);
  while (!relay->is_stopping) {
    struct pollfd events[MAX_SOCKETS + 1];
    int count = relay->socket_count;
    for (int i = 0; i < count; i++) {
      bool rests = relay->is_cut[i] || relay->is_stalled || tr_now() < relay->resume_times[i];
      events[i] = (struct pollfd){rests ? -1 : relay->sockets[i], POLLIN, 0};
    }
    events[count] = (struct pollfd){relay->listener, POLLIN, 0};
    tr_unlock(&relay->mutex);
    poll(events, (nfds_t)count + 1, POLL_MILLISECONDS);
    tr_lock(&relay->mutex);
    for (int i = 0; i < count; i++) {
      if (events[i].revents && !relay->is_cut[i] && !relay->is_stalled) forward_locked(relay, i);
    }
    if (events[count].revents) accept_locked(relay);
  }
  tr_unlock(&relay->mutex);
  return NULL;
}

test_relay_t *test_relay_start(const char *from, const char *to) {
  test_relay_t *relay = calloc(1, sizeof *relay);
  if (!relay) abort();
  relay->destination = loopback_address(to);
  relay->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  struct sockaddr_in address = loopback_address(from);
  assert_int_equal(setsockopt(relay->listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
  assert_int_equal(bind(relay->listener, (struct sockaddr *)&address, sizeof address), 0);
  assert_int_equal(listen(relay->listener, SOMAXCONN), 0);
  assert_int_equal(pthread_create(&relay->thread, NULL, serve, relay), 0);
  return relay;
}

void test_relay_stop(test_relay_t *relay) {
  tr_lock(&relay->mutex);
  relay->is_stopping = true;
  tr_unlock(&relay->mutex);
  pthread_join(relay->thread, NULL);
  for (int i = 0; i < relay->socket_count; i++) close(relay->sockets[i]);
  close(relay->listener);
  free(relay);
}

void test_relay_cut(test_relay_t *relay, int first) {
  tr_lock(&relay->mutex);
  for (int i = 2 * first; i < relay->socket_count; i += 2) cut_pair_locked(relay, i);
  tr_unlock(&relay->mutex);
}

void test_relay_stall(test_relay_t *relay, bool is_stalled) {
  tr_lock(&relay->mutex);
  relay->is_stalled = is_stalled;
  tr_unlock(&relay->mutex);
}

void test_relay_throttle(test_relay_t *relay, size_t bytes_per_second) {
  tr_lock(&relay->mutex);
  relay->bytes_per_second = bytes_per_second;
  tr_unlock(&relay->mutex);
}

size_t test_relay_traffic(test_relay_t *relay) {
  tr_lock(&relay->mutex);
  size_t traffic = relay->traffic;
  tr_unlock(&relay->mutex);
  return traffic;
}
