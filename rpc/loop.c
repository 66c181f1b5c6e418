#include "base/alloc.h"
#include "device/streams.h"
#include "rpc/grpc.h"

// gRPC is not built with ThreadSanitizer, which therefore has to be told that a tag passes through its queue.
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define ANNOUNCE_SENT(tag) __tsan_release(tag)
#define ANNOUNCE_RECEIVED(tag) __tsan_acquire(tag)
#else
#define ANNOUNCE_SENT(tag) (void)(tag)
#define ANNOUNCE_RECEIVED(tag) (void)(tag)
#endif

void *tr_event_tag(tr_event_t *event, void (*complete)(tr_event_t *event, bool succeeded)) {
  event->complete = complete;
  ANNOUNCE_SENT(event);
  return event;
}

// Falling asleep and being woken costs more than a message does. So after several short waits in a row, as in a loop
// that spans tasks, the thread polls for a moment before it sleeps. A poll in vain ends that.
static grpc_event await_event(tr_loop_t *loop, int *short_waits) {
  enum { NO_WAIT_NANOS = 5000, POLL_NANOS = 80000, SHORT_WAITS_TO_POLL = 4 };
  int64_t began = tr_now();
  while (*short_waits >= SHORT_WAITS_TO_POLL) {
    grpc_event result = grpc_completion_queue_next(loop->queue, gpr_inf_past(GPR_CLOCK_MONOTONIC), NULL);
    if (result.type != GRPC_QUEUE_TIMEOUT) return result;
    if (tr_now() - began > POLL_NANOS) *short_waits = 0;
  }
  grpc_event result = grpc_completion_queue_next(loop->queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
  int64_t waited = tr_now() - began;
  if (waited > NO_WAIT_NANOS) *short_waits = waited < 2 * POLL_NANOS ? *short_waits + 1 : 0;
  return result;
}

static void *serve(void *context) {
  tr_loop_t *loop = context;
  pthread_setname_np(pthread_self(), "tryst-network");
  tr_thread_prepare_for_kernels();
  tr_agenda_open(TR_AGENDA_BRIEF);
  for (int short_waits = 0;;) {
    grpc_event result = await_event(loop, &short_waits);
    if (result.type != GRPC_OP_COMPLETE) return NULL;
    tr_event_t *event = result.tag;
    ANNOUNCE_RECEIVED(event);
    event->complete(event, result.success);
    tr_agenda_run();
  }
}

static void free_loop(tr_loop_t *loop) {
  grpc_completion_queue_destroy(loop->queue);
  grpc_shutdown();
  tr_free(loop);
}

tr_status_t tr_loop_create(const tr_tls_t *tls, tr_loop_t **out_loop) {
  *out_loop = NULL;
  tr_loop_t *loop = TR_NEW(tr_loop_t);
  if (!loop) return tr_out_of_memory();
  tr_grpc_init();
  loop->tls = tls;
  loop->queue = grpc_completion_queue_create_for_next(NULL);
  int error = pthread_create(&loop->thread, NULL, serve, loop);
  if (error) {
    free_loop(loop);
    return tr_system_error(error, "starting the network thread");
  }
  *out_loop = loop;
  return TR_OK;
}

void tr_loop_add_user(tr_loop_t *loop) {
  tr_lock(&loop->mutex);
  loop->user_count++;
  tr_unlock(&loop->mutex);
}

void tr_loop_remove_user(tr_loop_t *loop) {
  tr_lock(&loop->mutex);
  if (--loop->user_count == 0) tr_broadcast(&loop->drained);
  tr_unlock(&loop->mutex);
}

void tr_loop_drain(tr_loop_t *loop) {
  tr_lock(&loop->mutex);
  while (loop->user_count) tr_wait(&loop->drained, &loop->mutex);
  tr_unlock(&loop->mutex);
}

void tr_loop_destroy(tr_loop_t *loop) {
  if (!loop) return;
  tr_loop_drain(loop);
  grpc_completion_queue_shutdown(loop->queue);
  pthread_join(loop->thread, NULL);
  free_loop(loop);
}
