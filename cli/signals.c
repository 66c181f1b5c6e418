#include "cli/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"

static const int held_signals[] = {SIGINT, SIGTERM, SIGCHLD};

static sigset_t held_set(void) {
  sigset_t set;
  sigemptyset(&set);
  for (size_t i = 0; i < TR_COUNT_OF(held_signals); i++) sigaddset(&set, held_signals[i]);
  return set;
}

void tr_signals_post(int signal_number) { tgkill(getpid(), getpid(), signal_number); }

void tr_signals_hold(void) {
  sigset_t set = held_set();
  pthread_sigmask(SIG_BLOCK, &set, NULL);
  // Threads that a library started as it was loaded block nothing. They pass on what they catch.
  struct sigaction pass_on = {.sa_handler = tr_signals_post, .sa_flags = SA_RESTART | SA_NOCLDSTOP};
  for (size_t i = 0; i < TR_COUNT_OF(held_signals); i++) sigaction(held_signals[i], &pass_on, NULL);
}

int tr_signals_wait(int64_t deadline) {
  sigset_t set = held_set();
  for (;;) {
    int64_t remaining = deadline - tr_now();
    if (remaining < 0) remaining = 0;
    struct timespec timeout = {remaining / TR_SECOND, remaining % TR_SECOND};
    int signal_number = sigtimedwait(&set, NULL, deadline == TR_NEVER ? NULL : &timeout);
    if (signal_number > 0 || errno != EINTR) return TR_MAX(signal_number, 0);
  }
}

static volatile sig_atomic_t late_exit_status;

static void exit_at_once(TR_UNUSED int signal_number) { _exit(late_exit_status); }

void tr_signals_exit_after(int64_t nanos, int exit_status) {
  late_exit_status = exit_status;
  signal(SIGALRM, exit_at_once);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {nanos / TR_SECOND, nanos % TR_SECOND / TR_MICROSECOND}},
            NULL);
}

void tr_signals_die_of(int signal_number) {
  signal(signal_number, SIG_DFL);
  raise(signal_number);
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal_number);
  pthread_sigmask(SIG_UNBLOCK, &set, NULL);
  _exit(128 + signal_number);  // The first process of a container is immune to its own signals.
}
