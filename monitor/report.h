// A report collects the status and the metrics of one task when somebody asks for them. A zeroed report is empty.
//
// Each module that has something to show provides a function `void tr_x_report(tr_x_t *x, tr_report_t *report)`. The
// server calls it on any thread, and it must be brief. The functions that add to a report copy their arguments, never
// fail and call nothing back, so the caller may hold locks. Their message arguments can be plain initializers, such as
// `(Tryst__V1__Peer){.address = name}`, in which strings may be NULL.
#pragma once

#include "monitor/metrics.h"
#include "proto/message.h"
#include "proto/status.pb-c.h"

// The most live steps, waiting receives, waiting kernels or parked entries that a report lists. Each of those lists has
// its own limit, and further entries are only counted.
enum { TR_MAX_REPORT_ENTRIES = 256 };

typedef struct {
  // Modules set the fields that are not repeated directly. Strings are borrowed until tr_report_finish.
  Tryst__V1__TaskStatus fields;

  // Every field except `fields` is private to report.c.
  tr_buf_t lists;
  uint64_t waiting_receives;
  uint64_t parked_tensors;
  uint64_t parked_bytes;
  int32_t live_step_count;
  int32_t receive_count;
  int32_t kernel_count;
  int32_t parked_count;
} tr_report_t;

// Lists a peer, and adds its sent and received bytes to the metrics.
void tr_report_peer(tr_report_t *report, Tryst__V1__Peer peer);

void tr_report_live_step(tr_report_t *report, Tryst__V1__LiveStep step);

// Lists a waiting node. A receive also counts in the metric of waiting receives.
void tr_report_wait(tr_report_t *report, Tryst__V1__Wait wait);

// Lists an entry of the global rendezvous, and counts it in the metrics of parked tensors or of waiting receives.
void tr_report_parked(tr_report_t *report, Tryst__V1__Parked parked);

// Identifies a metric. Its name follows Prometheus's rules: it starts with "tryst_" and ends with a base unit, followed
// by "_total" for a counter. Samples with the same name and labels are added up.
typedef struct {
  const char *name;
  const char *help;
  const char *labels[4];  // Pairs of a name and a value, up to the first NULL.
} tr_metric_t;

void tr_report_gauge(tr_report_t *report, tr_metric_t metric, double value);
void tr_report_counter(tr_report_t *report, tr_metric_t metric, uint64_t value);

// Adds a counter whose value is `nanos` in seconds.
void tr_report_seconds(tr_report_t *report, tr_metric_t metric, int64_t nanos);

void tr_report_histogram(tr_report_t *report, tr_metric_t metric, const tr_histogram_t *histogram);

// Adds a counter with the label "code", with one sample for OK and one for each code that has occurred. `metric` must
// have no labels of its own.
void tr_report_outcomes(tr_report_t *report, tr_metric_t metric, const tr_outcomes_t *outcomes);

// Turns the report into a message in `arena`, and frees the report's memory.
tr_status_t tr_report_finish(tr_report_t *report, tr_arena_t *arena, Tryst__V1__TaskStatus **out_status);

static inline double tr_seconds(int64_t nanos) { return (double)nanos / TR_SECOND; }

// Returns the task part of a device name: "/job:ps/replica:0/task:0" for "/job:ps/replica:0/task:0/device:CPU:0".
tr_str_t tr_task_of_device(tr_str_t device);
