#include "services/jobs/chain.h"

#define TIME_SLICE TR_MILLISECOND

static void release_fetched(const tr_buf_t *fetched) {
  for (size_t i = 0; i < fetched->size / sizeof(tr_tensor_t); i++) tr_tensor_release((tr_tensor_t *)fetched->data + i);
}

void tr_fetched_deinit(tr_buf_t *fetched) {
  release_fetched(fetched);
  tr_buf_deinit(fetched);
}

void tr_chain_take_fetched(tr_chain_t *runner, tr_buf_t *out_fetched) {
  *out_fetched = runner->fetched;
  runner->fetched = (tr_buf_t){0};
}

static void release_tensors(tr_chain_t *runner) {
  release_fetched(&runner->fetched);
  for (size_t i = 0; i < runner->feeds.size / sizeof(tr_feed_t); i++)
    tr_tensor_release(&((tr_feed_t *)runner->feeds.data)[i].value);
  runner->fetched.size = runner->feeds.size = 0;
}

void tr_chain_deinit(tr_chain_t *runner) {
  release_tensors(runner);
  tr_buf_deinit(&runner->fetched);
  tr_buf_deinit(&runner->feeds);
}

static void proceed(tr_work_t *work);

static void submit(tr_chain_t *runner, tr_streams_t *streams) {
  runner->work.run = proceed;
  tr_streams_submit(streams, &runner->work);
}

static void go_to_blocking_stream(tr_chain_t *runner) {
  runner->is_brief = false;
  submit(runner, runner->device->env->blocking_streams);
}

static void proceed(tr_work_t *work) {
  tr_chain_t *runner = TR_CONTAINER_OF(work, tr_chain_t, work);
  bool is_brief = runner->is_brief;
  tr_status_t status = runner->status;
  if (!status && tr_cancel_has_fired(runner->cancel)) status = tr_cancel_reason(runner->cancel);
  if (!status) status = runner->stage(runner);
  if (!status) return;
  if (is_brief) {
    runner->status = status;
    go_to_blocking_stream(runner);
  } else {
    runner->fail(runner, status);
  }
}

void tr_chain_continue(tr_chain_t *runner, tr_stage_fn *stage) {
  runner->stage = stage;
  go_to_blocking_stream(runner);
}

static void wake(tr_work_t *work) {
  tr_chain_t *runner = TR_CONTAINER_OF(work, tr_chain_t, work);
  tr_timer_stop(runner->device->env->timers, &runner->timer);
  tr_cancel_unwatch(runner->cancel, &runner->watch);
  proceed(work);
}

// The pause ends once it is set up, and the timer or the cancel has fired.
enum { PAUSE_IS_SET_UP = 1, PAUSE_IS_OVER = 2 };

static void note_pause(tr_chain_t *runner, int event) {
  int before = atomic_fetch_or(&runner->pause_events, event);
  if (before && !(before & event)) tr_streams_submit(runner->device->env->blocking_streams, &runner->work);
}

static void on_timer(tr_timer_t *timer) { note_pause(TR_CONTAINER_OF(timer, tr_chain_t, timer), PAUSE_IS_OVER); }
static void on_cancel(tr_watch_t *watch) { note_pause(TR_CONTAINER_OF(watch, tr_chain_t, watch), PAUSE_IS_OVER); }

void tr_chain_pause(tr_chain_t *runner, int64_t duration, tr_stage_fn *stage) {
  runner->stage = stage;
  runner->is_brief = false;
  runner->work.run = wake;
  runner->pause_events = 0;
  if (!tr_cancel_watch(runner->cancel, &runner->watch, on_cancel)) note_pause(runner, PAUSE_IS_OVER);
  tr_timer_start(runner->device->env->timers, &runner->timer, tr_deadline_after(duration, 1), on_timer);
  note_pause(runner, PAUSE_IS_SET_UP);
}

static void hand_over(tr_work_t *work) {
  tr_chain_t *runner = TR_CONTAINER_OF(work, tr_chain_t, work);
  submit(runner, runner->device->streams);
}

// Steps that the master's own task does alone never wait, so a chain of them would keep its thread for good.
static bool must_yield(tr_chain_t *runner) {
  if (!tr_master_own_task(runner->master)) return false;
  int64_t now = tr_now();
  if (now < runner->slice_end) return false;
  runner->slice_end = now + TIME_SLICE;
  return true;
}

static tr_status_t keep_fetches(tr_chain_t *runner, const tr_tensor_t *fetches) {
  for (int32_t i = 0; i < runner->turn.fetch_count; i++) {
    tr_tensor_t *kept = tr_buf_extend(&runner->fetched, sizeof *kept);
    if (!kept) return tr_out_of_memory();
    tr_tensor_share(&fetches[i], kept);
  }
  return TR_OK;
}

static void on_turn_done(tr_run_call_t *turn, tr_status_t status, const tr_step_results_t *results) {
  tr_chain_t *runner = TR_CONTAINER_OF(turn, tr_chain_t, turn);
  runner->status = status ? status : keep_fetches(runner, results->fetches);
  if (!runner->is_brief) {
    go_to_blocking_stream(runner);
  } else if (must_yield(runner)) {
    hand_over(&runner->work);
  } else {
    runner->work = (tr_work_t){.run = proceed, .hand_over = hand_over};
    tr_defer(&runner->work);
  }
}

static tr_status_t run(tr_chain_t *runner, tr_prepared_graph_t *program, const tr_tensor_t *feeds, tr_stage_fn *stage,
                       bool is_brief) {
  const tr_signature_t *signature = tr_prepared_graph_signature(program);
  release_tensors(runner);
  for (int32_t i = 0; i < signature->feeds.count; i++) {
    tr_feed_t *feed = tr_buf_extend(&runner->feeds, sizeof *feed);
    if (!feed) return tr_out_of_memory();
    feed->index = i;
    tr_tensor_share(&feeds[i], &feed->value);
  }
  TR_AUTO_STEP *step = NULL;
  TR_TRY(tr_master_create_step(runner->master, program, &step));
  runner->stage = stage;
  runner->is_brief = is_brief;
  runner->turn = (tr_run_call_t){.feeds = (tr_feed_t *)runner->feeds.data,
                                 .feed_count = signature->feeds.count,
                                 .fetch_count = signature->fetches.count,
                                 .cancel = runner->cancel,
                                 .deadline = runner->deadline,
                                 .done = on_turn_done};
  tr_step_run(step, &runner->turn);
  return TR_OK;
}

tr_status_t tr_chain_run(tr_chain_t *runner, tr_prepared_graph_t *program, const tr_tensor_t *feeds,
                         tr_stage_fn *stage) {
  return run(runner, program, feeds, stage, false);
}

tr_status_t tr_chain_run_briefly(tr_chain_t *runner, tr_prepared_graph_t *program, const tr_tensor_t *feeds,
                                 tr_stage_fn *stage) {
  return run(runner, program, feeds, stage, true);
}
