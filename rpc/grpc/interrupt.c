#include "rpc/grpc/interrupt.h"

#include "base/clock.h"

#define CHECK_INTERVAL (50 * TR_MILLISECOND)

static _Thread_local struct {
  bool (*should_stop)(void *context);
  void *context;
  int64_t time;
} check;

void tr_interrupt_set_check(bool (*should_stop)(void *context), void *context) {
  check.should_stop = should_stop;
  check.context = context;
  if (should_stop) check.time = tr_now() + CHECK_INTERVAL;
}

int64_t tr_interrupt_check_time(void) { return check.should_stop ? check.time : TR_NEVER; }

bool tr_is_interrupted(void) {
  if (!check.should_stop || tr_now() < check.time) return false;
  check.time = tr_now() + CHECK_INTERVAL;
  return check.should_stop(check.context);
}
