#include "services/jobs/chain.h"

#define TIME_SLICE TR_MILLISECOND

static void release_fetched(const tr_buf_t *fetched) {
  for (size_t i = 0; i < fetched->size / sizeof(tr_tensor_t); i++) tr_tensor_release((tr_tensor_t *)fetched->data + i);
}

void tr_fetched_deinit(tr_buf_t *fetched) {
  release_fetched(fetched);
  tr_buf_deinit(fetched);
}

void tr_chain_take_fetched(tr_chain_t *chain, tr_buf_t *out_fetched) {
  *out_fetched = chain->fetched;
  chain->fetched = (tr_buf_t){0};
}

static void release_tensors(tr_chain_t *chain) {
  release_fetched(&chain->fetched);
  for (size_t i = 0; i < chain->feeds.size / sizeof(tr_feed_t); i++)
    tr_tensor_release(&((tr_feed_t *)chain->feeds.data)[i].value);
  chain->fetched.size = chain->feeds.size = 0;
}

void tr_chain_deinit(tr_chain_t *chain) {
  release_tensors(chain);
  tr_buf_deinit(&chain->fetched);
  tr_buf_deinit(&chain->feeds);
}

static void proceed(tr_work_t *work);

static void submit(tr_chain_t *chain, tr_streams_t *streams) {
  chain->work.run = proceed;
  tr_streams_submit(streams, &chain->work);
}

static void go_to_blocking_stream(tr_chain_t *chain) {
  chain->is_inline = false;
  submit(chain, chain->options.device->env->blocking_streams);
}

static void proceed(tr_work_t *work) {
  tr_chain_t *chain = TR_CONTAINER_OF(work, tr_chain_t, work);
  bool is_inline = chain->is_inline;
  tr_status_t status = chain->status;
  if (!status && tr_cancel_has_fired(chain->options.cancel)) status = tr_cancel_reason(chain->options.cancel);
  if (!status) status = chain->next.run(chain->next.context);
  if (!status) return;
  chain->status = TR_OK;
  if (is_inline) {
    chain->status = status;
    go_to_blocking_stream(chain);
  } else {
    chain->options.fail(chain, status);
  }
}

void tr_chain_continue(tr_chain_t *chain, tr_continuation_t next) {
  chain->next = next;
  go_to_blocking_stream(chain);
}

static void wake(tr_work_t *work) {
  tr_chain_t *chain = TR_CONTAINER_OF(work, tr_chain_t, work);
  tr_timer_stop(chain->options.device->env->timers, &chain->timer);
  tr_cancel_unwatch(chain->options.cancel, &chain->watch);
  proceed(work);
}

// A pause ends once tr_chain_pause has set it up and either the timer or the cancel token has fired. Whichever thread
// adds the second of those two events wakes the chain.
enum { PAUSE_IS_SET_UP = 1, PAUSE_IS_OVER = 2 };

static void note_pause(tr_chain_t *chain, int event) {
  int before = atomic_fetch_or(&chain->pause_events, event);
  if (before && !(before & event)) tr_streams_submit(chain->options.device->env->blocking_streams, &chain->work);
}

static void on_timer(tr_timer_t *timer) { note_pause(TR_CONTAINER_OF(timer, tr_chain_t, timer), PAUSE_IS_OVER); }
static void on_cancel(tr_watch_t *watch) { note_pause(TR_CONTAINER_OF(watch, tr_chain_t, watch), PAUSE_IS_OVER); }

void tr_chain_pause(tr_chain_t *chain, int64_t duration, tr_continuation_t next) {
  chain->next = next;
  chain->is_inline = false;
  chain->work.run = wake;
  chain->pause_events = 0;
  if (!tr_cancel_watch(chain->options.cancel, &chain->watch, on_cancel)) note_pause(chain, PAUSE_IS_OVER);
  tr_timer_start(chain->options.device->env->timers, &chain->timer, tr_deadline_after(duration, 1), on_timer);
  note_pause(chain, PAUSE_IS_SET_UP);
}

