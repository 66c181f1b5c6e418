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

enum { DEFAULT_STACK_SIZE = 8 << 20, STREAMS_PER_LANE = 4, WORD_BITS = 64 };

struct tr_stream {
  tr_streams_t *group;
  pthread_t thread;

  // Only the stream's own thread uses these:
  unsigned next_lane;
  bool is_shared_turn;  // The stream alternates between its own queue and the shared one, so that neither starves.

  tr_mutex_t mutex;
  tr_condition_t wake;
  tr_condition_t progress;  // The stream has ended a waiter's wait.

  // Guarded by the mutex:
  tr_work_queue_t queue;
  tr_list_t waiters;  // Of waiter_t, the oldest first.
  tr_status_t first_error;
  bool is_running;  // The thread has taken work from its own queue and has not come back for more.
  bool is_woken;
  bool is_stopping;
};

// A thread in tr_stream_block_until_done. The stream's mutex guards the fields.
typedef struct {
  tr_list_t link;         // In the stream's `waiters` until the wait ends.
  const tr_work_t *last;  // The last work that the thread waits for, or NULL once the stream has taken that work.
  tr_status_t error;
} waiter_t;

// One part of the group's shared queue. Submitters and streams go round the lanes, so they seldom meet at a lock.
typedef struct {
  tr_mutex_t mutex;
  tr_work_queue_t queue;
  atomic_bool has_work;  // Written under the mutex, and read without it as a hint.
  char padding[TR_CACHE_LINE];
} lane_t;

