#include "base/streams.h"

#include <fenv.h>
#include <locale.h>
#include <stdatomic.h>
#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

#include "base/alloc.h"
#include "base/list.h"
#include "base/sync.h"

// From OpenMP, whose header comes with each compiler separately.
void omp_set_num_threads(int count);

enum { DEFAULT_STACK_SIZE = 8 << 20 };

struct tr_stream {
  tr_streams_t *group;
  pthread_t thread;
  tr_condition_t wake;

  // Guarded by the group's mutex:
  tr_list_t idle_link;
  tr_work_queue_t queue;
  tr_list_t waiters;  // Of waiter_t, the oldest first.
  tr_status_t first_error;
  bool is_running;      // The thread has taken work and has not come back for more.
  bool took_own_queue;  // The stream alternates between its own queue and the shared one, so that neither starves.
};

// A thread in tr_stream_block_until_done. The group's mutex guards the fields.
typedef struct {
  tr_list_t link;         // In the stream's `waiters` until the wait ends.
  const tr_work_t *last;  // The last work that the thread waits for, or NULL once the stream has taken that work.
  tr_status_t error;
} waiter_t;

struct tr_streams {
  const char *name;
  int count;
  atomic_int idle_count;  // Written under the mutex, and read without it as a hint.
  atomic_int backlog;     // The length of `shared`. Written under the mutex, and read without it as a hint.
  tr_mutex_t mutex;
  tr_condition_t progress;  // A stream has become idle during a drain, or has ended a waiter's wait.

  // Guarded by the mutex:
  tr_list_t idle;  // The most recently active first, since its caches are warm.
  tr_work_queue_t shared;
  bool is_draining;
  bool is_stopping;
  tr_stream_t streams[];
};

static _Thread_local tr_stream_t *current_stream;

tr_stream_t *tr_stream_current(void) { return current_stream; }

void tr_thread_prepare_for_kernels(void) {
  uselocale(newlocale(LC_ALL_MASK, "C", NULL));  // A program that embeds a task may have chosen a decimal comma.
  fesetround(FE_TONEAREST);
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#elif defined(__aarch64__)
  __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1 << 24);
#endif
  omp_set_num_threads(1);
}

// The stream has run all the work that it has taken. The oldest waiter whose wait ends gets the kept error.
static void wake_waiters_locked(tr_stream_t *stream) {
  for (tr_list_t *link; (link = tr_list_first(&stream->waiters));) {
    waiter_t *waiter = TR_CONTAINER_OF(link, waiter_t, link);
    if (waiter->last) return;
    waiter->error = stream->first_error;
    stream->first_error = TR_OK;
    tr_list_unlink(link);
    tr_broadcast(&stream->group->progress);
  }
}

// Takes the whole queue, unless a thread is waiting. Then it takes one item, so that the wait can end right after the
// work that it is for.
static tr_work_t *take_own_work_locked(tr_stream_t *stream) {
  tr_work_t *work = tr_work_pop(&stream->queue);
  if (tr_list_is_empty(&stream->waiters)) {
    stream->queue.first = NULL;
    return work;
  }
  work->next = NULL;
  TR_LIST_FOR_EACH (link, &stream->waiters) {
    waiter_t *waiter = TR_CONTAINER_OF(link, waiter_t, link);
    if (waiter->last == work) waiter->last = NULL;
  }
  return work;
}

// Returns a chain of work from the stream's own queue, or one item of the shared queue. NULL tells the stream to stop.
static tr_work_t *await_work(tr_stream_t *stream) {
  tr_streams_t *group = stream->group;
  tr_lock(&group->mutex);
  stream->is_running = false;
  wake_waiters_locked(stream);
  tr_work_t *work = NULL;
  while (!work && !group->is_stopping) {
    if (stream->queue.first && !(stream->took_own_queue && group->shared.first)) {
      work = take_own_work_locked(stream);
      stream->took_own_queue = true;
    } else if (group->shared.first) {
      work = tr_work_pop(&group->shared);
      stream->took_own_queue = false;
      work->next = NULL;
      group->backlog--;
    } else {
      tr_list_prepend(&group->idle, &stream->idle_link);
      group->idle_count++;
      stream->took_own_queue = false;
      if (group->is_draining) tr_broadcast(&group->progress);
      while (stream->idle_link.next) tr_wait(&stream->wake, &group->mutex);
    }
  }
  stream->is_running = work != NULL;
  tr_unlock(&group->mutex);
  return work;
}

static void *serve(void *context) {
  tr_stream_t *stream = context;
  pthread_setname_np(pthread_self(), stream->group->name);
  current_stream = stream;
  tr_thread_prepare_for_kernels();
  tr_thread_set_kind(TR_THREAD_COMPUTE);
  for (tr_work_t *work; (work = await_work(stream));) {
    for (tr_work_t *next; work; work = next) {
      next = work->next;
      work->run(work);
      tr_run_deferred();
    }
  }
  return NULL;
}

// Unlocks the group first, so that the stream does not wake only to wait for the mutex.
static void unlock_and_wake(tr_streams_t *group, tr_stream_t *stream) {
  bool was_idle = stream && tr_list_unlink(&stream->idle_link);
  if (was_idle) group->idle_count--;
  tr_unlock(&group->mutex);
  if (was_idle) tr_signal(&stream->wake);
}

