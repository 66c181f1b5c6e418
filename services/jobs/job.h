// Helpers for the message tryst.v1.Job, which the job service and its clients both use.
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "proto/jobs.pb-c.h"

#define TR_JOBS_METHOD(name) "/tryst.v1.Jobs/" name

typedef Tryst__V1__Job__State tr_job_state_t;
#define TR_JOB_STATE(name) TRYST__V1__JOB__STATE__##name
enum { TR_JOB_STATE_COUNT = TR_JOB_STATE(CANCELLED) + 1 };

// In place of a number of steps, this means as many as it takes to reach the end of the input.
enum { TR_ALL_STEPS = -1 };

// Returns how far a job has come, such as "12/100", or "12" if the number of steps is not known.
typedef struct {
  char text[48];
} tr_steps_text_t;
tr_steps_text_t tr_steps_text(int64_t done, int64_t total);

// Returns the state's name in lower case, such as "queued".
const char *tr_job_state_name(tr_job_state_t state);

static inline bool tr_job_has_ended(const Tryst__V1__Job *job) { return job->state >= TR_JOB_STATE(SUCCEEDED); }

// Removes the samples from the job's reports, and leaves the latest value of each.
void tr_job_drop_history(Tryst__V1__Job *job);

// Returns the time as a job's fields hold it: in seconds since 1970.
static inline double tr_job_clock(void) { return (double)tr_wall_time() / TR_SECOND; }

// Returns the monotonic time that lies `seconds` ahead, or TR_NEVER if that is out of range. A negative number counts
// as zero.
int64_t tr_job_deadline_after(double seconds);
