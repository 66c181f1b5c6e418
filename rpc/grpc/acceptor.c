#include "rpc/grpc/acceptor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/sync.h"

#define RETRY_PAUSE (50 * TR_MILLISECOND)

// This many descriptors, or a quarter of all if that is fewer, are left for files, links to other tasks and health
// checks over HTTP.
enum { SPARE_DESCRIPTORS = 64 };

struct tr_acceptor {
  const tr_port_t *port;
  tr_acceptor_options_t options;
  int wakeup_fd;  // An eventfd that tells the thread of a change to the flags.
  atomic_bool is_started;
  atomic_bool is_ending;
  pthread_t thread;

  // Only the thread uses the fields below.
  bool is_blocked;
  int64_t retry_time;
  int64_t check_time;
};

// The kernel always hands out the lowest free number, so that number tells how many are in use.
static tr_status_t check_descriptors(const tr_acceptor_t *acceptor) {
  struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_NOFILE, &limit);
  int next = fcntl(acceptor->wakeup_fd, F_DUPFD_CLOEXEC, 0);
  if (next >= 0) close(next);
  if (next >= 0 && (rlim_t)next < limit.rlim_cur - TR_MIN(limit.rlim_cur / 4, SPARE_DESCRIPTORS)) return TR_OK;
  return tr_error(TR_RESOURCE_EXHAUSTED, "the process is near its limit of %ju open files (ulimit -n)",
                  (uintmax_t)limit.rlim_cur);
}

// Any other failure of accept concerns only the one connection.
static bool is_shortage(int error) { return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM; }

static tr_status_t accept_one(tr_acceptor_t *acceptor, int listener) {
  TR_TRY(check_descriptors(acceptor));
  int socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (socket < 0) return is_shortage(errno) ? tr_system_error(errno, "accept") : TR_OK;
  acceptor->options.take(acceptor->options.context, socket);
  if (acceptor->check_time == TR_NEVER) acceptor->check_time = tr_deadline_after(acceptor->options.check_interval, 1);
  return TR_OK;
}

// Consumes `error`.
static void note_accept_error(tr_acceptor_t *acceptor, tr_status_t error) {
  if (acceptor->is_blocked != (error != TR_OK)) acceptor->options.report(acceptor->options.context, error);
  acceptor->is_blocked = error != TR_OK;
  if (error) acceptor->retry_time = tr_now() + RETRY_PAUSE;
  tr_status_free(error);
}

// Connections that cannot be accepted wait in the kernel's queue. The acceptor counts as blocked until it finds that
// queue empty.
static void await_connections(tr_acceptor_t *acceptor) {
  int64_t now = tr_now();
  bool listens = acceptor->is_started && now >= acceptor->retry_time;
  int count = listens ? acceptor->port->count : 0;
  struct pollfd watched[TR_MAX_PORT_SOCKETS + 1];
  for (int i = 0; i <= count; i++)
    watched[i] = (struct pollfd){i < count ? acceptor->port->sockets[i] : acceptor->wakeup_fd, POLLIN, 0};
  int64_t until = acceptor->is_blocked ? TR_MIN(acceptor->retry_time, acceptor->check_time) : acceptor->check_time;
  int64_t wait = TR_MAX(until - now, 0);
  int ready = ppoll(watched, (nfds_t)count + 1, &(struct timespec){wait / TR_SECOND, wait % TR_SECOND}, NULL);
  if (watched[count].revents) eventfd_read(acceptor->wakeup_fd, &(eventfd_t){0});
  if (listens && !ready && acceptor->is_blocked) note_accept_error(acceptor, TR_OK);
  for (int i = 0; i < count; i++) {
    tr_status_t error = watched[i].revents ? accept_one(acceptor, watched[i].fd) : TR_OK;
    if (error) note_accept_error(acceptor, error);
  }
}

static void *serve(void *context) {
  tr_acceptor_t *acceptor = context;
  const tr_acceptor_options_t *options = &acceptor->options;
  pthread_setname_np(pthread_self(), "tryst-accept");
  while (!acceptor->is_ending) {
    await_connections(acceptor);
    if (tr_now() >= acceptor->check_time)
      acceptor->check_time =
          options->check_liveness(options->context) ? tr_deadline_after(options->check_interval, 1) : TR_NEVER;
  }
  return NULL;
}

tr_status_t tr_acceptor_create(const tr_port_t *port, tr_acceptor_options_t options, tr_acceptor_t **out_acceptor) {
  *out_acceptor = NULL;
  tr_acceptor_t *acceptor = tr_alloc(sizeof *acceptor);
  if (!acceptor) return tr_out_of_memory();
  *acceptor =
      (tr_acceptor_t){.port = port, .options = options, .wakeup_fd = eventfd(0, EFD_CLOEXEC), .check_time = TR_NEVER};
  int error = acceptor->wakeup_fd < 0 ? errno : pthread_create(&acceptor->thread, NULL, serve, acceptor);
  if (!error) {
    *out_acceptor = acceptor;
    return TR_OK;
  }
  if (acceptor->wakeup_fd >= 0) close(acceptor->wakeup_fd);
  tr_free(acceptor);
  return tr_system_error(error, "starting the thread that accepts connections");
}

void tr_acceptor_start(tr_acceptor_t *acceptor) {
  acceptor->is_started = true;
  eventfd_write(acceptor->wakeup_fd, 1);
}

void tr_acceptor_destroy(tr_acceptor_t *acceptor) {
  if (!acceptor) return;
  acceptor->is_ending = true;
  eventfd_write(acceptor->wakeup_fd, 1);
  pthread_join(acceptor->thread, NULL);
  close(acceptor->wakeup_fd);
  tr_free(acceptor);
}
