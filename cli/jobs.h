// Output that the commands for jobs have in common.
#pragma once

#include "api/job.h"
#include "cli/target.h"

tr_status_t tr_print_job_json(const tryst_job_t *job);

// Appends the latest values of the job's reports.
void tr_describe_reports(const Tryst__V1__Job *job, tr_buf_t *text);