static tr_stream_t *first_idle_locked(const tr_streams_t *group) {
  tr_list_t *link = tr_list_first(&group->idle);
  return link ? TR_CONTAINER_OF(link, tr_stream_t, idle_link) : NULL;
}

tr_status_t tr_streams_create(tr_streams_options_t options, tr_streams_t **out_streams) {
  *out_streams = NULL;
  TR_REQUIRE(options.count > 0, "a device needs at least one stream");
  tr_streams_t *group = tr_alloc_array(1, sizeof *group + (size_t)options.count * sizeof(tr_stream_t));
  if (!group) return tr_out_of_memory();
  group->name = options.name;
  tr_list_init(&group->idle);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  int error = pthread_attr_setstacksize(&attributes, options.stack_size ? options.stack_size : DEFAULT_STACK_SIZE);
  while (!error && group->count < options.count) {
    tr_stream_t *stream = &group->streams[group->count];
    stream->group = group;
    tr_list_init(&stream->waiters);
    error = pthread_create(&stream->thread, &attributes, serve, stream);
    group->count += !error;
  }
  pthread_attr_destroy(&attributes);
  if (error) {
    tr_streams_destroy(group);
    return tr_system_error(error, "starting %d streams", options.count);
  }
  *out_streams = group;
  return TR_OK;
}

static void drain_locked(tr_streams_t *streams) {
  streams->is_draining = true;
  while (streams->idle_count < streams->count) tr_wait(&streams->progress, &streams->mutex);
  streams->is_draining = false;
}

void tr_streams_drain(tr_streams_t *streams) {
  tr_lock(&streams->mutex);
  drain_locked(streams);
  tr_unlock(&streams->mutex);
}

void tr_streams_destroy(tr_streams_t *streams) {
  if (!streams) return;
  tr_lock(&streams->mutex);
  drain_locked(streams);
  streams->is_stopping = true;
  tr_unlock(&streams->mutex);
  for (int i = 0; i < streams->count; i++) {
    tr_lock(&streams->mutex);
    unlock_and_wake(streams, &streams->streams[i]);
    pthread_join(streams->streams[i].thread, NULL);
    tr_status_free(streams->streams[i].first_error);
  }
  tr_free(streams);
}

bool tr_streams_are_current(const tr_streams_t *streams) { return current_stream && current_stream->group == streams; }

int tr_streams_count(const tr_streams_t *streams) { return streams->count; }

tr_stream_t *tr_streams_at(tr_streams_t *streams, int index) { return &streams->streams[index]; }

static bool submit(tr_streams_t *group, tr_work_t *work, bool may_wait) {
  tr_lock(&group->mutex);
  tr_stream_t *idle = first_idle_locked(group);
  if (idle) {
    tr_work_push(&idle->queue, work);
  } else if (may_wait) {
    tr_work_push(&group->shared, work);
    group->backlog++;
  }
  unlock_and_wake(group, idle);
  return idle != NULL;
}

void tr_streams_submit(tr_streams_t *streams, tr_work_t *work) { submit(streams, work, true); }

bool tr_streams_offer(tr_streams_t *streams, tr_work_t *work) { return submit(streams, work, false); }

bool tr_streams_have_idle(const tr_streams_t *streams) {
  return atomic_load_explicit(&streams->idle_count, memory_order_relaxed) > 0;
}

bool tr_streams_have_backlog(const tr_streams_t *streams) {
  return atomic_load_explicit(&streams->backlog, memory_order_relaxed) > 0;
}

void tr_stream_enqueue(tr_stream_t *stream, tr_work_t *work) {
  tr_lock(&stream->group->mutex);
  tr_work_push(&stream->queue, work);
  unlock_and_wake(stream->group, stream);
}

void tr_stream_report(tr_stream_t *stream, tr_status_t status) {
  tr_lock(&stream->group->mutex);
  tr_status_keep_first(&stream->first_error, status);
  tr_unlock(&stream->group->mutex);
}

tr_status_t tr_stream_kept_error(tr_stream_t *stream) {
  tr_lock(&stream->group->mutex);
  tr_status_t error = tr_status_clone(stream->first_error);
  tr_unlock(&stream->group->mutex);
  return error;
}

tr_status_t tr_stream_block_until_done(tr_stream_t *stream, int64_t deadline) {
  tr_streams_t *group = stream->group;
  tr_lock(&group->mutex);
  waiter_t waiter = {.last = stream->queue.first ? stream->queue.last : NULL};
  tr_list_append(&stream->waiters, &waiter.link);
  if (!stream->is_running) wake_waiters_locked(stream);
  while (waiter.link.next && tr_now() < deadline) tr_wait_until(&group->progress, &group->mutex, deadline);
  bool has_expired = tr_list_unlink(&waiter.link);
  tr_unlock(&group->mutex);
  return has_expired ? tr_error(TR_DEADLINE_EXCEEDED, "the timeout has passed while earlier work was running")
                     : waiter.error;
}
