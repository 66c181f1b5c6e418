#include <sched.h>

#include "base/alloc.h"
#include "base/streams.h"
#include "rpc/grpc/grpc.h"
#include "rpc/grpc/polling.h"

void *tr_event_tag(tr_event_t *event, void (*complete)(tr_event_t *event, bool succeeded)) {
  event->complete = complete;
  TR_ANNOUNCE_SENT(event);
  return event;
}

static grpc_event await_event(tr_event_loop_t *loop, tr_polling_t *polling) {
  grpc_event result = {.type = GRPC_QUEUE_TIMEOUT};
  int64_t began = tr_now();
  for (int64_t now = began; loop->may_poll && tr_polling_is_due(polling, began, now);) {
    result = grpc_completion_queue_next(loop->queue, gpr_inf_past(GPR_CLOCK_MONOTONIC), NULL);
    if (result.type != GRPC_QUEUE_TIMEOUT) break;
    int64_t before = now;
    bool yields = !tr_polling_is_crowded(polling, now);
    if (yields) sched_yield();
    now = tr_now();
    if (yields) tr_polling_note_yield(polling, before, now);
  }
  if (result.type == GRPC_QUEUE_TIMEOUT)
    result = grpc_completion_queue_next(loop->queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
  tr_polling_note_wait(polling, began, tr_now());
  return result;
}

static void *serve(void *context) {
  tr_event_loop_t *loop = context;
  pthread_setname_np(pthread_self(), "tryst-network");
  tr_thread_prepare_for_kernels();
  tr_thread_set_kind(TR_THREAD_NETWORK);
  for (tr_polling_t polling = {0};;) {
    grpc_event result = await_event(loop, &polling);
    if (result.type != GRPC_OP_COMPLETE) return NULL;
    tr_event_t *event = result.tag;
    TR_ANNOUNCE_RECEIVED(event);
    event->complete(event, result.success);
    tr_run_deferred();
  }
}

static void free_loop(tr_event_loop_t *loop) {
  grpc_completion_queue_destroy(loop->queue);
  grpc_shutdown();
  tr_free(loop);
}

tr_status_t tr_event_loop_create(const tr_dialer_t *dialer, tr_event_loop_t **out_loop) {
  *out_loop = NULL;
  tr_event_loop_t *loop = TR_NEW(tr_event_loop_t);
  if (!loop) return tr_out_of_memory();
  tr_grpc_init();
  if (dialer) loop->dialer = *dialer;
  loop->queue = grpc_completion_queue_create_for_next(NULL);
  int error = pthread_create(&loop->thread, NULL, serve, loop);
  if (error) {
    free_loop(loop);
    return tr_system_error(error, "starting the network thread");
  }
  *out_loop = loop;
  return TR_OK;
}

void tr_event_loop_allow_polling(tr_event_loop_t *loop) { loop->may_poll = true; }

void tr_event_loop_add_user(tr_event_loop_t *loop) {
  tr_lock(&loop->mutex);
  loop->user_count++;
  tr_unlock(&loop->mutex);
}

void tr_event_loop_remove_user(tr_event_loop_t *loop) {
  tr_lock(&loop->mutex);
  if (--loop->user_count <= loop->awaited_count) tr_broadcast(&loop->drained);
  tr_unlock(&loop->mutex);
}

void tr_event_loop_await_users(tr_event_loop_t *loop, size_t count, int64_t deadline) {
  loop->is_ending = true;
  tr_lock(&loop->mutex);
  loop->awaited_count = count;
  while (loop->user_count > count && tr_now() < deadline) tr_wait_until(&loop->drained, &loop->mutex, deadline);
  tr_unlock(&loop->mutex);
}

void tr_event_loop_drain(tr_event_loop_t *loop) { tr_event_loop_await_users(loop, 0, TR_NEVER); }

void tr_event_loop_destroy(tr_event_loop_t *loop) {
  if (!loop) return;
  tr_event_loop_drain(loop);
  grpc_completion_queue_shutdown(loop->queue);
  pthread_join(loop->thread, NULL);
  free_loop(loop);
}
