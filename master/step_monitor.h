// What a master remembers of its steps, for those who look: counts, and the trace of one.
#pragma once

#include "base/sync.h"
#include "master/cluster_view.h"
#include "monitor/log.h"
#include "monitor/report.h"

struct tr_step;

// Start from a zeroed one.
typedef struct {
  tr_outcomes_t outcomes;
  tr_histogram_t durations;

  // Guarded by the master's mutex.
  int64_t last_start_time;
  uint64_t last_program;
  int64_t last_sample_time;
  int64_t sample_period;  // Zero if it samples only when asked.
  bool wants_sample;
  struct tr_traced_step *sample;  // Counted.
  tr_condition_t sampled;
} tr_record_t;

void tr_record_deinit(tr_record_t *record);

// Sets the step's `start_time` and `is_sampled`.
void tr_record_start_locked(struct tr_step *step);

// Once for each step, before its client is answered. Borrows `failure`.
void tr_record_end(const struct tr_step *step, bool is_traced, tr_status_t failure);

// An event of the session that has this roster and config.
tr_log_event_t tr_session_event(const tr_cluster_view_t *roster, const Tensorflow__ConfigProto *config,
                                tr_log_level_t level);