static void hand_over(tr_work_t *work) {
  tr_chain_t *chain = TR_CONTAINER_OF(work, tr_chain_t, work);
  submit(chain, chain->options.device->streams);
}

// A step that runs entirely on the master's own task never waits, so a chain of such steps would never give up its
// thread. The chain therefore goes to the back of the host streams' queue once in each time slice.
static bool must_yield(tr_chain_t *chain) {
  if (!tr_master_own_task(chain->options.master)) return false;
  int64_t now = tr_now();
  if (now < chain->slice_end) return false;
  chain->slice_end = now + TIME_SLICE;
  return true;
}

static tr_status_t keep_fetches(tr_chain_t *chain, const tr_tensor_t *fetches) {
  for (int32_t i = 0; i < chain->run_call.fetch_count; i++) {
    tr_tensor_t *kept = tr_buf_extend(&chain->fetched, sizeof *kept);
    if (!kept) return tr_out_of_memory();
    tr_tensor_share(&fetches[i], kept);
  }
  return TR_OK;
}

static void on_step_done(tr_run_call_t *run_call, tr_status_t status, const tr_step_results_t *results) {
  tr_chain_t *chain = TR_CONTAINER_OF(run_call, tr_chain_t, run_call);
  chain->status = status ? status : keep_fetches(chain, results->fetches);
  if (!chain->is_inline) {
    go_to_blocking_stream(chain);
  } else if (must_yield(chain)) {
    hand_over(&chain->work);
  } else {
    chain->work = (tr_work_t){.run = proceed, .hand_over = hand_over};
    tr_defer(&chain->work);
  }
}

static tr_status_t run(tr_chain_t *chain, tr_prepared_graph_t *prepared, const tr_tensor_t *feeds,
                       tr_continuation_t next, bool is_inline) {
  const tr_signature_t *signature = tr_prepared_graph_signature(prepared);
  release_tensors(chain);
  for (int32_t i = 0; i < signature->feeds.count; i++) {
    tr_feed_t *feed = tr_buf_extend(&chain->feeds, sizeof *feed);
    if (!feed) return tr_out_of_memory();
    feed->index = i;
    tr_tensor_share(&feeds[i], &feed->value);
  }
  TR_AUTO_STEP *step = NULL;
  TR_TRY(tr_master_create_step(chain->options.master, prepared, &step));
  chain->next = next;
  chain->is_inline = is_inline;
  chain->run_call = (tr_run_call_t){.feeds = (tr_feed_t *)chain->feeds.data,
                                    .feed_count = signature->feeds.count,
                                    .fetch_count = signature->fetches.count,
                                    .cancel = chain->options.cancel,
                                    .deadline = chain->options.deadline,
                                    .done = on_step_done};
  tr_step_run(step, &chain->run_call);
  return TR_OK;
}

tr_status_t tr_chain_run(tr_chain_t *chain, tr_prepared_graph_t *prepared, const tr_tensor_t *feeds,
                         tr_continuation_t next) {
  return run(chain, prepared, feeds, next, false);
}

tr_status_t tr_chain_run_inline(tr_chain_t *chain, tr_prepared_graph_t *prepared, const tr_tensor_t *feeds,
                                tr_continuation_t next) {
  return run(chain, prepared, feeds, next, true);
}

// The session caches the prepared graph, so the next such step finds it ready.
tr_status_t tr_chain_run_signature(tr_chain_t *chain, tr_session_t *session, tr_signature_t signature,
                                   const tr_tensor_t *feeds, tr_continuation_t next) {
  if (!signature.fetches.count && !signature.targets.count) {
    tr_chain_continue(chain, next);
    return TR_OK;
  }
  TR_AUTO_PREPARED_GRAPH *prepared = NULL;
  TR_TRY(tr_master_prepare_graph(chain->options.master, session, &(tr_prepared_graph_spec_t){.signature = signature},
                                 &prepared));
  return tr_chain_run(chain, prepared, feeds, next);
}
