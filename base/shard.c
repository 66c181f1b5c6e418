#include "base/shard.h"

#include "base/alloc.h"
#include "base/object.h"
#include "base/sync.h"

enum {
  MIN_SHARD_NANOS = 50000,  // Waking a stream takes about half of this.
  SHARDS_PER_THREAD = 2,    // Lets the caller take over from a helper that starts late.
};

typedef struct {
  tr_work_t work;
  struct loop *loop;
} helper_t;

// Reference-counted, because a helper may wake after the caller has finished the loop and returned.
typedef struct loop {
  tr_object_t object;
  tr_shard_fn *body;
  void *context;
  int64_t count;
  int shard_count;
  atomic_int next_shard;  // Relaxed, because it only hands out numbers.
  tr_mutex_t mutex;       // Guards `finished_shards`.
  tr_condition_t all_finished;
  int finished_shards;
  helper_t helpers[];
} loop_t;

static int64_t shard_begin(const loop_t *loop, int shard) {
  return loop->count / loop->shard_count * shard + TR_MIN(loop->count % loop->shard_count, shard);
}

static void take_part(loop_t *loop) {
  int finished = 0;
  for (int shard;
       (shard = atomic_fetch_add_explicit(&loop->next_shard, 1, memory_order_relaxed)) < loop->shard_count;) {
    loop->body(loop->context, shard_begin(loop, shard), shard_begin(loop, shard + 1));
    finished++;
  }
  tr_lock(&loop->mutex);
  loop->finished_shards += finished;
  if (loop->finished_shards == loop->shard_count) tr_signal(&loop->all_finished);
  tr_unlock(&loop->mutex);
}

static void help(tr_work_t *work) {
  loop_t *loop = TR_CONTAINER_OF(work, helper_t, work)->loop;
  take_part(loop);
  tr_release(&loop->object);
}

static void destroy_loop(tr_object_t *object) { tr_free(object); }

void tr_streams_shard(tr_streams_t *streams, int max_threads, int64_t count, double item_nanos, tr_shard_fn *body,
                      void *context) {
  static const tr_class_t type = {"sharded loop", destroy_loop};
  if (count <= 0) return;
  double worthwhile_shards = TR_MIN((double)count * item_nanos / MIN_SHARD_NANOS, (double)count);
  int shard_count = (int)TR_MIN(worthwhile_shards, max_threads * SHARDS_PER_THREAD);
  int helper_count = TR_MIN(shard_count, max_threads) - 1;
  bool is_worthwhile = helper_count > 0 && tr_streams_have_idle(streams);
  loop_t *loop = is_worthwhile ? tr_alloc(sizeof *loop + (size_t)helper_count * sizeof(helper_t)) : NULL;
  if (!loop) {
    body(context, 0, count);
    return;
  }
  *loop = (loop_t){.body = body, .context = context, .count = count, .shard_count = shard_count};
  tr_object_init(&loop->object, &type);
  for (int i = 0; i < helper_count; i++) {
    loop->helpers[i] = (helper_t){.work.run = help, .loop = loop};
    tr_retain(&loop->object);
    if (!tr_streams_offer(streams, &loop->helpers[i].work)) {
      tr_release(&loop->object);
      break;
    }
  }
  take_part(loop);
  tr_lock(&loop->mutex);
  while (loop->finished_shards < shard_count) tr_wait(&loop->all_finished, &loop->mutex);
  tr_unlock(&loop->mutex);
  tr_release(&loop->object);
}
