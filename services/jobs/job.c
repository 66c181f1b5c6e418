#include "services/jobs/job.h"

#include <inttypes.h>
#include <stdio.h>

const char *tr_job_state_name(tr_job_state_t state) {
  static const char *const names[TR_JOB_STATE_COUNT] = {"unknown",   "queued", "running",
                                                        "succeeded", "failed", "cancelled"};
  return names[(unsigned)state < TR_JOB_STATE_COUNT ? state : 0];
}

void tr_job_drop_history(Tryst__V1__Job *job) {
  for (size_t i = 0; i < job->n_report; i++) job->report[i]->n_history_step = job->report[i]->n_history_value = 0;
}

int64_t tr_job_deadline_after(double seconds) {
  double nanos = TR_MAX(seconds, 0) * TR_SECOND;
  return nanos < 0x1p62 ? tr_deadline_after((int64_t)nanos, 1) : TR_NEVER;
}

tr_steps_text_t tr_steps_text(int64_t done, int64_t total) {
  tr_steps_text_t result;
  int size = snprintf(result.text, sizeof result.text, "%" PRId64, done);
  if (total != TR_ALL_STEPS) snprintf(result.text + size, sizeof result.text - (size_t)size, "/%" PRId64, total);
  return result;
}
