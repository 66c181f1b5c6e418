// Takes one job through a chain of stages, with runs of programs between them. No thread waits for a run.
#pragma once

#include "device/device.h"
#include "master/master.h"
#include "master/step.h"

typedef struct tr_runner tr_chain_t;

// A stage either fails, or arranges what comes next and then leaves the runner alone.
typedef tr_status_t tr_stage_fn(tr_chain_t *runner);

// Start from a zeroed one with the first four fields set.
struct tr_runner {
  tr_master_t *master;
  tr_device_t *device;
  tr_cancel_t *cancel;
  int64_t deadline;
  void (*fail)(tr_chain_t *runner, tr_status_t status);  // Ends the chain, on a blocking stream. Consumes `status`.

  tr_buf_t fetched;  // The rest is private.
  tr_buf_t feeds;
  tr_stage_fn *stage;
  tr_status_t status;
  bool is_brief;
  int64_t slice_end;
  tr_work_t work;
  tr_run_call_t turn;
  tr_timer_t timer;
  tr_watch_t watch;
  atomic_int pause_events;
};

void tr_chain_deinit(tr_chain_t *runner);

// Goes on with `stage`, on a blocking stream.
void tr_chain_continue(tr_chain_t *runner, tr_stage_fn *stage);

// The same after a pause, which a cancel cuts short.
void tr_chain_pause(tr_chain_t *runner, int64_t duration, tr_stage_fn *stage);

// Runs the program with a value for each of its feeds, and goes on with `stage`. After the first, that is on a
// blocking stream. After the second it is on any thread, so the stage must be brief.
tr_status_t tr_chain_run(tr_chain_t *runner, tr_prepared_graph_t *program, const tr_tensor_t *feeds,
                         tr_stage_fn *stage);
tr_status_t tr_chain_run_briefly(tr_chain_t *runner, tr_prepared_graph_t *program, const tr_tensor_t *feeds,
                                 tr_stage_fn *stage);

// Hands the tensors that the last run has fetched to the caller, who gives them to tr_fetched_deinit.
void tr_chain_take_fetched(tr_chain_t *runner, tr_buf_t *out_fetched);
void tr_fetched_deinit(tr_buf_t *fetched);

// What the last run has fetched. It is kept until the next run.
static inline const tr_tensor_t *tr_chain_fetched(const tr_chain_t *runner) {
  return (const tr_tensor_t *)runner->fetched.data;
}
