// What a master shows of its steps: metrics, a log line for each failure, and the trace of one recent step for the
// status page's timeline. A step that is traced without its client asking is called a sample. Thread-safe.
#pragma once

#include "master/step_tasks.h"
#include "monitor/report.h"

typedef struct tr_step_monitor tr_step_monitor_t;

// What the monitor needs to know of a step. It does not change while the step runs.
typedef struct {
  uint64_t id;
  tr_prepared_graph_t *prepared;
  int64_t start_time;  // Set by tr_step_monitor_begin.
  bool is_sampled;     // Set by tr_step_monitor_begin.
} tr_step_info_t;

tr_status_t tr_step_monitor_create(tr_step_monitor_t **out_monitor);
void tr_step_monitor_destroy(tr_step_monitor_t *monitor);

// Notes that a step begins, and decides whether it is a sample. Takes no lock.
void tr_step_monitor_begin(tr_step_monitor_t *monitor, tr_step_info_t *step);

// Call this once for a step, before its client is answered. Borrows `failure`. Without a failure, all of `tasks` must
// have finished. Takes a lock only to keep a trace.
void tr_step_monitor_end(tr_step_monitor_t *monitor, const tr_step_info_t *step, const tr_step_tasks_t *tasks,
                         bool is_traced, tr_status_t failure);

// Adds a step in flight to the report. `tasks` is NULL while the graph is being prepared, and the caller holds the lock
// that guards it. `has_call` is false for a partial run between two run calls.
void tr_step_monitor_report_live_step_locked(const tr_step_info_t *step, const tr_step_tasks_t *tasks, bool has_call,
                                             tr_report_t *report);

// Adds the counts and the durations of the steps that have ended.
void tr_step_monitor_report(tr_step_monitor_t *monitor, tr_report_t *report);

// From now on, takes a sample once in each period even if nobody asks for a timeline. Only a step that repeats the
// prepared graph of the step before it is chosen, so that steps that merely set things up are not.
void tr_step_monitor_sample_every(tr_step_monitor_t *monitor, int64_t period);

// Gives the timeline of the last traced step in `arena`, or NULL. Unless a sample was taken in the last second, it
// first makes the next step one, and waits up to 250 ms for that if steps are starting so often.
tr_status_t tr_step_monitor_timeline(tr_step_monitor_t *monitor, tr_arena_t *arena, Tryst__V1__Timeline **out_timeline);
