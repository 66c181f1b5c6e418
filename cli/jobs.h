// Output that the commands for jobs have in common.
#pragma once

#include "api/job.h"
#include "cli/target.h"

tr_status_t tr_print_job_json(const tryst_job_t *job);
