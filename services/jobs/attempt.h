// One attempt to run a job to its end, in a new session. It drives the loop of services/jobs/loop.h as a chain of
// callbacks, and records its progress in the live job. Whether a failed job gets another attempt is not decided here.
#pragma once

#include "device/device.h"
#include "master/master.h"
#include "services/jobs/live_job.h"

typedef struct {
  tr_master_t *master;
  tr_device_t *device;
  tr_live_job_t *job;  // The attempt takes a reference.
  int64_t pause;       // How long to wait before it begins.

  // Called once, on a blocking stream, after the session is closed and the checkpoint folder unlocked. Consumes
  // `status`. With OK, `results` is a borrowed job that holds only the results and their tensors. Otherwise it is NULL.
  void (*done)(void *context, tr_status_t status, const Tryst__V1__Job *results);
  void *context;
} tr_attempt_options_t;

// Never blocks. If this fails, `done` is not called.
tr_status_t tr_attempt_start(const tr_attempt_options_t *options);
