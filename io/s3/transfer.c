#include "io/s3/transfer.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/streams.h"

enum { MAX_THREADS = 32, STACK_SIZE = 512 << 10 };

#define MAX_IDLE_TIME (10 * TR_SECOND)

// The mutex also guards the `link`, `state` and `status` of every transfer.
static struct {
  tr_mutex_t mutex;
  tr_condition_t has_work;
  tr_list_t queued;
  tr_list_t running;
  int queued_count;
  int thread_count;
  int idle_count;
  pid_t process;  // Zero until the first thread starts.
  bool is_exiting;
} pool = {.queued = {&pool.queued, &pool.queued}, .running = {&pool.running, &pool.running}};

static void finish_locked(tr_transfer_t *transfer, tr_status_t status) {
  pool.queued_count -= transfer->state == TR_TRANSFER_QUEUED;
  tr_list_unlink(&transfer->link);
  transfer->status = status;
  transfer->state = TR_TRANSFER_DONE;
  tr_broadcast(&transfer->done);
}

// Returns NULL if the thread should end.
static tr_transfer_t *take_locked(void) {
  pool.idle_count++;
  for (int64_t end = tr_now() + MAX_IDLE_TIME; !pool.queued_count && tr_now() < end;)
    tr_wait_until(&pool.has_work, &pool.mutex, end);
  pool.idle_count--;
  if (!pool.queued_count || pool.is_exiting) return NULL;
  tr_transfer_t *transfer = TR_CONTAINER_OF(tr_list_pop(&pool.queued), tr_transfer_t, link);
  pool.queued_count--;
  tr_list_append(&pool.running, &transfer->link);
  transfer->state = TR_TRANSFER_RUNNING;
  return transfer;
}

static void *serve(TR_UNUSED void *context) {
  pthread_setname_np(pthread_self(), "s3");
  tr_lock(&pool.mutex);
  for (tr_transfer_t *transfer; (transfer = take_locked());) {
    tr_unlock(&pool.mutex);
    tr_status_t status = transfer->run(transfer, (tr_wait_limit_t){.cancel = &transfer->cancel});
    tr_lock(&pool.mutex);
    finish_locked(transfer, status);
  }
  pool.thread_count--;
  tr_unlock(&pool.mutex);
  return NULL;
}

// Nothing watches a transfer's token, so firing it calls no hooks.
static void cancel_locked(tr_transfer_t *transfer) {
  if (transfer->state != TR_TRANSFER_QUEUED && transfer->state != TR_TRANSFER_RUNNING) return;
  tr_cancel_fire(&transfer->cancel, tr_error(TR_CANCELLED, "the transfer was cancelled"));
  if (transfer->state == TR_TRANSFER_QUEUED) finish_locked(transfer, tr_cancel_reason(&transfer->cancel));
}

// OpenSSL frees its state when the process exits, so no transfer may be running then.
static void stop_at_exit(void) {
  if (pool.process != getpid()) return;
  tr_lock(&pool.mutex);
  pool.is_exiting = true;
  while (!tr_list_is_empty(&pool.running)) {
    cancel_locked(TR_CONTAINER_OF(tr_list_first(&pool.running), tr_transfer_t, link));
    tr_wait_until(&pool.has_work, &pool.mutex, tr_now() + TR_MILLISECOND);
  }
  tr_unlock(&pool.mutex);
}

static int start_thread_locked(void) {
  if (!pool.process) atexit(stop_at_exit);
  pool.process = getpid();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_SIZE);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  int error = pthread_create(&(pthread_t){0}, &attributes, serve, NULL);
  pthread_attr_destroy(&attributes);
  pool.thread_count += !error;
  return error;
}

void tr_transfer_start(tr_transfer_t *transfer, tr_status_t (*run)(tr_transfer_t *transfer, tr_wait_limit_t limit)) {
  tr_lock(&pool.mutex);
  transfer->run = run;
  transfer->state = TR_TRANSFER_QUEUED;
  tr_list_append(&pool.queued, &transfer->link);
  bool needs_thread = ++pool.queued_count > pool.idle_count && pool.thread_count < MAX_THREADS;
  int error = needs_thread ? start_thread_locked() : 0;
  if (!pool.thread_count) finish_locked(transfer, tr_system_error(error, "cannot start a thread"));
  tr_signal(&pool.has_work);
  tr_unlock(&pool.mutex);
}

tr_status_t tr_transfer_wait(tr_transfer_t *transfer, tr_wait_limit_t limit) {
  if (!transfer->run) return TR_OK;
  tr_stream_expect_wait();
  tr_status_t status = TR_OK;
  tr_lock(&pool.mutex);
  while (transfer->state != TR_TRANSFER_DONE && !(status = tr_wait_limit_check(limit)))
    tr_wait_until(&transfer->done, &pool.mutex, tr_now() + TR_CANCEL_POLL_TIME);
  if (!status) status = tr_status_clone(transfer->status);
  tr_unlock(&pool.mutex);
  return status;
}

void tr_transfer_cancel(tr_transfer_t *transfer) {
  if (!transfer->run) return;
  tr_lock(&pool.mutex);
  cancel_locked(transfer);
  tr_unlock(&pool.mutex);
}

void tr_transfer_end(tr_transfer_t *transfer) {
  if (!transfer->run) return;
  tr_lock(&pool.mutex);
  cancel_locked(transfer);
  while (transfer->state == TR_TRANSFER_RUNNING) tr_wait(&transfer->done, &pool.mutex);
  tr_unlock(&pool.mutex);
  tr_status_free(transfer->status);
  tr_cancel_deinit(&transfer->cancel);
  *transfer = (tr_transfer_t){0};
}

bool tr_transfer_may_buffer(const tr_memory_t *memory, size_t size) {
  return !memory || tr_memory_in_use(memory) + size <= tr_memory_limit(memory) / 4 * 3;
}