// A submitter raises `backlog` and then reads `idle_bits`. A stream sets its idle bit and then reads `backlog`. Both
// are sequentially consistent, so one of the two sees the other, and no work waits while a stream sleeps.
struct tr_streams {
  const char *name;
  atomic_int count;  // Grows under `drain_mutex`, and only while a stream is busy.
  int max_count;
  size_t stack_size;
  unsigned lane_count;
  lane_t *lanes;
  _Atomic uint64_t *idle_bits;  // Whoever clears a stream's bit has claimed the stream, and must wake it.
  atomic_int backlog;           // The work in all lanes. Changed under a lane's mutex.
  atomic_int idle_count;        // Streams that have gone to sleep, less those that were claimed.
  atomic_int last_idle;         // The stream to claim first, since its caches are warm. Relaxed, as it is a hint.
  atomic_bool is_draining;
  tr_mutex_t drain_mutex;  // For waiting on `all_idle`, and for adding a stream.
  tr_condition_t all_idle;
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
    tr_broadcast(&stream->progress);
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

static tr_work_t *take_shared_work(tr_stream_t *stream) {
  tr_streams_t *group = stream->group;
  tr_work_t *work = NULL;
  while (!work && atomic_load(&group->backlog) > 0) {
    lane_t *lane = &group->lanes[stream->next_lane++ % group->lane_count];
    if (!atomic_load_explicit(&lane->has_work, memory_order_relaxed)) continue;
    tr_lock(&lane->mutex);
    work = tr_work_pop(&lane->queue);
    if (work) atomic_fetch_sub(&group->backlog, 1);
    atomic_store_explicit(&lane->has_work, lane->queue.first != NULL, memory_order_relaxed);
    tr_unlock(&lane->mutex);
  }
  if (work) work->next = NULL;
  return work;
}

static int index_of(const tr_stream_t *stream) { return (int)(stream - stream->group->streams); }

static uint64_t bit_of(int index) { return UINT64_C(1) << index % WORD_BITS; }

// Returns whether the bit was set.
static bool clear_idle_bit(tr_streams_t *group, int index) {
  _Atomic uint64_t *word = &group->idle_bits[index / WORD_BITS];
  return atomic_load(word) & bit_of(index) && atomic_fetch_and(word, ~bit_of(index)) & bit_of(index);
}

static bool claim(tr_streams_t *group, int index) {
  bool was_idle = clear_idle_bit(group, index);
  if (was_idle) atomic_fetch_sub(&group->idle_count, 1);
  return was_idle;
}

// Returns NULL if no stream is idle.
static tr_stream_t *claim_any(tr_streams_t *group) {
  int last = atomic_load_explicit(&group->last_idle, memory_order_relaxed);
  if (claim(group, last)) return &group->streams[last];
  for (int first = 0; first < group->count; first += WORD_BITS) {
    for (uint64_t bits; (bits = atomic_load(&group->idle_bits[first / WORD_BITS]));) {
      uint64_t after_last = bits & -bit_of(last);
      int index = first + __builtin_ctzll(after_last ? after_last : bits);
      if (claim(group, index)) return &group->streams[index];
    }
  }
  return NULL;
}

// Returns at once if shared work has come meanwhile.
static void sleep_locked(tr_stream_t *stream) {
  tr_streams_t *group = stream->group;
  int index = index_of(stream);
  atomic_store_explicit(&group->last_idle, index, memory_order_relaxed);
  atomic_fetch_or(&group->idle_bits[index / WORD_BITS], bit_of(index));
  if (atomic_load(&group->backlog) > 0 && clear_idle_bit(group, index)) return;
  if (atomic_fetch_add(&group->idle_count, 1) + 1 == group->count && atomic_load(&group->is_draining)) {
    tr_lock(&group->drain_mutex);
    tr_signal(&group->all_idle);
    tr_unlock(&group->drain_mutex);
  }
  while (!stream->is_woken) tr_wait(&stream->wake, &stream->mutex);
  stream->is_woken = false;
}

// Unlocks the stream first, so that it does not wake only to wait for the mutex.
static void unlock_and_wake(tr_stream_t *stream) {
  stream->is_woken = true;
  tr_unlock(&stream->mutex);
  tr_signal(&stream->wake);
}

// Returns a chain of work from the stream's own queue, or one item of the shared queue. NULL tells the stream to stop.
static tr_work_t *await_work(tr_stream_t *stream) {
  tr_lock(&stream->mutex);
  stream->is_running = false;
  wake_waiters_locked(stream);
  tr_work_t *work = NULL;
  while (!work && !stream->is_stopping) {
    if (stream->is_shared_turn || !stream->queue.first) work = take_shared_work(stream);
    stream->is_shared_turn = !work;
    if (work) break;
    if (stream->queue.first) {
      work = take_own_work_locked(stream);
      stream->is_running = true;
    } else {
      sleep_locked(stream);
    }
  }
  tr_unlock(&stream->mutex);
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

// Ends the threads of the streams, which must have no work, and frees the group.
static void stop(tr_streams_t *group) {
  for (tr_stream_t *stream = group->streams; stream < group->streams + group->count; stream++) {
    tr_lock(&stream->mutex);
    stream->is_stopping = true;
    unlock_and_wake(stream);
    pthread_join(stream->thread, NULL);
    tr_status_free(stream->first_error);
  }
  tr_free(group->lanes);
  tr_free((void *)group->idle_bits);
  tr_free(group);
}

// Returns an error number, or zero.
static int add_stream(tr_streams_t *group) {
  tr_stream_t *stream = &group->streams[group->count++];
  stream->group = group;
  tr_list_init(&stream->waiters);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  int error = pthread_attr_setstacksize(&attributes, group->stack_size);
  if (!error) error = pthread_create(&stream->thread, &attributes, serve, stream);
  pthread_attr_destroy(&attributes);
  if (error) group->count--;
  return error;
}

void tr_stream_expect_wait(void) {
  tr_streams_t *group = current_stream ? current_stream->group : NULL;
  if (!group || group->count == group->max_count || tr_streams_have_idle(group)) return;
  tr_lock(&group->drain_mutex);
  if (group->count < group->max_count) add_stream(group);
  tr_unlock(&group->drain_mutex);
}

tr_status_t tr_streams_create(tr_streams_options_t options, tr_streams_t **out_streams) {
  *out_streams = NULL;
  TR_REQUIRE(options.count > 0, "a device needs at least one stream");
  int max_count = TR_MAX(options.count, options.max_count);
  tr_streams_t *group = tr_alloc_array(1, sizeof *group + (size_t)max_count * sizeof(tr_stream_t));
  if (!group) return tr_out_of_memory();
  group->name = options.name;
  group->max_count = max_count;
  group->stack_size = options.stack_size ? options.stack_size : DEFAULT_STACK_SIZE;
  group->lane_count = ((unsigned)options.count + STREAMS_PER_LANE - 1) / STREAMS_PER_LANE;
  group->lanes = tr_alloc_array(group->lane_count, sizeof(lane_t));
  group->idle_bits = tr_alloc_array((size_t)max_count / WORD_BITS + 1, sizeof(uint64_t));
  if (!group->lanes || !group->idle_bits) {
    stop(group);
    return tr_out_of_memory();
  }

  int error = 0;
  while (!error && group->count < options.count) error = add_stream(group);
  if (error) {
    stop(group);
    return tr_system_error(error, "starting %d streams", options.count);
  }
  *out_streams = group;
  return TR_OK;
}

void tr_streams_drain(tr_streams_t *streams) {
  tr_lock(&streams->drain_mutex);
  atomic_store(&streams->is_draining, true);
  while (atomic_load(&streams->idle_count) < streams->count) tr_wait(&streams->all_idle, &streams->drain_mutex);
  atomic_store(&streams->is_draining, false);
  tr_unlock(&streams->drain_mutex);
}

void tr_streams_destroy(tr_streams_t *streams) {
  if (!streams) return;
  tr_streams_drain(streams);
  stop(streams);
}

bool tr_streams_are_current(const tr_streams_t *streams) { return current_stream && current_stream->group == streams; }

int tr_streams_count(const tr_streams_t *streams) { return streams->count; }

tr_stream_t *tr_streams_at(tr_streams_t *streams, int index) { return &streams->streams[index]; }

void tr_streams_submit(tr_streams_t *streams, tr_work_t *work) {
  static _Thread_local unsigned next_lane;
  lane_t *lane = &streams->lanes[next_lane++ % streams->lane_count];
  tr_lock(&lane->mutex);
  tr_work_push(&lane->queue, work);
  atomic_store_explicit(&lane->has_work, true, memory_order_relaxed);
  atomic_fetch_add(&streams->backlog, 1);
  tr_stream_t *idle = claim_any(streams);  // Under the lock, since the group may be destroyed once the work has run.
  tr_unlock(&lane->mutex);
  if (!idle) return;
  tr_lock(&idle->mutex);
  unlock_and_wake(idle);
}

bool tr_streams_have_idle(const tr_streams_t *streams) {
  return atomic_load_explicit(&streams->idle_count, memory_order_relaxed) > 0;
}

bool tr_streams_have_backlog(const tr_streams_t *streams) {
  return atomic_load_explicit(&streams->backlog, memory_order_relaxed) > 0;
}

void tr_stream_enqueue(tr_stream_t *stream, tr_work_t *work) {
  tr_lock(&stream->mutex);
  tr_work_push(&stream->queue, work);
  if (claim(stream->group, index_of(stream))) {
    unlock_and_wake(stream);
  } else {
    tr_unlock(&stream->mutex);
  }
}

void tr_stream_report(tr_stream_t *stream, tr_status_t status) {
  tr_lock(&stream->mutex);
  tr_status_keep_first(&stream->first_error, status);
  tr_unlock(&stream->mutex);
}

tr_status_t tr_stream_kept_error(tr_stream_t *stream) {
  tr_lock(&stream->mutex);
  tr_status_t error = tr_status_clone(stream->first_error);
  tr_unlock(&stream->mutex);
  return error;
}

tr_status_t tr_stream_block_until_done(tr_stream_t *stream, int64_t deadline) {
  tr_lock(&stream->mutex);
  waiter_t waiter = {.last = stream->queue.first ? stream->queue.last : NULL};
  tr_list_append(&stream->waiters, &waiter.link);
  if (!stream->is_running) wake_waiters_locked(stream);
  while (waiter.link.next && tr_now() < deadline) tr_wait_until(&stream->progress, &stream->mutex, deadline);
  bool has_expired = tr_list_unlink(&waiter.link);
  tr_unlock(&stream->mutex);
  return has_expired ? tr_error(TR_DEADLINE_EXCEEDED, "the timeout has passed while earlier work was running")
                     : waiter.error;
}
