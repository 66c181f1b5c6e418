// Tells someone who waits for a job how it goes: its steps as a bar or as lines, and its restarts.
#pragma once

#include "api/job.h"
#include "api/progress.h"

// Start from a zeroed one with a `stream`.
struct tryst_progress {
  FILE *stream;
  int columns;  // If not zero, the stream is taken for a terminal of this width.
  tr_progress_t bar;
  struct {
    int64_t step;
    bool is_queued;
    int32_t restarts;
    int64_t resumed_step;
  } shown;  // The job as the user has last seen it.
};

void tr_job_progress_show(tryst_progress_t *progress, const Tryst__V1__Job *job);

// Appends the latest values of the job's reports.
void tr_describe_reports(const Tryst__V1__Job *job, tr_buf_t *text);
