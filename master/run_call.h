// A run call is a client's part in a step: it brings some feeds and waits for some fetches. An ordinary step has one
// run call. A partial run has an empty one that sets it up, and then any number of others.
#pragma once

#include "base/cancel.h"
#include "base/timer.h"
#include "master/prepared_graph.h"

typedef struct {
  int32_t index;  // The feed's number in the prepared graph's signature.
  tr_tensor_t value;
} tr_feed_t;

// What a run call that has succeeded gets. It is borrowed from the step until `done` returns.
typedef struct {
  // By fetch number. In a partial run, read only those that the call has asked for. Otherwise `done` may take them.
  tr_tensor_t *fetches;
  // By partition: the task's DeviceStepStats as bytes, or an empty tensor. NULL unless the call is traced and is the
  // step's last.
  const tr_tensor_t *traces;
  const tr_prepared_graph_t *prepared;
  uint64_t step_id;
} tr_step_results_t;

// The caller owns this, and keeps it and all that it points to alive until `done` starts.
typedef struct tr_run_call {
  tr_feed_t *feeds;  // The step releases the values once it has sent them all. Otherwise the caller must.
  int32_t feed_count;
  const int32_t *fetches;  // Fetch numbers. Only a partial run needs them, since an ordinary step fetches everything.
  int32_t fetch_count;
  tr_cancel_t *cancel;
  int64_t deadline;  // The client's own, or TR_NEVER. The call ends a little ahead of it; see tr_answer_time.
  bool is_traced;
  // Consumes `status`. Read `results` only if that is OK.
  void (*done)(struct tr_run_call *call, tr_status_t status, const tr_step_results_t *results);

  // Private to the step.
  tr_list_t link;
  struct tr_step *step;
  tr_watch_t watch;
  tr_timer_t timer;
  tr_work_t ending;
  int64_t answer_time;
  bool starts_step;
  bool is_last;
  bool is_in_use;  // A thread is still setting the call up or sending its feeds, so it must not end yet.
} tr_run_call_t;
