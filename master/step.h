// A step as the master sees it: one run of a program on all its tasks.
//
// A client takes part in a step by turns, each of which brings some feeds and waits for some fetches. An ordinary
// run is a single turn; a partial run has an empty one that sets it up, and then several. The first failure from
// anywhere ends the step on every task and is what the client gets. Tasks do not pass errors to each other, so the
// first is the root cause.
#pragma once

#include "master/prepared_graph.h"

typedef struct tr_step tr_step_t;

typedef struct {
  int32_t index;  // Among the program's feeds.
  tr_tensor_t value;
} tr_feed_t;

// What a turn gets. It is borrowed from the step.
typedef struct {
  const tr_tensor_t *fetches;  // By the program's numbers.
  const tr_tensor_t *traces;   // Each task's DeviceStepStats as bytes, or empty. NULL before the last turn.
  const tr_prepared_graph_t *program;
} tr_step_results_t;

// The caller owns this, and keeps it and all that it points to alive until `done` starts.
typedef struct tr_run_call {
  tr_feed_t *feeds;  // The step takes the values that it sends.
  int32_t feed_count;
  const int32_t *fetches;  // Numbers among the program's. Only a partial run needs them.
  int32_t fetch_count;
  tr_cancel_t *cancel;
  int64_t deadline;  // The client's own. The turn ends a little ahead of it; see tr_answer_time.
  bool is_traced;
  void (*done)(struct tr_run_call *turn, tr_status_t status, const tr_step_results_t *results);  // Consumes `status`.

  tr_list_t link;  // The rest is private.
  tr_step_t *step;
  tr_watch_t watch;
  tr_timer_t timer;
  int64_t answer_time;
  bool starts;
  bool is_last;
  bool is_busy;  // Its feeds are being sent, so it must not end yet.
} tr_run_call_t;

// These give a new reference.
tr_status_t tr_step_create(tr_prepared_graph_t *program, tr_step_t **out_step);
tr_status_t tr_step_find_partial(tr_session_t *session, const char *handle, tr_step_t **out_step);

static inline void tr_step_release(tr_step_t **step) { tr_release((tr_object_t *)*step); }
#define TR_AUTO_STEP TR_CLEANUP(tr_step_release) tr_step_t

uint64_t tr_step_id(const tr_step_t *step);
const tr_prepared_graph_t *tr_step_prepared_graph(const tr_step_t *step);

// Never blocks. Calls `done` exactly once, on any thread, perhaps before it returns.
void tr_step_run(tr_step_t *step, tr_run_call_t *turn);

// Each handles one kind of packet.
void tr_step_receive_fetch(tr_master_t *master, tr_packet_t *packet);
void tr_step_receive_finish(tr_master_t *master, const tr_peer_t *from, tr_packet_t *packet);
void tr_step_receive_awaited(tr_master_t *master, const tr_peer_t *from, tr_packet_t *packet);
void tr_steps_lose_link_between_tasks(tr_master_t *master, const tr_packet_t *packet);

// These borrow `reason`.
void tr_steps_lose_peer(tr_master_t *master, const tr_peer_t *peer, tr_status_t reason);
void tr_steps_end_all(tr_session_t *session, tr_status_t reason);
