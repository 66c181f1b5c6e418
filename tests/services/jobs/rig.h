// A master with four tasks, and the raw calls of its Jobs service. counter.pbtxt explains the graph.
#pragma once

#include "services/jobs/jobs.h"
#include "tests/cli/checks.h"
#include "tests/cluster/faults.h"

#define GRAPH "tests/services/jobs/counter.pbtxt"

#define job_test(test) cmocka_unit_test_teardown(test, clean_up_jobs)
int clean_up_jobs(void **state);

typedef struct {
  test_cluster_t cluster;
  const char *target;
  test_process_t *master;
} rig_t;

// The flags are the master's.
rig_t start_rig(const char *const *flags);

// Starts the master again, after it has ended.
void start_master_of(rig_t *rig, const char *const *flags);
void end_process(test_process_t *process, int signal_number);

// A path in the scratch folder that no other test of this run has had.
const char *fresh_path(const char *name);
bool exists(const char *folder, const char *name);
const char *read_text(const char *path);
void touch(const char *path);

// Requests are given in protobuf's text format. What comes back lasts until the end of the test.
tr_status_t try_call(const char *target, const char *method, const char *request, void *out_response);
void *call(const char *target, const char *method, const char *request);

// `spec` has all but the graph.
tr_status_t try_submit(const char *target, const char *spec, const char *request_id, Tryst__V1__Job **out_job);
const char *submit(const char *target, const char *spec);

Tryst__V1__Job *get(const char *target, const char *id);

// Watches the job until it ends.
Tryst__V1__Job *await_end(const char *target, const char *id);
void assert_total(const Tryst__V1__Job *job, int steps);
void assert_failed(const Tryst__V1__Job *job, tr_code_t code, const char *text);

// The spec of a job that counts its steps.
const char *counting(int steps);

// The same, for one that hangs in step `stop_at` unless the file `gate` exists.
const char *gated(int steps, int stop_at, const char *gate);
