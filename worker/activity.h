// Keeps track of the work that a worker has in progress, so that stopping can wait for it and the status page can show
// it. Thread-safe.
#pragma once

#include "device/device.h"
#include "executor/waits.h"

typedef struct tr_activity tr_activity_t;

// Borrows the pointers.
tr_status_t tr_activity_create(const char *task_name, tr_device_t *device, tr_activity_t **out_activity);
void tr_activity_destroy(tr_activity_t *activity);

// Counts a piece of work, such as a run or a request. Fails with UNAVAILABLE once the worker is stopping. Takes no
// lock.
tr_status_t tr_activity_begin(tr_activity_t *activity);

// Ends a piece of work. The worker may be destroyed as soon as this returns.
void tr_activity_end(tr_activity_t *activity);

// Makes tr_activity_begin fail from now on.
void tr_activity_stop(tr_activity_t *activity);

// Waits until all work has ended. Call tr_activity_stop first.
void tr_activity_wait(tr_activity_t *activity);

// Puts a run on the status page. The run owns this, and keeps its plan alive while it is listed.
typedef struct {
  uint64_t step_id;
  tr_waits_t *waits;
  tr_rendezvous_t *rendezvous;
  tr_list_t link;  // Private.
} tr_listed_run_t;

void tr_activity_list_run(tr_activity_t *activity, tr_listed_run_t *run);
void tr_activity_unlist_run(tr_activity_t *activity, tr_listed_run_t *run);

// Counts a run that has ended with `status`, which it borrows. Takes no lock.
void tr_activity_count_outcome(tr_activity_t *activity, tr_status_t status);

// Adds what the listed runs are waiting for, and how many runs have ended with each code.
void tr_activity_report(tr_activity_t *activity, tr_report_t *report);
