// A chain of continuations, with steps on the cluster between them. It lets a job run without a thread of its own: the
// end of each step starts the next continuation. Only one link of a chain is active at a time, so it needs no lock.
#pragma once

#include "device/device.h"
#include "master/master.h"
#include "master/step.h"

// `run` either fails, or arranges what comes next by calling one of the chain's functions. After that call it must not
// touch the chain or its owner, since the next continuation may already be running.
typedef struct {
  tr_status_t (*run)(void *context);
  void *context;
} tr_continuation_t;

typedef struct tr_chain tr_chain_t;

typedef struct {
  tr_master_t *master;
  tr_device_t *device;  // It supplies the streams and the timers.
  tr_cancel_t *cancel;  // Once it has fired, the chain fails instead of calling another continuation.
  int64_t deadline;     // For each step.
  // Called on a blocking stream when a step or a continuation has failed, which ends the chain. Consumes `status`.
  void (*fail)(tr_chain_t *chain, tr_status_t status);
} tr_chain_options_t;

// Start from a zeroed one with `options` set. The other fields are private to chain.c.
struct tr_chain {
  tr_chain_options_t options;
  tr_buf_t fetched;  // Holds tr_tensor_t.
  tr_buf_t feeds;    // Holds tr_feed_t.
  tr_continuation_t next;
  tr_status_t status;
  bool is_inline;  // `next` does not need a blocking stream.
  int64_t slice_end;
  tr_work_t work;
  tr_run_call_t run_call;
  tr_timer_t timer;
  tr_watch_t watch;
  atomic_int pause_events;
};

void tr_chain_deinit(tr_chain_t *chain);

// Calls `next` on a blocking stream.
void tr_chain_continue(tr_chain_t *chain, tr_continuation_t next);

// Calls `next` on a blocking stream after `duration`. A cancellation cuts the pause short.
void tr_chain_pause(tr_chain_t *chain, int64_t duration, tr_continuation_t next);

// Runs one step of the prepared graph, with a value for each of its feeds, and then calls `next` on a blocking stream.
tr_status_t tr_chain_run(tr_chain_t *chain, tr_prepared_graph_t *prepared, const tr_tensor_t *feeds,
                         tr_continuation_t next);

// Like tr_chain_run, but usually calls `next` on the thread that ended the step, which saves a hand-over. That may be
// the network thread, so `next` must not block or take long.
tr_status_t tr_chain_run_inline(tr_chain_t *chain, tr_prepared_graph_t *prepared, const tr_tensor_t *feeds,
                                tr_continuation_t next);

// Does what tr_chain_run does, with the session's prepared graph for this signature. If the signature asks for nothing,
// no step is run.
tr_status_t tr_chain_run_signature(tr_chain_t *chain, tr_session_t *session, tr_signature_t signature,
                                   const tr_tensor_t *feeds, tr_continuation_t next);

// Returns the names that a buffer holds as pointers.
static inline tr_names_t tr_names_in(const tr_buf_t *pointers) {
  return (tr_names_t){(const char *const *)pointers->data, (int32_t)(pointers->size / sizeof(char *))};
}

// Returns what the last step has fetched. The chain keeps the tensors until the next step starts.
static inline const tr_tensor_t *tr_chain_fetched(const tr_chain_t *chain) {
  return (const tr_tensor_t *)chain->fetched.data;
}

// Hands the tensors that the last step has fetched to the caller, who frees them with tr_fetched_deinit.
void tr_chain_take_fetched(tr_chain_t *chain, tr_buf_t *out_fetched);
void tr_fetched_deinit(tr_buf_t *fetched);
