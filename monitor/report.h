// What one task says of itself when somebody looks: its status and its metrics. Start from a zeroed report.
//
// A module has a function `void tr_x_report(tr_x_t *x, tr_report_t *report)`, which the server calls on any thread and
// which must be brief. The calls below copy their arguments, never fail and call nothing back, so locks may be held.
// Their messages are plain initializers, as in `(Tryst__V1__Peer){.address = name}`; strings may be NULL.
#pragma once

#include "monitor/tally.h"
#include "proto/message.h"
#include "proto/status.pb-c.h"

// Of each kind. The rest are only counted.
enum { TR_MAX_REPORT_ENTRIES = 256 };

typedef struct {
  Tryst__V1__TaskStatus fields;  // The single ones, to be set directly. Strings are borrowed until it is finished.

  tr_buf_t lists;  // The rest is private.
  uint64_t waiting_receives;
  uint64_t parked_tensors;
  uint64_t parked_bytes;
  int32_t live_step_count;
  int32_t receive_count;
  int32_t kernel_count;
  int32_t parked_count;
} tr_report_t;

// These also make the metrics of bytes per peer, waiting receives and parked tensors.
void tr_report_peer(tr_report_t *report, Tryst__V1__Peer peer);
void tr_report_live_step(tr_report_t *report, Tryst__V1__LiveStep step);
void tr_report_wait(tr_report_t *report, Tryst__V1__Wait wait);
void tr_report_parked(tr_report_t *report, Tryst__V1__Parked parked);

// Names follow Prometheus's rules: "tryst_", then a base unit at the end, then "_total" for a counter. Samples with the
// same name and labels add up.
typedef struct {
  const char *name;
  const char *help;
  const char *labels[4];  // Names and values in turn, up to the first NULL.
} tr_metric_t;

void tr_report_gauge(tr_report_t *report, tr_metric_t metric, double value);
void tr_report_counter(tr_report_t *report, tr_metric_t metric, uint64_t value);
void tr_report_seconds(tr_report_t *report, tr_metric_t metric, int64_t nanos);  // A counter.
void tr_report_histogram(tr_report_t *report, tr_metric_t metric, const tr_histogram_t *histogram);

// A counter with the label "code", for OK and each code that has occurred. The metric has no labels of its own.
void tr_report_outcomes(tr_report_t *report, tr_metric_t metric, const tr_outcomes_t *outcomes);

// Ends the report. The message lives in `arena`.
tr_status_t tr_report_finish(tr_report_t *report, tr_arena_t *arena, Tryst__V1__TaskStatus **out_status);

static inline double tr_seconds(int64_t nanos) { return (double)nanos / TR_SECOND; }

// "/job:ps/replica:0/task:0" for "/job:ps/replica:0/task:0/device:CPU:0".
tr_str_t tr_task_of_device(tr_str_t device);
